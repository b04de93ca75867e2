package store_test

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

func TestALayerIsDownloadedOnceForScanAndCopy(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from := newSite(t, start, faultproxy.Options{TLS: true, Auth: account, Redirect: true})
			to := newSite(t, start, faultproxy.Options{TLS: true, Auth: account, RedirectUploads: true})
			scanned, small, cached, present := noise(1, 9*mb), noise(2, 100), noise(3, 2*mb), noise(4, 2*mb)
			img := from.push(source, imageOf(scanned, small, present, cached))
			to.push("copy:0", imageOf(present))
			var watched atomic.Int64
			c := from.client(func(o *store.Options) {
				o.Jobs = 1
				o.Watch = func(desc v1.Descriptor, offset int64, r io.ReadCloser) io.ReadCloser {
					watched.Add(desc.Size - offset)
					return r
				}
			})
			dst := to.create(c, "copy:1", store.CreateOptions{})
			relayed := dst.Relay(from.open(c))
			for _, layer := range layersOf(relayed)[:3] {
				if err := scan(layer); err != nil {
					t.Fatal(err)
				}
			}
			must(dst.Commit(t.Context(), relayed))
			to.wantHeld("copy:1", img)
			down, up := from.Stats(), to.Stats()
			if down.Down != 13*mb+100 || watched.Load() != down.Down || up.Up != 11*mb+100 {
				t.Errorf("%d bytes went down, %d were watched and %d went up", down.Down, watched.Load(), up.Up)
			}
			if len(down.Leaks)+len(up.Leaks) > 0 {
				t.Error("a token reached the CDN")
			}
		})
	}
}

// intercepted is the registry in memory, with a say for f first.
func intercepted(f func(http.ResponseWriter, *http.Request) (handled bool)) server {
	return func(tb testing.TB) string {
		tb.Helper()
		next := memoryHandler()
		return serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !f(w, r) {
				next.ServeHTTP(w, r)
			}
		}))
	}
}

func TestCommitMakesUpForAFailedRelay(t *testing.T) {
	t.Parallel()
	var patches atomic.Int32
	from := newSite(t, inMemory, faultproxy.Options{})
	to := newSite(t, intercepted(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPatch || patches.Add(1) > 1 {
			return false
		}
		must(io.Copy(io.Discard, r.Body))
		w.WriteHeader(http.StatusTeapot)
		return true
	}), faultproxy.Options{})
	img := from.push(source, imageOf(noise(1, 3*mb)))
	from.relay(from.client(), to, "copy:1")
	to.wantHeld("copy:1", img)
	if patches.Load() != 2 {
		t.Errorf("uploaded %d times", patches.Load())
	}
}

func TestAnUnfinishedReadStoresNothing(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, start, faultproxy.Options{})
			layer := noise(1, 6*mb)
			from.push(source, imageOf(layer))
			for name, read := range map[string]func(v1.Layer, context.CancelFunc){
				"abandoned": func(l v1.Layer, _ context.CancelFunc) {
					r := must(l.Compressed())
					must(io.CopyN(io.Discard, r, mb))
					r.Close()
				},
				"cancelled": func(l v1.Layer, cancel context.CancelFunc) {
					r := must(l.Compressed())
					defer r.Close()
					must(io.CopyN(io.Discard, r, mb))
					cancel()
					_, err := io.Copy(io.Discard, r)
					wantError(t, err, context.Canceled)
				},
				"corrupt": func(l v1.Layer, _ context.CancelFunc) {
					from.SetFaults(1, faultproxy.Faults{Flip: 1})
					defer from.SetFaults(0, faultproxy.Faults{})
					wantError(t, scan(l), errCorrupt)
				},
			} {
				ctx, cancel := context.WithCancel(t.Context())
				c := from.client()
				src, dst := must(c.Open(ctx, from.ref(source))), must(c.Create(ctx, to.ref("copy:1"), store.CreateOptions{}))
				to.ResetStats()
				read(layersOf(dst.Relay(src))[0], cancel)
				src.Close()
				dst.Close()
				cancel()
				if to.get("copy", "blobs", digestOf(layer)) != nil || to.Stats().ByKind["DELETE uploads"] == 0 {
					t.Errorf("%s: the blob was stored, or its upload left open: %v", name, to.Stats().ByKind)
				}
			}
		})
	}
}

func TestCommitDoesNotWaitForAnOpenReader(t *testing.T) {
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, inMemory, faultproxy.Options{})
	img, c := from.push(source, imageOf(noise(1, 2*mb))), from.client()
	dst := to.create(c, "copy:1", store.CreateOptions{})
	relayed := dst.Relay(from.open(c))
	r := must(layersOf(relayed)[0].Compressed())
	defer r.Close()
	must(io.CopyN(io.Discard, r, 100))
	must(dst.Commit(t.Context(), relayed))
	to.wantHeld("copy:1", img)
}

func TestJobsBoundsOpenLayers(t *testing.T) {
	t.Parallel()
	s := newSite(t, inMemory, faultproxy.Options{})
	s.push(source, imageOf(noise(1, 2*mb)))
	layer := layersOf(s.open(s.client(func(o *store.Options) { o.Jobs = 1 })).Artifact())[0]
	first, second := must(layer.Compressed()), make(chan error)
	go func() { second <- scan(layer) }()
	select {
	case <-second:
		t.Fatal("a second layer was read beside the first")
	case <-time.After(100 * time.Millisecond):
	}
	first.Close()
	if err := <-second; err != nil {
		t.Error(err)
	}
}

func TestLayersAreRelayedThroughALayout(t *testing.T) {
	s := newSite(t, inMemory, faultproxy.Options{})
	img, c := s.push(source, imageOf(noise(1, 2*mb), []byte{})), s.client()
	layout := must(store.ParseRef("oci:" + t.TempDir() + ":x"))
	for _, hop := range [][2]store.Ref{{s.ref(source), layout}, {layout, layout}, {layout, s.ref("copy:1")}} {
		if err := relayImage(t.Context(), c, c, hop[0], hop[1]); err != nil {
			t.Fatal(err)
		}
	}
	s.wantHeld("copy:1", img)
	if down := s.Stats().DownByDigest[digestOf(img.blobs[0])]; down != 2*mb {
		t.Errorf("%d bytes went down", down)
	}
}

func TestJobsBoundsSmallUploads(t *testing.T) {
	t.Parallel()
	for _, relayed := range []bool{false, true} {
		slots := make(chan struct{}, 4)
		from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, intercepted(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut {
				select {
				case slots <- struct{}{}:
					time.Sleep(50 * time.Millisecond)
					<-slots
				default:
					t.Error("more than four uploads at once")
				}
			}
			return false
		}), faultproxy.Options{})
		var layers [][]byte
		for i := range byte(12) {
			layers = append(layers, []byte{i})
		}
		img, c := from.push(source, imageOf(layers...)), from.client(func(o *store.Options) { o.Jobs = 1 })
		if relayed {
			from.relay(c, to, "copy:1")
		} else {
			from.copyTo(c, to, "copy:1")
		}
		to.wantHeld("copy:1", img)
	}
}

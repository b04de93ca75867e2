package store_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

var seeds = flag.Uint64("seeds", 6, "how many seeded runs to make under faults")

func impatient(o *store.Options) { o.StallTimeout = 150 * time.Millisecond }

// This test is not parallel, since a download adds no connections while other goroutines wait for a processor.
func TestDownloadsAskForEachByteOnce(t *testing.T) {
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, start, faultproxy.Options{Auth: account, Redirect: true})
			const size = 22*mb + 1
			s.push(source, imageOf(noise(1, size)))
			for name, c := range map[string]struct {
				faults      faultproxy.Faults
				connections int // at least
			}{
				"clean":            {},
				"cut":              {faults: faultproxy.Faults{CutEvery: 3 * mb}},
				"cut all the time": {faults: faultproxy.Faults{CutEvery: mb / 2, Latency: time.Millisecond}},
				"slow connections": {faultproxy.Faults{ConnRate: 20 * mb}, 3},
				"slow and cut":     {faultproxy.Faults{ConnRate: 20 * mb, CutEvery: 5 * mb}, 3},
				"ranges ignored":   {faults: faultproxy.Faults{ConnRate: 100 * mb, IgnoreRanges: true}},
			} {
				layer := layersOf(s.open(s.client()).Artifact())[0]
				s.SetFaults(0, c.faults)
				s.ResetStats()
				if err := scan(layer); err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				if stats := s.Stats(); stats.Down != size || stats.Connections < c.connections || len(stats.Leaks) > 0 {
					t.Errorf("%s: %+v", name, stats)
				}
			}
		})
	}
}

func TestADownloadOutlivesAChangeInTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, inMemory, faultproxy.Options{Auth: account, Redirect: true})
	layer := noise(1, 40*mb)
	s.push(source, imageOf(layer))
	for name, change := range map[string]func(){
		"tokens and addresses expire": func() { s.SetFaults(0, faultproxy.Faults{}); s.Expire() },
		"ranges stop working":         func() { s.SetFaults(0, faultproxy.Faults{IgnoreRanges: true}) },
	} {
		s.SetFaults(0, faultproxy.Faults{ConnRate: 30 * mb})
		r := must(layersOf(s.open(s.client()).Artifact())[0].Compressed())
		var got bytes.Buffer
		must(io.CopyN(&got, r, mb+mb/2))
		change()
		if _, err := io.Copy(&got, r); err != nil || !bytes.Equal(got.Bytes(), layer) {
			t.Errorf("%s: got %d bytes: %v", name, got.Len(), err)
		}
		r.Close()
	}
	if s.Stats().Expired < 2 {
		t.Error("nothing expired")
	}
}

func TestATokenMayExpireDuringAnUpload(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, start, faultproxy.Options{Auth: account})
			layer := noise(1, 3*mb)
			img, c := from.push(source, imageOf(layer)), to.client()
			dst := to.create(c, "copy:1", store.CreateOptions{})
			relayed := dst.Relay(from.open(c))
			r := must(layersOf(relayed)[0].Compressed())
			defer r.Close()
			must(io.CopyN(io.Discard, r, mb))
			to.Expire()
			must(io.Copy(io.Discard, r))
			must(dst.Commit(t.Context(), relayed))
			to.wantHeld("copy:1", img)
			if stats := to.Stats(); stats.Expired == 0 || stats.Up != int64(len(layer)+len(plainConfig)) {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestACutUploadStartsOver(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, start, faultproxy.Options{})
			img := from.push(source, imageOf(noise(1, 3*mb), noise(2, 3*mb)))
			to.SetFaults(0, faultproxy.Faults{CutUploadsEvery: 5 * mb})
			from.relay(from.client(), to, "copy:1")
			to.wantHeld("copy:1", img)
			if to.Stats().Faults[faultproxy.Cut] == 0 {
				t.Error("nothing was cut")
			}
		})
	}
}

func TestAStalledReadEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t, inMemory, faultproxy.Options{})
	s.push(source, imageOf([]byte{1}))
	patient := layersOf(s.open(s.client()).Artifact())[0]
	hasty := layersOf(s.open(s.client(func(o *store.Options) { o.StallTimeout = 50 * time.Millisecond })).Artifact())[0]
	s.SetFaults(0, faultproxy.Faults{Stall: 1})
	wantError(t, scan(hasty), nil, "stalled for 50ms", "--stall-timeout")

	r := must(patient.Compressed())
	time.AfterFunc(20*time.Millisecond, func() { r.Close() })
	_, err := io.ReadAll(r)
	wantError(t, err, fs.ErrClosed)
}

func TestASlowReaderIsNoStall(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, inMemory, faultproxy.Options{})
	from.push(source, imageOf(noise(1, 3*mb)))
	const timeout = 500 * time.Millisecond
	c := from.client(func(o *store.Options) { o.StallTimeout = timeout })
	dst := to.create(c, "copy:1", store.CreateOptions{})
	relayed := dst.Relay(from.open(c))
	r := must(layersOf(relayed)[0].Compressed())
	defer r.Close()
	must(io.CopyN(io.Discard, r, mb))
	time.Sleep(2*timeout + timeout/5)
	must(io.Copy(io.Discard, r))
	must(dst.Commit(t.Context(), relayed))
	if down, up := from.Stats().ByKind, to.Stats().ByKind; down["GET blobs"] != 2 || up["PATCH uploads"] != 1 {
		t.Errorf("made %v and %v", down, up)
	}
}

func TestUnderFaultsACopyIsWholeOrAbsent(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			hard := faultproxy.Options{TLS: true, Auth: account, Redirect: true}
			from, to := newSite(t, start, hard), newSite(t, start, hard)
			faults := faultproxy.Faults{Cut: 0.1, Stall: 0.02, Flip: 0.03, Throttle: 0.05, ServerError: 0.1, Expire: 0.05}
			var log bytes.Buffer
			ctx := zerolog.New(zerolog.SyncWriter(&log)).WithContext(t.Context())
			whole := uint64(0)
			for seed := range *seeds {
				unique := fmt.Append(nil, seed)
				img := from.push(source, imageOf(append(noise(1, 2*mb), unique...), unique))
				image := fmt.Sprintf("copy%d:1", seed)
				from.SetFaults(seed, faults)
				to.SetFaults(seed, faults)
				c := from.client(impatient)
				if err := relayImage(ctx, c, c, from.ref(source), to.ref(image)); err == nil {
					whole++
				} else {
					t.Logf("seed %d: %v", seed, err)
					wantError(t, err, nil)
					if to.get(strings.TrimSuffix(image, ":1"), "manifests", "1") != nil {
						t.Errorf("seed %d failed, but wrote its tag", seed)
					}
					from.SetFaults(0, faultproxy.Faults{})
					to.SetFaults(0, faultproxy.Faults{})
					from.relay(from.client(), to, image)
				}
				to.wantHeld(image, img)
			}
			t.Logf("%d of %d runs were whole, under %v and %v", whole, *seeds, from.Stats().Faults, to.Stats().Faults)
			if whole < *seeds/2 { // only a flipped bit should get the better of a run
				t.Error("too few runs succeeded")
			}
			if log.Len() == 0 || strings.Contains(log.String(), faultproxy.SecretPrefix) || len(from.Stats().Leaks) > 0 {
				t.Errorf("a secret got out, or nothing was logged:\n%s", &log)
			}
		})
	}
}

//go:build e2e

package e2e

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// moving returns another name for the workplace's image, whose tag is given to
// another image as soon as it has been read, and the digest of that image.
func (w *workplace) moving(t *testing.T) (src, usurper string) {
	t.Helper()
	other := upload(t, w.ref("src:other"), testimage.Image(testimage.Torch("opt/"+standInSite)))
	var once sync.Once
	host := intercept(t, w.registry.Host, func(resp *http.Response) {
		if strings.HasSuffix(resp.Request.URL.Path, "/src/manifests/latest") {
			once.Do(func() {
				if err := crane.Tag(other, "latest"); err != nil {
					t.Error(err)
				}
			})
		}
	})
	return host + "/src:latest", w.digest(t, other)
}

func TestTransportResolvesATagOnce(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	src, usurper := w.moving(t)
	w.layerpatch(t, "apply", src, w.ref("patched:latest")).gives(t, clean)
	wantIntact(t, w.ref("patched:latest"), clean)
	wantIntact(t, w.src, usurper)
}

func TestTransportRefusesToPatchAMovedTagOntoItself(t *testing.T) {
	w := newWorkplace(t)
	src, usurper := w.moving(t)
	got := w.layerpatch(t, "apply", src, src)
	got.exits(t, 4)
	wantText(t, got.stderr, "the tag has moved", usurper)
	wantIntact(t, w.src, usurper)

	clean := w.cleanDigest(t, w.src)
	w.layerpatch(t, "apply", src, src).gives(t, clean)
	wantIntact(t, w.src, clean)
}

func TestTransportChecksThePushBeforeItReadsALayer(t *testing.T) {
	w := newWorkplace(t)
	from := newFront(t, "reader", faultproxy.Options{Upstream: w.registry.Host})
	to := newFront(t, "writer", faultproxy.Options{Upstream: anotherRegistry(t)})
	got := w.layerpatch(t, applyThrough(from, "src:latest", to, "patched:latest", "--dest-creds", from.creds, "--verbose")...)
	got.exits(t, 4)
	wantText(t, got.stderr, "access denied", to.Host)
	from.wantNoSecret(t, got.stderr)
	config := w.manifest(t, w.src).Config.Digest.String()
	if stats := from.Stats(); stats.ByKind["GET manifests"] == 0 || stats.Down > stats.DownByDigest[config] {
		t.Errorf("want the manifest read, and no layer: %+v", stats)
	}
}

// Each front refuses the other's account, so this also shows that each side gets its own.
func TestTransportBetweenRegistriesMovesEachLayerOnce(t *testing.T) {
	w := newWorkplace(t)
	other := anotherRegistry(t)
	layers, err := w.pull(t, w.src).Layers()
	must(t, err)
	const present = 1
	holder, err := mutate.AppendLayers(testimage.Image(), layers[present])
	must(t, err)
	upload(t, other+"/patched:earlier", holder)

	from := newFront(t, "reader", faultproxy.Options{Upstream: w.registry.Host, Redirect: true})
	to := newFront(t, "writer", faultproxy.Options{Upstream: other})
	clean := w.cleanDigest(t, w.src)
	w.layerpatch(t, applyThrough(from, "src:latest", to, "patched:latest")...).gives(t, clean)
	wantIntact(t, other+"/patched:latest", clean)
	for i, layer := range w.manifest(t, w.src).Layers {
		down, up, wantUp := from.Stats().DownByDigest[layer.Digest.String()], to.Stats().UpByDigest[layer.Digest.String()], layer.Size
		if i == present {
			wantUp = 0
		}
		if down != layer.Size || up != wantUp {
			t.Errorf("layer %d: %d bytes came down and %d went up, want %d and %d", i, down, up, layer.Size, wantUp)
		}
	}
}

func TestTransportWithinARegistryMountsLayers(t *testing.T) {
	w := newWorkplace(t)
	f := newFront(t, "owner", faultproxy.Options{Upstream: w.registry.Host})
	clean := w.cleanDigest(t, w.src)
	w.layerpatch(t, applyThrough(f, "src:latest", f, "patched:latest")...).gives(t, clean)
	wantIntact(t, w.ref("patched:latest"), clean)

	base, patched := w.manifest(t, w.src), w.manifest(t, w.ref("patched:latest"))
	added := patched.Config.Size + patched.Layers[len(base.Layers)].Size
	if stats := f.Stats(); stats.Mounts != len(base.Layers) || stats.Up != added {
		t.Errorf("%d mounts and %d bytes sent, want %d and %d", stats.Mounts, stats.Up, len(base.Layers), added)
	}
}

func TestTransportGoesThroughHTTPSProxy(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	f := newFront(t, "owner", faultproxy.Options{Upstream: w.registry.Host})
	// Go sends no loopback address through a proxy, but it does send this name.
	// Only the proxy knows the port. The certificate is not for it, hence --insecure.
	const host, account = "registry.localhost", "clerk:" + faultproxy.SecretPrefix + "of-clerk"
	proxy := tunnel(t, host+":443", f.Host, account)
	args := []string{"apply", host + "/src:latest", host + "/patched:latest", "--insecure", "--src-creds", f.creds, "--dest-creds", f.creds, "--verbose"}

	w.env = append(w.env, "HTTP_PROXY=http://"+proxy, "HTTPS_PROXY=http://wrong-"+account+"@"+proxy)
	refused := w.layerpatch(t, args...)
	refused.exits(t, 4)
	wantText(t, refused.stderr, "407")

	w.env = append(w.env, "HTTPS_PROXY=http://"+account+"@"+proxy)
	got := w.layerpatch(t, args...)
	got.gives(t, clean)
	wantIntact(t, w.ref("patched:latest"), clean)
	f.wantNoSecret(t, refused.stderr, got.stderr)
}

// tunnel runs a proxy that connects one account to one name, which it finds at target.
func tunnel(t *testing.T, name, target, account string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signedIn := r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte(account))
		if !signedIn || r.Method != http.MethodConnect || r.Host != name {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			far.Close()
			return
		}
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		var copies sync.WaitGroup
		copies.Go(func() { _, _ = io.Copy(far, near); far.Close() })
		copies.Go(func() { _, _ = io.Copy(near, far); near.Close() })
		copies.Wait()
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

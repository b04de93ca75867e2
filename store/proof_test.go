package store_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/store"
)

// withImpostor is a registry whose repository "impostor" has manifests and configs, but not the blob.
func withImpostor(blob []byte) server {
	return func(tb testing.TB) string {
		tb.Helper()
		registry := memoryHandler()
		return serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/impostor/blobs/"+digestOf(blob)) {
				http.NotFound(w, r)
			} else {
				registry.ServeHTTP(w, r)
			}
		}))
	}
}

func TestACachedScanServesOnlyRepositoriesThatHaveTheLayer(t *testing.T) {
	blob := testimage.Gzip(testimage.Tar(testimage.File("secret", string(noise(1, 2*mb)))))
	home, elsewhere := newSite(t, withImpostor(blob), faultproxy.Options{}), newSite(t, withImpostor(blob), faultproxy.Options{})
	cache := layer.Cache{Dir: t.TempDir()}
	for _, step := range []struct {
		site    *site
		image   string
		maxRead int
		err     error
	}{
		{home, "private:1", len(blob), nil},
		{home, "private:1", 0, nil},
		{home, "impostor:1", 0, store.ErrNotFound},
		{elsewhere, "copy:1", 5 << 10, nil},
		{elsewhere, "impostor:1", 0, store.ErrNotFound},
	} {
		step.site.push(step.image, imageOf(blob))
		step.site.ResetStats()
		src := must(step.site.client().Open(t.Context(), step.site.ref(step.image)))
		fsys, err := layer.NewScanner(cache, 0).Open(t.Context(), must(src.Artifact().(v1.Image).Layers())[0])
		if src.Close(); err == nil {
			fsys.Close()
		}
		if read := step.site.Stats().DownByDigest[digestOf(blob)]; !errors.Is(err, step.err) || err == nil && read > int64(step.maxRead) {
			t.Errorf("%s: got %v after %d bytes", step.image, err, read)
		}
	}
}

func TestAVouchedLayerIsMountedBeforeTheCommit(t *testing.T) {
	t.Parallel()
	mounting := make(chan string, 1)
	home := newSite(t, intercepted(func(_ http.ResponseWriter, r *http.Request) bool {
		if query := r.URL.Query(); query.Has("mount") && strings.HasPrefix(r.URL.Path, "/v2/copy/") {
			mounting <- query.Get("mount")
		}
		return false
	}), faultproxy.Options{})
	blob := noise(1, 100)
	home.push(source, imageOf(blob))
	c := home.client()
	relayed := home.create(c, "copy:1", store.CreateOptions{}).Relay(home.open(c))
	if !layersOf(relayed)[0].(layer.Prover).Vouched(t.Context()) {
		t.Fatal("the registry does not vouch for its layer")
	}
	select {
	case got := <-mounting:
		if got != digestOf(blob) {
			t.Errorf("%s was mounted", got)
		}
	case <-time.After(time.Minute):
		t.Error("nothing was mounted")
	}
}

func TestAnUploadIsNotMountedForAnImageThatOnlyNamesIt(t *testing.T) {
	blob := noise(1, mb)
	from, to := newSite(t, withImpostor(blob), faultproxy.Options{}), newSite(t, distribution, faultproxy.Options{})
	client := to.client()
	for _, image := range []string{"private:1", "impostor:1"} {
		from.push(image, imageOf(blob))
		src := must(client.Open(t.Context(), from.ref(image)))
		defer src.Close()
		_, err := to.create(client, image, store.CreateOptions{}).Commit(t.Context(), src.Artifact())
		if (err == nil) != (image == "private:1") {
			t.Errorf("%s: got %v", image, err)
		}
	}
	if to.get("impostor", "blobs", digestOf(blob)) != nil {
		t.Error("the impostor's destination has the blob")
	}
}

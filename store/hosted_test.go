package store_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

func TestAMissingTagMayBeForbidden(t *testing.T) {
	t.Parallel()
	s := newSite(t, distribution, faultproxy.Options{Auth: account, Quirks: faultproxy.Quirks{ForbidMissing: true, JunkTags: true}})
	s.push(source, imageOf())
	c := s.client()
	for _, image := range []string{"app:2", "new:1"} {
		img := appended(s.open(c).Artifact().(v1.Image), []byte("patch"))
		must(s.create(c, image, store.CreateOptions{NoClobber: true}).Commit(t.Context(), img))
		s.wantHeld(image, img.manifest)
	}
	_, err := c.Create(t.Context(), s.ref("app:2"), store.CreateOptions{NoClobber: true})
	wantError(t, err, store.ErrClobber)
	if tags := must(c.Tags(t.Context(), s.ref(source).Name.Context())); !slices.Equal(tags, []string{"1", "2"}) {
		t.Errorf("tags are %q", tags)
	}
}

func TestAnExpiredPasswordIsAskedForAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the mock helper is a shell script")
	}
	bin, current := t.TempDir(), tempFile(t, []byte("first"))
	helper := fmt.Sprintf("#!/bin/sh\nread -r secret < %q\necho '{\"Username\": \"ci\", \"Secret\": \"'$secret'\"}'\n", current)
	must(0, os.WriteFile(filepath.Join(bin, "docker-credential-mock"), []byte(helper), 0o700))
	t.Setenv("PATH", bin)
	s := newSite(t, inMemory, faultproxy.Options{Auth: &faultproxy.Auth{User: "ci", Basic: true, Rotating: func() string { return string(must(os.ReadFile(current))) }}})
	img := s.push(source, imageOf(noise(1, 2*mb)))
	c := s.client(func(o *store.Options) { o.Creds, o.AuthFile = "", tempFile(t, []byte(`{"credsStore": "mock"}`)) })
	src, dst := s.open(c), s.create(c, "copy:1", store.CreateOptions{})
	must(0, os.WriteFile(current, []byte("second"), 0o600))
	must(dst.Commit(t.Context(), src.Artifact()))
	s.wantHeld("copy:1", img)
}

func TestAnExpiredTokenIsRenewedAtTheFirstRealm(t *testing.T) {
	t.Parallel()
	s := newSite(t, inMemory, faultproxy.Options{Auth: &faultproxy.Auth{User: "ci", Password: password, DeadEndRealm: true}})
	s.push(source, imageOf([]byte("layer")))
	layer := layersOf(s.open(s.client()).Artifact())[0]
	s.Expire()
	if err := scan(layer); err != nil || s.Stats().Expired == 0 {
		t.Errorf("got %v after %d expiries", err, s.Stats().Expired)
	}
}

func TestAnUploadThatIsAlwaysCutGoesOnInChunks(t *testing.T) {
	t.Parallel()
	const size = 9 * mb
	from := newSite(t, inMemory, faultproxy.Options{})
	img := from.push(source, imageOf(noise(1, size)))
	for _, status := range []int{0, http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError, 524} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			to := newSite(t, distribution, faultproxy.Options{Quirks: faultproxy.Quirks{MaxUpload: 5 * mb, CutStatus: status}})
			from.relay(from.client(func(o *store.Options) { o.StallTimeout = 2 * time.Second }), to, "copy:1")
			to.wantHeld("copy:1", img)
			// Two tries in one piece, two in chunks of 8 MiB, and then chunks of 4 MiB.
			if stats := to.Stats(); stats.Faults[faultproxy.Cut] != 4 {
				t.Errorf("%d requests were cut, and %d bytes sent", stats.Faults[faultproxy.Cut], stats.Up)
			}
		})
	}
}

func dockerList(layer []byte) fixture {
	img := manifestOf(types.DockerManifestSchema2, map[string]any{
		"config": describe(types.DockerConfigJSON, plainConfig), "layers": []v1.Descriptor{describe(types.DockerLayer, layer)},
	}, layer, plainConfig)
	list := manifestOf(types.DockerManifestList, map[string]any{"manifests": []v1.Descriptor{img.Descriptor}})
	list.children = []fixture{img}
	return list
}

func TestDockerTypesAreRefusedByNameOrConverted(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, distribution, faultproxy.Options{Quirks: faultproxy.Quirks{OCIOnly: true}})
	layer, c := []byte("layer"), from.client()
	from.push(source, dockerList(layer))
	src := from.open(c).Artifact()
	_, err := to.create(c, "copy:1", store.CreateOptions{}).Commit(t.Context(), src)
	wantError(t, err, nil, "refuses Docker media types", "--format oci")

	converted := must(store.AsOCI(src))
	must(to.create(c, "copy:1", store.CreateOptions{}).Commit(t.Context(), converted))
	child := must(converted.(v1.ImageIndex).IndexManifest()).Manifests[0]
	for _, raw := range [][]byte{to.get("copy", "manifests", "1"), to.get("copy", "manifests", child.Digest.String())} {
		if bytes.Contains(raw, []byte("docker")) || !bytes.Contains(raw, []byte("x-vendor")) {
			t.Errorf("the destination has %s", raw)
		}
	}
	if !bytes.Equal(to.get("copy", "blobs", digestOf(layer)), layer) || !bytes.Equal(to.get("copy", "blobs", digestOf(plainConfig)), plainConfig) {
		t.Error("the layer or the config has changed")
	}
	if must(store.AsOCI(converted)) != converted {
		t.Error("an OCI index was converted again")
	}
}

func TestAForeignLayerIsInAnArchiveOrNamedInTheError(t *testing.T) {
	t.Parallel()
	content := []byte("foreign content")
	vendor := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/there":
			_, _ = w.Write(content)
		case "/wrong":
			_, _ = w.Write(bytes.ToUpper(content))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	s := newSite(t, inMemory, faultproxy.Options{})
	for _, path := range []string{"there", "wrong", "gone"} {
		layer := describe(types.OCIRestrictedLayer, content)
		layer.URLs = []string{"http://" + vendor + "/" + path + "?token=" + password}
		config := fmt.Appendf(nil, `{"rootfs":{"diff_ids":[%q]}}`, layer.Digest)
		s.push(source, manifestOf(types.OCIManifestSchema1, map[string]any{"config": describe(types.OCIConfigJSON, config), "layers": []v1.Descriptor{layer}}, config))
		for _, transport := range []string{"oci-archive:", "docker-archive:"} {
			c, file := s.client(), filepath.Join(t.TempDir(), "out.tar")
			dst := must(c.Create(t.Context(), must(store.ParseRef(transport+file)), store.CreateOptions{}))
			_, err := dst.Commit(t.Context(), s.open(c).Artifact())
			dst.Close()
			archive, _ := os.ReadFile(file)
			if path != "there" {
				wantError(t, err, nil, "foreign layer "+layer.Digest.String()+" from "+vendor)
			}
			if path == "there" && !strings.Contains(string(archive), string(content)) || path != "there" && archive != nil {
				t.Errorf("%s%s: got %v, and an archive of %d bytes", transport, path, err, len(archive))
			}
		}
	}
}

func TestARegistryThatRefusesAForeignLayerIsExplained(t *testing.T) {
	t.Parallel()
	inner := memoryHandler()
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
			w.WriteHeader(http.StatusInternalServerError) // as Distribution does by default
		} else {
			inner.ServeHTTP(w, r)
		}
	}))
	s := newSite(t, inMemory, faultproxy.Options{})
	s.push(source, oddities().children[2].children[0])
	c := s.client(func(o *store.Options) { o.StallTimeout = 100 * time.Millisecond }) // for short pauses
	dst := must(c.Create(t.Context(), must(store.ParseRef(host+"/copy:1")), store.CreateOptions{}))
	defer dst.Close()
	_, err := dst.Commit(t.Context(), s.open(c).Artifact())
	wantError(t, err, nil, "500", "foreign layer "+digestOf([]byte("elsewhere")))
}

package store_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

// oddities is an index of what real ones hold besides images.
func oddities() fixture {
	inline := describe(types.OCIEmptyJSON, []byte("{}"))
	inline.Data = []byte("{}")
	statement := []byte(`{"predicate":1}`)
	attestation := manifestOf(types.OCIManifestSchema1, map[string]any{
		"config": inline, "layers": []v1.Descriptor{describe("application/vnd.in-toto+json", statement)},
	}, statement, inline.Data)
	foreign := describe(types.OCIRestrictedLayer, []byte("elsewhere"))
	foreign.URLs = []string{"https://registry.example/windows"}
	windows := manifestOf(types.OCIManifestSchema1, map[string]any{
		"config": describe(types.OCIConfigJSON, plainConfig), "layers": []v1.Descriptor{foreign},
	}, plainConfig)
	img := imageOf(noise(1, 100), noise(1, 100), []byte{})
	return indexOf(img, attestation, indexOf(windows, img))
}

func TestEverythingSurvivesACopy(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from := newSite(t, inMemory, faultproxy.Options{})
			to := newSite(t, start, faultproxy.Options{TLS: true, Auth: account})
			index := from.push(source, oddities())
			src := from.open(from.client())
			dst := to.create(to.client(), "copy:1", store.CreateOptions{Tags: []string{"latest", "1"}})
			names := must(dst.Commit(t.Context(), dst.Relay(src)))
			at := "@" + index.Digest.String()
			if want := []string{to.Host + "/copy" + at, to.Host + "/copy:1" + at, to.Host + "/copy:latest" + at}; !slices.Equal(names, want) {
				t.Errorf("got %q, want %q", names, want)
			}
			to.wantHeld("copy:1", index)
			to.wantHeld("copy:latest", index)
			if n := from.Stats().DownByDigest[digestOf([]byte("{}"))]; n != 0 {
				t.Error("inline data was fetched")
			}
		})
	}
}

// Distribution takes none of these, but other registries and layouts do.
func TestUnknownEntriesSurviveALayout(t *testing.T) {
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, inMemory, faultproxy.Options{})
	sbom, cache, chart := []byte("sbom"), []byte("cache"), []byte("chart")
	index := from.push(source, indexOf(
		manifestOf("application/vnd.oci.artifact.manifest.v1+json", map[string]any{"blobs": []v1.Descriptor{describe("text/plain", sbom)}}, sbom),
		fixture{Descriptor: describe("application/vnd.buildkit.cacheconfig.v0", cache), blobs: [][]byte{cache}},
		manifestOf(types.OCIManifestSchema1, map[string]any{"layers": []v1.Descriptor{describe("text/plain", chart)}}, chart),
	))
	c, layout := from.client(), must(store.ParseRef("oci:"+t.TempDir()+":x"))
	for _, hop := range [][2]store.Ref{{from.ref(source), layout}, {layout, to.ref("copy:1")}} {
		src, dst := must(c.Open(t.Context(), hop[0])), must(c.Create(t.Context(), hop[1], store.CreateOptions{}))
		defer src.Close()
		defer dst.Close()
		must(dst.Commit(t.Context(), dst.Relay(src)))
	}
	to.wantHeld("copy:1", index)
}

func TestAPatchWithinARegistryMountsItsBase(t *testing.T) {
	t.Parallel()
	s := newSite(t, distribution, faultproxy.Options{Auth: account})
	base := s.push(source, imageOf(noise(1, 2*mb), noise(2, 2*mb)))
	patch := func(image string) faultproxy.Stats {
		s.ResetStats()
		c := s.client()
		dst := s.create(c, image, store.CreateOptions{})
		img := dst.Relay(s.open(c)).(v1.Image)
		must(dst.Commit(t.Context(), appended(img, []byte("patch"))))
		s.wantHeld(image, imageOf(base.blobs[0], base.blobs[1], []byte("patch")))
		return s.Stats()
	}
	if stats := patch("app:patched"); stats.Mounts != 0 || stats.Up > 1000 || stats.Down > 1000 || stats.Requests > 13 {
		t.Errorf("in one repository: %+v", stats)
	}
	if stats := patch("other:patched"); stats.Mounts != 2 || stats.Up > 1000 || stats.Down > 1000 || stats.Requests > 18 {
		t.Errorf("in another repository: %+v", stats)
	}
	if stats := patch("other:patched"); stats.Up != 0 || stats.ByKind["PUT manifests"] != 0 || stats.Requests > 13 {
		t.Errorf("a second time: %+v", stats)
	}
}

// A patched image has its own manifest, its base's layers and one more.
type patched struct {
	v1.Image
	manifest fixture
	top      v1.Layer
}

func appended(base v1.Image, layer []byte) patched {
	descs := must(base.Manifest()).Layers
	descs = append(descs, describe(types.OCILayer, layer))
	fields := map[string]any{"config": describe(types.OCIConfigJSON, plainConfig), "layers": descs}
	return patched{base, manifestOf(types.OCIManifestSchema1, fields), static.NewLayer(layer, types.OCILayer)}
}

func (p patched) RawManifest() ([]byte, error) { return p.manifest.raw, nil }
func (p patched) Digest() (v1.Hash, error)     { return p.manifest.Digest, nil }

func (p patched) LayerByDigest(digest v1.Hash) (v1.Layer, error) {
	if digest == must(p.top.Digest()) {
		return p.top, nil
	}
	return p.Image.LayerByDigest(digest)
}

func TestASharedLayerIsUploadedOnce(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, start, faultproxy.Options{Auth: account})
			shared := noise(1, 2*mb)
			from.push(source, imageOf(shared))
			c := to.client()
			image := func(i int) string { return fmt.Sprintf("repo%d:%d", i%3, i) }
			var group errgroup.Group
			for i := range 9 {
				img := appended(from.open(c).Artifact().(v1.Image), []byte{byte(i)})
				dst := to.create(c, image(i), store.CreateOptions{})
				group.Go(func() error { _, err := dst.Commit(t.Context(), img); return err })
			}
			if err := group.Wait(); err != nil {
				t.Fatal(err)
			}
			for i := range 9 {
				to.wantHeld(image(i), imageOf(shared, []byte{byte(i)}))
			}
			if up, down := to.Stats().UpByDigest[digestOf(shared)], from.Stats().Down; up != 2*mb || down != 2*mb+int64(len(plainConfig))*9 {
				t.Errorf("%d bytes went up, and %d down", up, down)
			}
		})
	}
}

func TestTagsAreGuarded(t *testing.T) {
	t.Parallel()
	old, moved := imageOf([]byte("old")), imageOf([]byte("moved"))
	for name, c := range map[string]struct {
		dst   string
		opts  store.CreateOptions
		moves string
		want  error
	}{
		"onto itself":           {dst: source},
		"onto itself, moved":    {dst: source, moves: source, want: store.ErrTagMoved},
		"as an extra tag":       {dst: "app:2", opts: store.CreateOptions{Tags: []string{"1"}}, moves: source, want: store.ErrTagMoved},
		"only the source moved": {dst: "app:2", moves: source},
		"expected":              {dst: "app:taken", opts: store.CreateOptions{Expect: &old.Digest}},
		"expected, moved":       {dst: "app:taken", opts: store.CreateOptions{Expect: &old.Digest}, moves: "app:taken", want: store.ErrTagMoved},
		"expected nothing":      {dst: "app:2", opts: store.CreateOptions{Expect: &v1.Hash{}}},
		"appeared":              {dst: "app:2", opts: store.CreateOptions{Expect: &v1.Hash{}}, moves: "app:2", want: store.ErrTagMoved},
		"no clobber":            {dst: "app:2", opts: store.CreateOptions{NoClobber: true}},
		"no clobber, appeared":  {dst: "app:2", opts: store.CreateOptions{NoClobber: true}, moves: "app:2", want: store.ErrClobber},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, inMemory, faultproxy.Options{})
			s.push(source, old)
			s.push("app:taken", old)
			client := s.client()
			dst := s.create(client, c.dst, c.opts)
			img := appended(dst.Relay(s.open(client)).(v1.Image), []byte("patch"))
			if c.moves != "" {
				s.push(c.moves, moved)
			}
			_, err := dst.Commit(t.Context(), img)
			if c.want == nil {
				s.wantHeld(c.dst, img.manifest)
				return
			}
			wantError(t, err, c.want, c.moves)
			s.wantHeld(c.moves, moved)
		})
	}
}

func TestNoClobberRefusesAtOnce(t *testing.T) {
	s := newSite(t, inMemory, faultproxy.Options{})
	s.push(source, imageOf())
	_, err := s.client().Create(t.Context(), s.ref("app:2"), store.CreateOptions{Tags: []string{"1"}, NoClobber: true})
	wantError(t, err, store.ErrClobber, source)
}

func TestADestinationDigestMustBeTheResult(t *testing.T) {
	s := newSite(t, inMemory, faultproxy.Options{})
	img, c := s.push(source, imageOf()), s.client()
	at := "@" + img.Digest.String()
	src := s.open(c).Artifact().(v1.Image)
	for _, place := range []string{s.Host + "/copy", "oci:" + t.TempDir()} {
		dst := must(c.Create(t.Context(), must(store.ParseRef(place+at)), store.CreateOptions{}))
		defer dst.Close()
		_, err := dst.Commit(t.Context(), mutate.Annotations(src, map[string]string{"a": "b"}).(v1.Image))
		wantError(t, err, nil, "another digest")
		if names := must(dst.Commit(t.Context(), src)); !slices.Equal(names, []string{place + at}) {
			t.Errorf("got %q", names)
		}
		written := must(c.Open(t.Context(), must(store.ParseRef(place+at))))
		defer written.Close()
		if digest := written.Digest(); digest != img.Digest {
			t.Errorf("%s has %s", place, digest)
		}
	}
}

func TestANonDistributableLayerWithoutURLsIsCopied(t *testing.T) {
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, inMemory, faultproxy.Options{})
	layer := []byte("nowhere else")
	img := from.push(source, manifestOf(types.OCIManifestSchema1, map[string]any{
		"config": describe(types.OCIConfigJSON, plainConfig), "layers": []v1.Descriptor{describe(types.OCIRestrictedLayer, layer)},
	}, plainConfig, layer))
	from.copyTo(from.client(), to, "copy:1")
	to.wantHeld("copy:1", img)
}

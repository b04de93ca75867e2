package store_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

func TestASourceIsAValidIndex(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, start, faultproxy.Options{TLS: true, Auth: account, Redirect: true})
			c, index := s.client(), must(random.Index(1000, 2, 2))
			must(s.create(c, source, store.CreateOptions{}).Commit(t.Context(), index))
			src := s.open(c)
			if err := validate.Index(src.Artifact().(v1.ImageIndex)); err != nil || src.Digest() != must(index.Digest()) {
				t.Errorf("got %s: %v", src.Digest(), err)
			}
		})
	}
}

func TestATagIsResolvedOnce(t *testing.T) {
	s := newSite(t, inMemory, faultproxy.Options{})
	first := s.push(source, indexOf(imageOf(noise(1, 10))))
	src := s.open(s.client())
	s.push(source, indexOf(imageOf(noise(2, 10))))
	must(s.create(s.client(), "copy:1", store.CreateOptions{}).Commit(t.Context(), src.Artifact()))
	s.wantHeld("copy:1", first)
}

// canned serves a fixture as any tag, without a real registry's checks.
func canned(top fixture) server {
	return func(tb testing.TB) string {
		tb.Helper()
		all := map[string]fixture{"tag": top}
		var add func(fixture)
		add = func(f fixture) {
			if _, ok := all[f.Digest.String()]; ok {
				return
			}
			all[f.Digest.String()] = f
			for _, child := range f.children {
				add(child)
			}
		}
		add(top)
		return serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f := all[path.Base(r.URL.Path)]
			w.Header().Set("Content-Type", string(f.MediaType))
			w.Header().Set("Docker-Content-Digest", f.Digest.String())
			_, _ = w.Write(f.raw)
		}))
	}
}

// walk reads every manifest, and every config that is asked for.
func walk(a store.Artifact, configs bool) error {
	index, ok := a.(v1.ImageIndex)
	if !ok {
		if !configs {
			return nil
		}
		_, err := a.(v1.Image).RawConfigFile()
		return err
	}
	for _, desc := range must(index.IndexManifest()).Manifests {
		var child store.Artifact
		var err error
		if desc.MediaType.IsIndex() {
			child, err = index.ImageIndex(desc.Digest)
		} else {
			child, err = index.Image(desc.Digest)
		}
		if err == nil {
			err = walk(child, configs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestBadSourcesAreRefusedByName(t *testing.T) {
	t.Parallel()
	img := imageOf()
	rawOf := func(mediaType types.MediaType, raw string) fixture {
		return fixture{Descriptor: describe(mediaType, []byte(raw)), raw: []byte(raw)}
	}
	padded := func(size int) fixture {
		return rawOf(types.OCIManifestSchema1, string(img.raw)+strings.Repeat(" ", size-len(img.raw)))
	}
	nested := func(depth, width int) fixture {
		f := img
		for range depth {
			f = indexOf(slices.Repeat([]fixture{f}, width)...)
		}
		return f
	}
	changed := func(f fixture, change func(*fixture)) fixture { change(&f); return f }
	withConfig := func(size int, served []byte) fixture {
		config := fixture{Descriptor: describe(types.OCIConfigJSON, make([]byte, size)), raw: served}
		f := manifestOf(types.OCIManifestSchema1, map[string]any{"config": config.Descriptor})
		f.children = []fixture{config}
		return f
	}
	for name, c := range map[string]struct {
		top  fixture
		want string // "" for a source that is good
	}{
		"largest manifest":   {padded(descriptor.MaxManifestSize), ""},
		"manifest too large": {padded(5 * descriptor.MaxManifestSize), "limit of 4 MiB"},
		"deepest index":      {nested(descriptor.MaxIndexDepth, 1), ""},
		"index too deep":     {nested(100, 1), "deeper than the limit of 8"},
		"widest index":       {nested(1, descriptor.MaxChildren), ""},
		"index too wide":     {nested(1, descriptor.MaxChildren+1), "limit of 4096"},
		"index that repeats": {nested(8, 50), "limit of 4096"},
		"index too heavy":    {indexOf(slices.Repeat([]fixture{padded(mb)}, 33)...), "limit of 32 MiB"},
		"a million layers":   {rawOf(types.OCIManifestSchema1, `{"layers":[`+strings.Repeat("{},", 1e6)+`{}]}`), "limit of 4096"},
		"largest config":     {withConfig((16 << 20), make([]byte, (16<<20))), ""},
		"config too large":   {withConfig((16<<20)+1, nil), "limit of 16 MiB"},
		"config corrupt":     {withConfig(2, []byte("{}")), "is corrupt"},
		"config short":       {withConfig(3, []byte("{}")), "has 2 bytes"},
		"schema 1":           {rawOf(types.DockerManifestSchema1Signed, `{}`), "schema 1"},
		"schema 1 as JSON":   {rawOf("application/json", `{"schemaVersion":1}`), "schema 1"},
		"mislabelled":        {rawOf("text/plain", `{"manifests":[]}`), ""},
		"web page":           {rawOf("text/html", `<html>`), "not a manifest"},
		"other JSON":         {rawOf("application/json", `{}`), "neither an image nor an index"},
		"no digest":          {rawOf(types.OCIManifestSchema1, `{"layers":[{"size":1}]}`), "no digest"},
		"top corrupt":        {changed(img, func(f *fixture) { f.raw = bytes.ToUpper(f.raw) }), "is corrupt"},
		"child corrupt":      {indexOf(changed(img, func(f *fixture) { f.raw = bytes.ToUpper(f.raw) })), "is corrupt"},
		"child's size wrong": {indexOf(changed(img, func(f *fixture) { f.Size++ })), "bytes instead of"},
		"index as an image":  {indexOf(changed(indexOf(), func(f *fixture) { f.MediaType = types.OCIManifestSchema1 })), "not of the type"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, canned(c.top), faultproxy.Options{})
			src, err := s.client().Open(t.Context(), s.ref("app:tag"))
			if err == nil {
				defer src.Close()
				err = walk(src.Artifact(), strings.Contains(name, "config"))
			}
			if c.want != "" {
				wantError(t, err, nil, c.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, start, faultproxy.Options{TLS: true, Auth: &faultproxy.Auth{User: "ci", Password: password, AnonymousPull: true}})
			s.push(source, imageOf())
			anonymous := s.client(func(o *store.Options) { o.Creds = "" })

			_, err := anonymous.Open(t.Context(), s.ref("app:2"))
			wantError(t, err, store.ErrNotFound, "app:2: not found")
			_, err = anonymous.Head(t.Context(), s.ref("nothing:1"))
			wantError(t, err, store.ErrNotFound, "nothing:1")
			_, err = anonymous.Create(t.Context(), s.ref("app:2"), store.CreateOptions{})
			wantError(t, err, store.ErrDenied, "push to", "the entry for "+s.Host)
			_, err = s.client(func(o *store.Options) { o.Creds += "x" }).Open(t.Context(), s.ref(source))
			wantError(t, err, store.ErrDenied, "user and password")
			_, err = s.client(func(o *store.Options) { o.CAFile = "" }).Open(t.Context(), s.ref(source))
			wantError(t, err, nil, "certificate", "CA file")
			_, err = s.client().Create(t.Context(), s.ref("app:2"), store.CreateOptions{Tags: []string{"../x"}})
			wantError(t, err, nil, "not a tag")
		})
	}
}

func TestARefusedConnectionIsNotTriedForLong(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	listener.Close()
	_, err := must(store.New(store.Options{})).Open(t.Context(), must(store.ParseRef(listener.Addr().String()+"/app:1")))
	wantError(t, err, nil, "cannot reach", "tried 3 times")
}

func TestManyHeadsShareOnePingAndToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, inMemory, faultproxy.Options{Auth: account})
	img, c := s.push(source, imageOf()), s.client()
	var group errgroup.Group
	group.SetLimit(32)
	for range 1000 {
		group.Go(func() error {
			if digest, err := c.Head(t.Context(), s.ref(source)); digest != img.Digest {
				return fmt.Errorf("got %s: %w", digest, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if stats := s.Stats(); stats.Requests != 1002 || stats.ByKind["HEAD manifests"] != 1000 || stats.Connections > 100 {
		t.Errorf("made %v on %d connections", stats.ByKind, stats.Connections)
	}
}

func TestTagsAreListed(t *testing.T) {
	t.Parallel()
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, start, faultproxy.Options{Auth: &faultproxy.Auth{User: "ci", Password: password, Basic: true}})
			s.push("app:b", imageOf())
			s.push("app:a", imageOf())
			if tags := must(s.client().Tags(t.Context(), s.ref("app").Name.Context())); !slices.Equal(tags, []string{"a", "b"}) {
				t.Errorf("got %q", tags)
			}
			_, err := s.client().Tags(t.Context(), s.ref("nothing").Name.Context())
			wantError(t, err, store.ErrNotFound)
		})
	}
}

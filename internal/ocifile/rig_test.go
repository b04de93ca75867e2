package ocifile_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/store"
)

// A fileRig is an empty working directory, and a client whose pipe is a buffer.
type fileRig struct {
	*testing.T
	client *store.Client
	pipe   *bytes.Buffer
}

func newFileRig(t *testing.T) *fileRig {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", ".") // so that what is left behind shows
	t.Setenv("REGISTRY_AUTH_FILE", "")
	r := &fileRig{T: t, pipe: new(bytes.Buffer)}
	r.client = sure(store.New(store.Options{Stdin: r.pipe, Stdout: r.pipe}))
	return r
}

// sure is for the steps that set a test up.
func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *fileRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *fileRig) fails(err error, want ...string) {
	r.Helper()
	for _, part := range want {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func (r *fileRig) write(ref string, a store.Artifact, opts store.CreateOptions) error {
	d, err := r.client.Create(r.Context(), sure(store.ParseRef(ref)), opts)
	if err != nil {
		return err
	}
	defer d.Close()
	_, err = d.Commit(r.Context(), a)
	return err
}

func (r *fileRig) put(ref string, a store.Artifact, tags ...string) {
	r.Helper()
	r.ok(r.write(ref, a, store.CreateOptions{Tags: tags}))
}

func (r *fileRig) open(ref string) (store.Artifact, error) {
	s, err := r.client.Open(r.Context(), sure(store.ParseRef(ref)))
	if err != nil {
		return nil, err
	}
	r.Cleanup(func() { _ = s.Close() })
	return s.Artifact(), nil
}

func (r *fileRig) openError(ref string) error {
	_, err := r.open(ref)
	return err
}

// get opens an image or index, and verifies all its blobs by copying it.
func (r *fileRig) get(ref string) store.Artifact {
	r.Helper()
	a, err := r.open(ref)
	r.ok(err)
	d := sure(sure(store.New(store.Options{Stdout: io.Discard})).Create(r.Context(), store.Ref{Transport: store.OCIArchive, Path: store.Pipe}, store.CreateOptions{}))
	defer d.Close()
	_, err = d.Commit(r.Context(), a)
	r.ok(err)
	return a
}

func (r *fileRig) holds(ref string, want store.Artifact) {
	r.Helper()
	if got := sure(r.get(ref).Digest()); got != sure(want.Digest()) {
		r.Errorf("%s is %s, want %s", ref, got, sure(want.Digest()))
	}
}

// holdsContent is holds for forms that lose the manifest: the layers' tars must be the same.
func (r *fileRig) holdsContent(ref string, want v1.Image) {
	r.Helper()
	got, wanted := sure(r.get(ref).(v1.Image).Layers()), sure(want.Layers())
	if len(got) != len(wanted) {
		r.Fatalf("%s has %d layers, want %d", ref, len(got), len(wanted))
	}
	for i := range got {
		if !bytes.Equal(sure(io.ReadAll(sure(got[i].Uncompressed()))), sure(io.ReadAll(sure(wanted[i].Uncompressed())))) {
			r.Errorf("%s: layer %d differs", ref, i)
		}
	}
}

// snapshot lists the working directory, with the digest of each file.
func (r *fileRig) snapshot() string {
	var list strings.Builder
	r.ok(filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if list.WriteString("\n" + path); err == nil && entry.Type().IsRegular() {
			list.WriteString(" " + manifest.Digest(sure(os.ReadFile(path))).Hex)
		}
		return err
	}))
	return list.String()
}

func (r *fileRig) save(path string, content []byte) {
	r.Helper()
	r.ok(os.MkdirAll(filepath.Dir(path), 0o777))
	r.ok(os.WriteFile(path, content, 0o666))
}

func seededLayer(seed int64, mediaType types.MediaType) v1.Layer {
	layer := sure(random.Layer(700*(1+seed%7), mediaType, random.WithSource(rand.NewSource(seed))))
	if mediaType == types.OCIUncompressedLayer {
		return static.NewLayer(sure(io.ReadAll(sure(layer.Uncompressed()))), mediaType)
	}
	return layer
}

func imageOfLayers(arch string, layers ...v1.Layer) v1.Image {
	base := sure(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}}))
	if sure(layers[0].MediaType()) != types.DockerLayer {
		base = mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON)
	}
	return sure(mutate.AppendLayers(base, layers...))
}

// seededImage has a layer in common with every other.
func seededImage(seed int64) v1.Image {
	return imageOfLayers("amd64", seededLayer(0, types.OCILayer), seededLayer(seed, types.OCILayer))
}

func seededIndex(archs ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for i, arch := range archs {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        imageOfLayers(arch, seededLayer(int64(100+i), types.OCILayer)),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index
}

func platformImage(index v1.ImageIndex, i int) v1.Image {
	return sure(index.Image(sure(index.IndexManifest()).Manifests[i].Digest))
}

// tarOfFiles archives alternating names and contents. A content of "-> TARGET" makes a symlink.
func tarOfFiles(pairs ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i := 0; i < len(pairs); i += 2 {
		header, content := &tar.Header{Name: pairs[i], Mode: 0o644}, pairs[i+1]
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			header.Typeflag, header.Linkname, content = tar.TypeSymlink, target, ""
		}
		header.Size = int64(len(content))
		sure(0, w.WriteHeader(header))
		sure(io.WriteString(w, content))
	}
	sure(0, w.Close())
	return out.Bytes()
}

// filesOfTar is the reverse of tarOfFiles, without the files whose names hold any of drop.
func filesOfTar(archive []byte, drop ...string) (pairs []string) {
	r := tar.NewReader(bytes.NewReader(archive))
next:
	for header, err := r.Next(); err != io.EOF; header, err = r.Next() {
		for _, part := range drop {
			if strings.Contains(sure(header, err).Name, part) {
				continue next
			}
		}
		pairs = append(pairs, sure(header, err).Name, string(sure(io.ReadAll(r))))
	}
	return pairs
}

func gzipOfBytes(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	sure(w.Write(content))
	sure(0, w.Close())
	return out.Bytes()
}

// oldDockerSave is an archive as Docker wrote it before 25, of an image whose last layer repeats its first.
func oldDockerSave(names ...string) ([]byte, v1.Image) {
	first, second := seededLayer(1, types.OCIUncompressedLayer), seededLayer(2, types.OCIUncompressedLayer)
	image := imageOfLayers("amd64", first, second, first)
	config := sure(image.ConfigName()).Hex + ".json"
	return tarOfFiles(
		config, string(sure(image.RawConfigFile())),
		"a/layer.tar", string(sure(io.ReadAll(sure(first.Compressed())))),
		"./b/layer.tar", string(sure(io.ReadAll(sure(second.Compressed())))),
		"c/layer.tar", "-> ../a/layer.tar",
		"manifest.json", string(sure(json.Marshal([]ocifile.DockerItem{
			{Config: config, RepoTags: names, Layers: []string{"a/layer.tar", "b/layer.tar", "c/layer.tar"}},
		}))),
	), image
}

func fileRef(text string) ocifile.Ref {
	ref := sure(store.ParseRef(text))
	return ocifile.Ref{Form: ocifile.Form(ref.Transport), Path: ref.Path, Tag: ref.Tag}
}

type node struct {
	desc  v1.Descriptor
	raw   []byte
	links *descriptor.Links
}

func nodeOf(a store.Artifact) node {
	raw := sure(a.RawManifest())
	return node{v1.Descriptor{MediaType: sure(a.MediaType()), Digest: sure(a.Digest()), Size: int64(len(raw))}, raw, sure(descriptor.ParseLinks(raw))}
}

func openBytes(content []byte) descriptor.Opener {
	return func(offset int64) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content[offset:])), nil }
}

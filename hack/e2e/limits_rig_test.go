//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

const memoryCap = 1_000_000_000

// capped runs layerpatch with memoryCap bytes to allocate, and logs its time and peak memory.
func (l *lab) capped(t *testing.T, args ...string) result {
	t.Helper()
	// The rusage of the test's own child would include the test's memory.
	peakFile := filepath.Join(t.TempDir(), "peak")
	wrappers := []string{"--quiet", "--format=%M", "--output", peakFile, "prlimit", "--data=" + strconv.Itoa(memoryCap), "layerpatch"}
	start := time.Now()
	got := l.tool(t, "time", append(wrappers, args...)...)
	kilobytes, err := strconv.Atoi(strings.TrimSpace(readFile(t, peakFile)))
	must(t, err)
	t.Logf("%s: exit %d in %.2f s and %d MB", args[0], got.code, time.Since(start).Seconds(), kilobytes<<10/1e6)
	if kilobytes<<10 >= memoryCap {
		t.Error("that is over the cap")
	}
	got.stderr = got.stderr[:min(len(got.stderr), 2000)] // a crash lists every goroutine
	return got
}

// A forge writes an OCI layout directly, as no library would write these images, or not quickly.
type forge struct {
	t   *testing.T
	dir string
}

func (f forge) blob(mediaType types.MediaType, content []byte) v1.Descriptor {
	digest, size, err := v1.SHA256(bytes.NewReader(content))
	must(f.t, err)
	writeFile(f.t, filepath.Join(f.dir, "blobs", "sha256", digest.Hex), string(content))
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}
}

func (f forge) encode(value any) []byte {
	text, err := json.Marshal(value)
	must(f.t, err)
	return text
}

// manifest stores a config with one label, and returns the manifest of an image of gzipped layers.
func (f forge) manifest(label string, layers ...[]byte) v1.Manifest {
	m := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	config := v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: v1.Config{Labels: map[string]string{"label": label}}}
	for _, layer := range layers {
		desc := f.blob(types.OCILayer, layer)
		m.Layers = append(m.Layers, desc)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, desc.Digest) // which only a runtime would check
	}
	m.Config = f.blob(types.OCIConfigJSON, f.encode(config))
	return m
}

func (f forge) image(layers ...[]byte) v1.Descriptor {
	return f.blob(types.OCIManifestSchema1, f.encode(f.manifest("", layers...)))
}

func (f forge) indexOf(members ...v1.Descriptor) []byte {
	return f.encode(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: members})
}

// finish returns the layout's name.
func (f forge) finish(top v1.Descriptor) string {
	writeFile(f.t, filepath.Join(f.dir, "oci-layout"), `{"imageLayoutVersion": "1.0.0"}`)
	writeFile(f.t, filepath.Join(f.dir, "index.json"), string(f.indexOf(top)))
	return "oci:" + f.dir
}

// The pieces of a layer below are gzip members with no end of archive. They can
// be joined and repeated, which makes gigabytes in no time.

// headers is n entries without content.
func (f forge) headers(n int, header func(i int) tar.Header) []byte {
	var piece bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&piece, gzip.BestSpeed)
	must(f.t, err)
	archive := tar.NewWriter(zipped)
	for i := range n {
		must(f.t, archive.WriteHeader(new(header(i))))
	}
	must(f.t, zipped.Close())
	return piece.Bytes()
}

// filled is a file of some MiB that starts with head. The rest is filler, over and over.
func (f forge) filled(name string, mebibytes int, head, filler string) []byte {
	header := f.headers(1, func(int) tar.Header { return tar.Header{Name: name, Mode: 0o644, Size: int64(mebibytes) << 20} })
	body := strings.Repeat(filler, 1<<20/len(filler))
	first := head + strings.Repeat("\n", len(body)-len(head))
	return slices.Concat(header, testimage.Gzip([]byte(first)), bytes.Repeat(testimage.Gzip([]byte(body)), mebibytes-1))
}

// ending is the last piece of a layer.
func ending(entries ...testimage.Entry) []byte { return testimage.Gzip(testimage.Tar(entries...)) }

func torchLayer() []byte { return ending(testimage.Torch(standInSite)...) }

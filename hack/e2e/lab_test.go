//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// A lab is one test's world: an empty registry, and a home directory with no
// cache and no credentials.
type lab struct {
	registry *fixture.Registry
	env      []string // all that programs get
}

// newLab also makes the test parallel.
func newLab(t *testing.T) *lab {
	t.Helper()
	t.Parallel()
	registry, err := fixture.StartRegistry(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, registry.Close()) })

	// Programs use a proxy for every host but loopback, so this one sees, and
	// stops, any attempt to leave the machine.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a program tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)

	home := scratch(t)
	return &lab{registry: registry, env: []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"LAYERPATCH_CACHE_DIR=" + filepath.Join(home, "scans"),
		"HTTP_PROXY=" + outside.URL,
		"HTTPS_PROXY=" + outside.URL,
	}}
}

// ref returns the full name of REPOSITORY:TAG in the lab's registry.
func (l *lab) ref(repositoryAndTag string) string { return l.registry.Host + "/" + repositoryAndTag }

// push builds a fixture if need be, and returns its name in the registry.
func (l *lab) push(t *testing.T, img fixture.Image) string {
	t.Helper()
	built, err := img.Build(t.Context())
	must(t, err)
	name := img.Name + ":" + fixture.Tag
	must(t, l.registry.Push(t.Context(), built, name))
	return l.ref(name)
}

// An entry is one member of a layer.
type entry struct {
	tar.Header
	content string
}

// extend pushes an image with one more layer, and returns its name.
func (l *lab) extend(t *testing.T, base string, entries ...entry) string {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, e := range entries {
		e.Size, e.ModTime = int64(len(e.content)), time.Unix(1_700_000_000, 0)
		must(t, archive.WriteHeader(&e.Header))
		_, err := archive.Write([]byte(e.content))
		must(t, err)
	}
	must(t, archive.Close())
	img, err := mutate.AppendLayers(l.pull(t, base), static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	must(t, err)
	ref := base + "-extended"
	must(t, crane.Push(img, ref, crane.WithContext(t.Context())))
	return ref
}

func (l *lab) pull(t *testing.T, ref string) v1.Image {
	t.Helper()
	img, err := crane.Pull(ref, crane.WithContext(t.Context()))
	must(t, err)
	return img
}

func (l *lab) manifest(t *testing.T, ref string) *v1.Manifest {
	t.Helper()
	manifest, err := l.pull(t, ref).Manifest()
	must(t, err)
	return manifest
}

func (l *lab) digest(t *testing.T, ref string) string {
	t.Helper()
	digest, err := crane.Digest(ref, crane.WithContext(t.Context()))
	must(t, err)
	return digest
}

// torchFile returns one of the two patched files as 2.10.0 ships it.
func torchFile(t *testing.T, name string) string {
	t.Helper()
	files, err := fixture.Tiny().PythonFiles(t.Context())
	must(t, err)
	return files[name]
}

// scratch is t.TempDir on the fixtures' disk, which has room for unpacked
// images and, unlike a container's /tmp, can carry overlayfs.
func scratch(t *testing.T) string {
	t.Helper()
	dir, err := fixture.Scratch()
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(content), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package store_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/store"
)

// mockEngine points DOCKER_HOST at an engine with one image, and counts how often that is saved. The
// end-to-end tests have real engines. This one saves as Docker's containerd store does: an index, and gzipped layers.
func mockEngine(t *testing.T, a store.Artifact, damage func([]byte) []byte) *atomic.Int32 {
	t.Helper()
	var archive bytes.Buffer
	dst := must(must(store.New(store.Options{Stdout: &archive})).Create(t.Context(), must(store.ParseRef("docker-archive:-")), store.CreateOptions{}))
	defer dst.Close()
	must(dst.Commit(t.Context(), a))
	saves := new(atomic.Int32)
	t.Setenv("DOCKER_CERT_PATH", "")
	t.Setenv("DOCKER_HOST", "tcp://"+serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.52")
		switch path.Base(r.URL.Path) {
		case "json":
			_ = json.NewEncoder(w).Encode(map[string]any{"Id": must(a.Digest())})
		case "get":
			saves.Add(1)
			_, _ = w.Write(damage(bytes.Clone(archive.Bytes())))
		}
	})))
	return saves
}

func intact(archive []byte) []byte { return archive }

// readNote returns the file "note" of the image in the engine.
func readNote(t *testing.T, scanner *layer.Scanner) (string, error) {
	t.Helper()
	src, err := must(store.New(store.Options{Scanner: scanner})).Open(t.Context(), must(store.ParseRef("docker-daemon:app")))
	if err != nil {
		return "", err
	}
	defer src.Close()
	index := src.Artifact().(v1.ImageIndex)
	var blobs []layer.Blob
	for _, l := range layersOf(must(index.Image(must(index.IndexManifest()).Manifests[0].Digest))) {
		blobs = append(blobs, l)
	}
	fsys, err := scanner.Open(t.Context(), blobs...)
	if err != nil {
		return "", err
	}
	defer fsys.Close()
	return string(must(io.ReadAll(must(fsys.Open("note"))))), nil
}

func noteIndex() v1.ImageIndex {
	return testimage.Index(testimage.Image(
		[]testimage.Entry{testimage.File("note", "old"), testimage.File("bulk", string(noise(1, 100_000)))},
		[]testimage.Entry{testimage.File("note", "new")},
	))
}

func TestAnEngineSendsAnImageOnce(t *testing.T) {
	saves, dir := mockEngine(t, noteIndex(), intact), t.TempDir()
	for i, step := range []struct {
		cache layer.Cache
		saves int32
	}{{layer.Cache{}, 1}, {layer.Cache{Dir: dir, MaxSize: 1}, 1}, {layer.Cache{Dir: dir}, 1}, {layer.Cache{Dir: dir}, 0}} {
		if note, err := readNote(t, layer.NewScanner(step.cache, 0)); note != "new" || saves.Load() != step.saves {
			t.Errorf("step %d: read %q with %d archives: %v", i, note, saves.Load(), err)
		}
		saves.Store(0)
	}
}

func TestADamagedArchiveOfAnEngineIsRefused(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"cut short": func(archive []byte) []byte { return archive[:50_000] },
		"corrupt":   func(archive []byte) []byte { archive[50_000] ^= 1; return archive },
	} {
		mockEngine(t, noteIndex(), damage)
		_, err := readNote(t, layer.NewScanner(layer.Cache{Dir: t.TempDir()}, 0))
		wantError(t, err, nil, want)
	}
}

func TestEngineNames(t *testing.T) {
	mockEngine(t, noteIndex(), intact)
	id := digestOf(nil)
	for typed, want := range map[string]string{
		"app": "app:latest", "app:1": "app:1", "localhost:5000/ml/app": "localhost:5000/ml/app:latest", "app@" + id: "app@" + id, id: id, "App": "", "": "",
	} {
		if ref, err := store.ParseRef("docker-daemon:" + typed); (err != nil) != (want == "") || err == nil && ref.String() != "docker-daemon:"+want {
			t.Errorf("%q: got %+v, %v", typed, ref, err)
		}
	}
	_, err := must(store.New(store.Options{})).Create(t.Context(), must(store.ParseRef("docker-daemon:"+id)), store.CreateOptions{})
	wantError(t, err, nil, "needs a tag")
}

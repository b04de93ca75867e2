//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func skipSlowLimit(t *testing.T) {
	t.Helper()
	if os.Getenv("LAYERPATCH_SLOW_LIMITS") == "" {
		t.Skip("set LAYERPATCH_SLOW_LIMITS=1")
	}
}

func TestLimitsJustUnderAndFarOver(t *testing.T) {
	l := newLab(t)
	for _, c := range []struct {
		name        string
		build       func(f forge, n int) v1.Descriptor
		under, over int
		message     string
		slow        bool // just under
	}{
		{"manifest size", paddedManifest, 4<<20 - 4096, 40 << 20, "limit of 4 MiB", false},
		{"config size", paddedConfig, 16<<20 - 4096, 160 << 20, "limit of 16 MiB", false},
		{"index depth", nestedIndexes, 8, 1000, "deeper than the limit of 8", false},
		{"index entries", wideIndex, 4096, 20_000, "limit of 4096", true},
		{"layers", manyLayers, 124, 4000, "limit of 500 layers", false},
		{"layers to run", manyLayers, 124, 500, "limit of 125 layers", false},
		{"entries", manyFiles(60), 1_979_000, 20_000_000, "limit of 2000000 entries", true},
		{"directories", manyDirectories, 499_000, 5_000_000, "limit of 500000 directories", false},
		{"header bytes", manyFiles(4000), 50_000, 500_000, "limit of 192 MiB of names", true},
		{"entries and header bytes", manyFiles(100), 1_979_000, 20_000_000, "limit of 2000000 entries", true},
		{"path length", longPath, 4096, 500_000, "limit of 4096 bytes in a path", false},
		{"link depth", linkChain, 40, 10_000, "more than 40 levels of symbolic links", false},
		{"expansion", zeros, 4400, 44_000, "limit of expansion", false},
	} {
		t.Run(c.name+"/under", func(t *testing.T) {
			if c.slow {
				skipSlowLimit(t)
			}
			f, cache, dst := forge{t, scratch(t)}, scratch(t), "oci:"+scratch(t)
			l.capped(t, "apply", "--quiet", "--cache-dir", cache, f.finish(c.build(f, c.under)), dst).ok(t)
			l.capped(t, "check", "--cache-dir", cache, dst).ok(t)
		})
		t.Run(c.name+"/over", func(t *testing.T) {
			f, out := forge{t, scratch(t)}, scratch(t)
			got := l.capped(t, "apply", "--cache-dir", scratch(t), f.finish(c.build(f, c.over)), "oci:"+filepath.Join(out, "image"))
			got.exits(t, 4)
			wantText(t, got.stderr, c.message)
			for path := range filesBelow(t, out) {
				t.Errorf("%s is left behind", path)
			}
		})
	}
}

func paddedManifest(f forge, size int) v1.Descriptor {
	m := f.manifest("", torchLayer())
	m.Annotations = map[string]string{"padding": strings.Repeat("x", size)}
	return f.blob(m.MediaType, f.encode(m))
}

func paddedConfig(f forge, size int) v1.Descriptor {
	return f.blob(types.OCIManifestSchema1, f.encode(f.manifest(strings.Repeat("x", size), torchLayer())))
}

func nestedIndexes(f forge, depth int) v1.Descriptor {
	top := f.image(torchLayer())
	for range depth {
		top = f.blob(types.OCIImageIndex, f.indexOf(top))
	}
	return top
}

func wideIndex(f forge, n int) v1.Descriptor {
	return f.blob(types.OCIImageIndex, f.indexOf(slices.Repeat([]v1.Descriptor{f.image(torchLayer())}, n)...))
}

func manyLayers(f forge, n int) v1.Descriptor {
	layers := [][]byte{torchLayer()}
	for i := range n - 1 {
		layers = append(layers, ending(testimage.File(fmt.Sprint("file", i), "")))
	}
	return f.image(layers...)
}

// manyFiles has a hundred files in each directory, with paths of the given length.
func manyFiles(length int) func(forge, int) v1.Descriptor {
	return func(f forge, n int) v1.Descriptor {
		distinct := n
		if n > 2_000_000 || n*length > 192<<20 {
			distinct = 10_000 // the scan refuses before it matters that names repeat
		}
		piece := f.headers(distinct, func(i int) tar.Header {
			name := fmt.Sprintf("data/%07d/%02d", i/100, i%100)
			return tar.Header{Name: name + strings.Repeat("x", length-len(name))}
		})
		return f.image(append(bytes.Repeat(piece, n/distinct), torchLayer()...))
	}
}

// manyDirectories implies n directories, twenty to an entry.
func manyDirectories(f forge, n int) v1.Descriptor {
	const depth = 20
	piece := f.headers(n/depth, func(i int) tar.Header {
		return tar.Header{Name: fmt.Sprint(i, strings.Repeat("/d", depth))}
	})
	return f.image(append(piece, torchLayer()...))
}

func longPath(f forge, length int) v1.Descriptor {
	return f.image(torchLayer(), ending(testimage.File(strings.Repeat("d/", length/2-1)+"ff", "")))
}

// linkChain installs torch through n links.
func linkChain(f forge, n int) v1.Descriptor {
	links := []testimage.Entry{testimage.Dir(standInSite), testimage.Symlink("link1", standInSite)}
	for i := 2; i <= n; i++ {
		links = append(links, testimage.Symlink(fmt.Sprint("link", i), fmt.Sprint("link", i-1)))
	}
	return f.image(ending(append(links, testimage.Torch(fmt.Sprint("link", n))...)...)) // in one layer, since overlayfs hides a lower link
}

// largeSource fills one of the files to patch with comments.
func largeSource(f forge, mebibytes int) v1.Descriptor {
	source := testimage.TorchFiles()[fixture.PickleFile]
	piece := f.filled(path.Join(standInSite, fixture.PickleFile), mebibytes, source, "# "+strings.Repeat("x", 61)+"\n")
	return f.image(torchLayer(), append(piece, ending()...))
}

func zeros(f forge, mebibytes int) v1.Descriptor {
	return f.image(append(f.filled("zeros", mebibytes, "\x00", "\x00"), torchLayer()...))
}

func TestLimitsRefuseAFileTooLargeToPatch(t *testing.T) {
	l := newLab(t)
	diff := filepath.Join(t.TempDir(), "fix.diff")
	writeFile(t, diff, "--- a/"+fixture.PickleFile+"\n+++ b/"+fixture.PickleFile+"\n@@ -1,2 +1,2 @@\n-import dataclasses\n+import dataclasses, os\n \n")
	for name, set := range map[string]string{"diff": diff, "torch": "torch"} {
		apply := func(t *testing.T, mebibytes int) result {
			t.Helper()
			f := forge{t, scratch(t)}
			return l.capped(t, "apply", "--no-cache", "--patch", set, f.finish(largeSource(f, mebibytes)), "oci:"+scratch(t))
		}
		t.Run(name+"/under", func(t *testing.T) { skipSlowLimit(t); apply(t, 15).ok(t) })
		t.Run(name+"/over", func(t *testing.T) {
			got := apply(t, 640)
			got.exits(t, 4)
			wantText(t, got.stderr, "limit of 16 MiB")
		})
	}
}

func TestLimitsOnKeptContentCostAnotherRead(t *testing.T) {
	l := newLab(t)
	textBeforeTorch := func(f forge, mebibytes int) v1.Descriptor {
		return f.image(append(bytes.Repeat(f.filled("text.txt", 8, "", "some text here.\n"), mebibytes/8), torchLayer()...))
	}
	for _, c := range []struct {
		name      string
		build     func(forge, int) v1.Descriptor
		mebibytes int
		again     bool
	}{
		{"one layer/under", textBeforeTorch, 1016, false},
		{"one layer/over", textBeforeTorch, 2048, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := forge{t, scratch(t)}
			src := f.finish(c.build(f, c.mebibytes))
			got := decode[struct{ BytesRead int64 }](t, l.capped(t, "check", "--cache-dir", scratch(t), "--report", "-", src).exits(t, 1))
			var size int64
			for _, info := range filesBelow(t, f.dir) {
				size += info.Size()
			}
			t.Logf("read %.1f times the image", float64(got.BytesRead)/float64(size))
			if again := got.BytesRead > size; again != c.again {
				t.Errorf("read again: %t, want %t", again, c.again)
			}
		})
	}
}

func TestLimitsEndAManifestWithoutEnd(t *testing.T) {
	l := newLab(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for blanks := bytes.Repeat([]byte(" "), 1<<16); strings.Contains(r.URL.Path, "/manifests/"); {
			if _, err := w.Write(blanks); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	got := l.capped(t, "check", server.Listener.Addr().String()+"/endless:latest")
	got.exits(t, 4)
	wantText(t, got.stderr, "limit of 4 MiB")
}

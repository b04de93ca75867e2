//go:build linux

package layer

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestRandomLayersAgreeWithUmoci(t *testing.T) {
	umoci := testtool.Need(t, "umoci")
	const seeds = 150
	compared := 0
	for seed := range uint64(seeds) {
		layers := randomLayers(rand.New(rand.NewPCG(seed, 1)))
		rootfs, ok := unpackWith(t, umoci, testimage.Image(layers...))
		if !ok {
			continue // such as a hard link to a file that has since gone
		}
		compared++
		var blobs []Blob
		for _, list := range layers {
			blobs = append(blobs, gzipped(list...))
		}
		if got, want := describe(t, open(t, Cache{}, blobs...)), describe(t, os.DirFS(rootfs)); !maps.Equal(got, want) {
			t.Fatalf("seed %d:\n got %q\nwant %q\n%s", seed, got, want, listing(layers))
		}
	}
	if compared < seeds/2 {
		t.Fatalf("umoci unpacked only %d of %d images", compared, seeds)
	}
}

// randomLayers draws from so few names that entries collide all the time.
func randomLayers(r *rand.Rand) []entries {
	randomPath := func() string {
		elems := make([]string, 1+r.IntN(3))
		for i := range elems {
			elems[i] = string(rune('a' + r.IntN(3)))
		}
		return path.Join(elems...)
	}
	layers := make([]entries, 1+r.IntN(4))
	var files []string
	for i := range layers {
		for n := range 1 + r.IntN(8) {
			name := randomPath()
			// Builders write every parent. One entry in ten goes without.
			if r.IntN(10) > 0 {
				for end, c := range name {
					if c == '/' {
						layers[i] = append(layers[i], dir(name[:end]).With(0o700|r.Int64N(0o100), r.IntN(3), r.IntN(3)))
					}
				}
			}
			spelled := []string{"", "./", "/"}[r.IntN(3)] + name
			e := file(spelled, fmt.Sprint("layer ", i, " entry ", n)).With(0o600|r.Int64N(0o100), r.IntN(3), r.IntN(3))
			switch kind := r.IntN(12); {
			case kind < 2:
				e = dir(spelled)
			case kind < 4:
				e = whiteout(spelled)
			case kind == 4:
				e = opaque(path.Dir(name))
			case kind < 7:
				e = symlink(spelled, []string{"", "/", "../"}[r.IntN(3)]+randomPath())
			case kind == 7 && len(files) > 0 && files[len(files)-1] != name:
				e = hardlink(spelled, files[len(files)-1])
			default:
				files = append(files, name)
			}
			layers[i] = append(layers[i], e)
		}
	}
	return layers
}

func unpackWith(t *testing.T, umoci string, img v1.Image) (rootfs string, ok bool) {
	t.Helper()
	work := t.TempDir()
	image, err := layout.Write(filepath.Join(work, "image"), empty.Index)
	if err != nil {
		t.Fatal(err)
	}
	if err := image.AppendImage(img, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": "t"})); err != nil {
		t.Fatal(err)
	}
	rootfs = filepath.Join(work, "rootfs")
	cmd := exec.CommandContext(t.Context(), umoci, "raw", "unpack", fmt.Sprint("--rootless=", os.Geteuid() != 0), "--image", string(image)+":t", rootfs)
	return rootfs, cmd.Run() == nil
}

// describe is contents with modes and, where they can be unpacked, owners.
func describe(t *testing.T, fsys fs.FS) map[string]string {
	t.Helper()
	found := contents(t, fsys)
	for name := range found {
		info, err := fs.Lstat(fsys, name)
		if err != nil {
			t.Fatal(err)
		}
		found[name] += " " + info.Mode().String()
		if os.Geteuid() != 0 {
			continue
		}
		switch sys := info.Sys().(type) {
		case *tar.Header:
			found[name] += fmt.Sprint(" ", sys.Uid, sys.Gid)
		case *syscall.Stat_t:
			found[name] += fmt.Sprint(" ", sys.Uid, sys.Gid)
		}
	}
	return found
}

func listing(layers []entries) string {
	var text strings.Builder
	for i, list := range layers {
		for _, e := range list {
			fmt.Fprintf(&text, "%d: %c %s %s\n", i, e.Typeflag, e.Name, e.Linkname)
		}
	}
	return text.String()
}

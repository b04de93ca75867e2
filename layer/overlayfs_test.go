//go:build linux

package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// Each seed has a directory of its own in one image, so that one mount judges them all.
func TestRandomLayersAndPatchesAgreeWithOverlayfs(t *testing.T) {
	const seeds, depth = 400, 4
	layers, listings := make([]entries, depth), map[string]string{}
	for seed := range uint64(seeds) {
		r, top := rand.New(rand.NewPCG(seed, 1)), fmt.Sprint(seed)
		for i := range layers {
			for _, e := range randomLayer(r, top, i) {
				layers[i] = append(layers[i], e)
				listings[top] += fmt.Sprintf("layer %d: %c %s %s\n", i, e.Typeflag, e.Name, e.Linkname)
			}
		}
	}
	var blobs []Blob
	for _, list := range layers {
		blobs = append(blobs, gzipped(list...))
	}
	base := open(t, Cache{}, blobs...)
	var changes []change.Change
	for seed := range uint64(seeds) {
		changes = append(changes, randomChanges(rand.New(rand.NewPCG(seed, 2)), base, fmt.Sprint(seed))...)
	}
	if len(changes) < 2*seeds {
		t.Fatalf("only %d changes", len(changes))
	}
	patch := must(base.Layer(t.Context(), changes))
	patched := must(mutate.AppendLayers(testimage.Image(layers...), typedLayer{patch}))

	for name, c := range map[string]struct {
		ours fs.FS
		img  v1.Image
	}{"the base": {base, testimage.Image(layers...)}, "patched": {open(t, Cache{}, append(blobs, patch)...), patched}} {
		mounted := must(mount(t, c.img))
		for top, listing := range listings {
			if got, want := describe(c.ours, top), describe(mounted, top); !maps.Equal(got, want) {
				t.Fatalf("%s, seed %s:\n got %q\nwant %q\n%s", name, top, got, want, listing)
			}
		}
	}
}

func TestTheStackCasesAgreeWithOverlayfs(t *testing.T) {
	var refused []string
	for name, c := range stackCases {
		mounted, err := mount(t, testimage.Image(c.layers...))
		if err != nil {
			refused = append(refused, name)
			continue
		}
		if got, want := slices.Sorted(maps.Keys(describe(mounted, "."))), slices.Sorted(maps.Keys(c.want)); !slices.Equal(got, want) {
			t.Errorf("%s: overlayfs has %q, and the case %q", name, got, want)
		}
	}
	// Those with a name twice in one tar, or a whiteout for a file of the same tar.
	if len(refused) > 3 {
		t.Errorf("buildah refuses %q", refused)
	}
}

// randomPath draws from so few names that entries collide all the time.
func randomPath(r *rand.Rand) string {
	elems := make([]string, 1+r.IntN(3))
	for i := range elems {
		elems[i] = string(rune('a' + r.IntN(3)))
	}
	return path.Join(elems...)
}

// randomLayer returns entries below top that a runtime can unpack.
func randomLayer(r *rand.Rand, top string, number int) (list entries) {
	kinds := map[string]byte{} // of what the layer has so far
	uses := map[string]int{}
	add := func(name string, kind byte, e testimage.Entry) bool {
		// buildah refuses a name that a tar has twice, unless one of them starts
		// with a slash. It also fails if a tar replaces one of its own directories.
		if uses[path.Clean(e.Name)]++; uses[path.Clean(e.Name)] > 2 || kinds[name] == tar.TypeDir && kind != tar.TypeDir {
			return false
		}
		e.Name = []string{"/", "./"}[uses[path.Clean(e.Name)]%2] + e.Name
		kinds[name], list = kind, append(list, e)
		return true
	}
	add(top, tar.TypeDir, dir(top))
	var lastFile string
	var last testimage.Entry
nextEntry:
	for n := range 1 + r.IntN(8) {
		name, omitParents := top+"/"+randomPath(r), r.IntN(4) == 0
		for end, c := range name {
			switch parent := name[:end]; {
			case c != '/' || kinds[parent] == tar.TypeDir:
			case omitParents && kinds[parent] == 0:
				kinds[parent] = tar.TypeDir
			case !add(parent, tar.TypeDir, dir(parent).With(0o700|r.Int64N(0o100), r.IntN(3), r.IntN(3))):
				continue nextEntry
			}
		}
		switch kind := r.IntN(12); {
		case kind < 2:
			add(name, tar.TypeDir, dir(name))
		case kind < 4 && kinds[name] == 0:
			add(name, tar.TypeChar, whiteout(name))
		case kind == 4:
			add(path.Dir(name), tar.TypeDir, opaque(path.Dir(name)))
		case kind < 7:
			add(name, tar.TypeSymlink, symlink(name, []string{"", "/" + top + "/"}[r.IntN(2)]+randomPath(r)))
		case kind == 7 && kinds[lastFile] == tar.TypeReg && !strings.HasPrefix(lastFile+"/", name+"/"):
			add(name, tar.TypeLink, hardlink(name, lastFile).With(last.Mode, last.Uid, last.Gid))
		default:
			if e := file(name, fmt.Sprint("layer ", number, " entry ", n)).With(0o600|r.Int64N(0o100), r.IntN(3), r.IntN(3)); add(name, tar.TypeReg, e) {
				lastFile, last = name, e
			}
		}
	}
	return list
}

// randomChanges returns changes below top that a layer can make.
func randomChanges(r *rand.Rand, fsys *FS, top string) (changes []change.Change) {
	for n := range 6 {
		c := change.Change{Path: top + "/" + randomPath(r), Kind: change.Kind(r.IntN(4)), Content: change.Bytes(fmt.Append(nil, "change ", n)), Target: randomPath(r)}
		if _, err := fsys.records(append(changes, c)); err == nil {
			changes = append(changes, c)
		}
	}
	return changes
}

type typedLayer struct{ *Layer }

func (typedLayer) MediaType() (types.MediaType, error) { return types.OCILayer, nil }

// mount unpacks an image with buildah, which shares its storage code with Podman, and mounts it with overlayfs.
func mount(t *testing.T, img v1.Image) (fs.FS, error) {
	t.Helper()
	program := testtool.Need(t, "buildah")
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	work := t.TempDir()
	must(0, must(layout.Write(filepath.Join(work, "image"), empty.Index)).AppendImage(img))
	buildah := func(args ...string) (string, error) {
		cmd := exec.Command(program, append([]string{"--storage-driver=overlay", "--root=" + work + "/root", "--runroot=" + work + "/run"}, args...)...)
		var complaint strings.Builder
		cmd.Dir, cmd.Stderr = work, &complaint
		out, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, &complaint)
		}
		return strings.TrimSpace(string(out)), err
	}
	t.Cleanup(func() {
		_, _ = buildah("rm", "--all")
		_ = syscall.Unmount(work+"/root/overlay", syscall.MNT_DETACH) // which buildah leaves behind after a failure
	})
	container, err := buildah("from", "--quiet", "oci:image")
	if err != nil {
		return nil, err
	}
	return os.DirFS(must(buildah("mount", container))), nil
}

// describe shows the mode, owner and content of each path below top.
func describe(fsys fs.FS, top string) map[string]string {
	found := map[string]string{}
	must(0, fs.WalkDir(fsys, top, func(name string, _ fs.DirEntry, err error) error {
		info, statErr := fs.Lstat(fsys, name)
		if err != nil || name == top || errors.Is(statErr, fs.ErrNotExist) { // overlayfs lists a whiteout that hides nothing
			return err
		}
		var content string
		if info.Mode().Type() == fs.ModeSymlink {
			content = must(fs.ReadLink(fsys, name))
		} else if !info.IsDir() {
			content = string(must(fs.ReadFile(fsys, name)))
		}
		switch sys := info.Sys().(type) {
		case *tar.Header:
			found[name] = fmt.Sprintln(info.Mode(), sys.Uid, sys.Gid, content)
		case *syscall.Stat_t:
			found[name] = fmt.Sprintln(info.Mode(), sys.Uid, sys.Gid, content)
		}
		return nil
	}))
	return found
}

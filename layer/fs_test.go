package layer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"testing"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

func TestPrefetchedFilesShareOnePass(t *testing.T) {
	list, names := entries{file("a.py", "text"), symlink("link", "lib0.so")}, []string{"a.py", "absent", ".", "link"}
	for i := range 50 {
		list, names = append(list, file(fmt.Sprint("lib", i, ".so"), fmt.Sprint(machineCode, i))), append(names, fmt.Sprint("lib", i, ".so"))
	}
	blob, other := gzipped(list...), gzipped(file("other.so", machineCode))
	fsys := open(t, Cache{}, blob, other)
	if err := errors.Join(rootpath.Prefetch(fsys, names...), rootpath.Prefetch(fsys, names...)); err != nil {
		t.Fatal(err)
	}
	for i := range 50 {
		wantFile(t, fsys, fmt.Sprint("lib", i, ".so"), fmt.Sprint(machineCode, i))
	}
	if blob.reads.Load() != 2 || other.reads.Load() != 1 {
		t.Errorf("%d and %d passes, want 2 and 1", blob.reads.Load(), other.reads.Load())
	}
}

func TestTheFirstBytesOfAFileNeedNoPass(t *testing.T) {
	cache, blob := Cache{Dir: t.TempDir()}, gzipped(file("a.pyc", machineCode), hardlink("b.pyc", "a.pyc"))
	for range 2 {
		var head [headSize]byte
		if _, err := io.ReadFull(must(open(t, cache, blob).Open("b.pyc")), head[:]); err != nil || string(head[:]) != machineCode[:headSize] {
			t.Errorf("got %q, %v", head, err)
		}
	}
	if blob.reads.Load() != 1 {
		t.Errorf("%d passes", blob.reads.Load())
	}
}

func TestLowerLayersShowWhatUpperOnesHide(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(file("a", "old"), file("b", "gone"), file("c", "same")), gzipped(file("a", "new"), whiteout("b"), hardlink("d", "c")))
	below := must(fsys.Below(1))
	if got, want := contents(t, below), (map[string]string{"a": "old", "b": "gone", "c": "same"}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, want := range map[string]string{"a": "1 true", "b": "0 false", "c": "0 true", "d": "1 true"} {
		if got := fmt.Sprint(fsys.LayerOf(name)); got != want {
			t.Errorf("the layer of %s is %s, want %s", name, got, want)
		}
	}
	if _, err := fsys.Below(3); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("three of two layers: got %v", err)
	}

	must(fsys.Below(1)).Close()
	wantFile(t, fsys, "c", "same")
	fsys.Close()
	if _, err := below.ReadFile("a"); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after the image is closed: got %v", err)
	}
}

func TestTwoImagesHaveTheSameFileOnlyFromTheSameLayer(t *testing.T) {
	base := gzipped(dir("d"), file("same", "1"), file("rewritten", "1"))
	a, b := open(t, Cache{}, base), open(t, Cache{}, gzipped(file("first", "")), base, gzipped(file("rewritten", "1")))
	for name, want := range map[string]bool{"same": true, "rewritten": false, "d": false} {
		if got := SameFile(must(a.Lstat(name)), must(b.Lstat(name))); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if !SameFile(must(must(a.ReadDir("."))[2].Info()), must(b.Stat("same"))) {
		t.Error("a directory's entry is not the same as the file")
	}
}

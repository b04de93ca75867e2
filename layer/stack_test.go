package layer

import (
	"archive/tar"
	"errors"
	"io/fs"
	"maps"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

var stackCases = map[string]struct {
	layers []entries
	want   map[string]string
}{
	"the last entry of a path wins, however it is spelled": {
		[]entries{{file("a", "1"), file("./a", "2"), file("/a", "3"), file("x/../../b", "4")}},
		map[string]string{"a": "3", "b": "4"},
	},
	"a whiteout hides a lower file or tree": {
		[]entries{{file("a", "1"), file("d/b", "2"), file("c", "3")}, {whiteout("a"), whiteout("d"), whiteout("absent/x")}},
		map[string]string{"c": "3", "absent": "dir"},
	},
	"a whiteout spares its own layer, before it and after": {
		[]entries{{file("a", "old"), file("d/old", "")}, {whiteout("a"), file("a", "new"), file("d/new", "1"), whiteout("d")}},
		map[string]string{"a": "new", "d": "dir", "d/new": "1"},
	},
	"an opaque marker works wherever it stands": {
		[]entries{{file("d/old", ""), file("d/sub/old", "")}, {file("d/sub/new", "1"), opaque("d"), file("d/later", "2")}},
		map[string]string{"d": "dir", "d/sub": "dir", "d/sub/new": "1", "d/later": "2"},
	},
	"a hard link keeps the content that its target had": {
		[]entries{{file("a", "old"), hardlink("b", "a"), file("a", "new")}, {hardlink("c", "/a")}, {whiteout("a")}},
		map[string]string{"b": "old", "c": "new"},
	},
	"a directory that was a file in between starts empty": {
		[]entries{{file("d/old", "")}, {file("d", "")}, {dir("d"), file("d/new", "1")}},
		map[string]string{"d": "dir", "d/new": "1"},
	},
	"a directory hides a lower link, and leaves its target alone": {
		[]entries{{file("real/a", "1"), symlink("d", "real")}, {dir("d"), opaque("d"), file("d/b", "2")}},
		map[string]string{"real": "dir", "real/a": "1", "d": "dir", "d/b": "2"},
	},
	"so does a directory that has no entry": {
		[]entries{{file("real/a", "1"), symlink("d", "real")}, {file("d/b", "2")}},
		map[string]string{"real": "dir", "real/a": "1", "d": "dir", "d/b": "2"},
	},
	"a link of the same layer is followed": {
		[]entries{{dir("real"), symlink("d", "/../real"), file("d/a", "1")}},
		map[string]string{"real": "dir", "real/a": "1", "d": "-> /../real"},
	},
	"a directory that replaces its own layer's file or whiteout hides nothing": {
		[]entries{{file("d/a", "1"), file("e/b", "2")}, {file("d", ""), dir("/d"), whiteout("e"), dir("e")}},
		map[string]string{"d": "dir", "d/a": "1", "e": "dir", "e/b": "2"},
	},
	"the root is never opaque": {
		[]entries{{file("a", "1")}, {opaque("."), file("b", "2")}},
		map[string]string{"a": "1", "b": "2"},
	},
	"the device 0:0 is a whiteout": {
		[]entries{{file("a", "1"), file("b", "2")}, {{Header: tar.Header{Typeflag: tar.TypeChar, Name: "a"}}}},
		map[string]string{"b": "2"},
	},
	"binary and empty files read back": {
		[]entries{{file("bin", "\x7fELF\x00\x01"), file("empty", "")}},
		map[string]string{"bin": "\x7fELF\x00\x01", "empty": ""},
	},
}

func TestLayersStackAsInARuntime(t *testing.T) {
	for name, c := range stackCases {
		for compression, compress := range compressions {
			t.Run(name+"/"+compression, func(t *testing.T) {
				var blobs []Blob
				for _, list := range c.layers {
					blobs = append(blobs, blobOf(compress(testimage.Tar(list...))))
				}
				cache := Cache{Dir: t.TempDir()}
				for _, run := range []string{"cold", "cached"} {
					if got := contents(t, open(t, cache, blobs...)); !maps.Equal(got, c.want) {
						t.Errorf("%s: got %q, want %q", run, got, c.want)
					}
				}
			})
		}
	}
}

func TestFSKeepsTheContractOfIOFS(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(file("a/b/c.txt", "text"), file("a/bin", "\x00"), symlink("a/link", "b/c.txt"), hardlink("hard", "a/bin"), dir("empty")))
	if err := fstest.TestFS(fsys, "a/b/c.txt", "a/link", "hard", "empty"); err != nil {
		t.Fatal(err)
	}
}

func TestLinksResolveInsideTheImage(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(
		file("etc/passwd", "inside"), file("caf\xe9/a", "latin-1"), dir("deep/er"),
		symlink("up", "../../../etc/passwd"), symlink("deep/abs", "/etc"), symlink("short", "deep/er"),
		symlink("back", "short/../abs/passwd"), symlink("loop", "loop"), symlink("dangling", "nowhere"),
	))
	for _, name := range []string{"up", "deep/abs/passwd", "back"} {
		wantFile(t, fsys, name, "inside")
	}
	wantFile(t, fsys, "caf\xe9/a", "latin-1")
	for name, want := range map[string]error{"loop": rootpath.ErrLoop, "dangling": fs.ErrNotExist, "etc/passwd/x": fs.ErrNotExist} {
		if _, err := fsys.Stat(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func TestALayerChangesNothingButItsFiles(t *testing.T) {
	precise := file("usr/lib/a.py", "old").With(0o4750, 1000, 100).Xattr("user.note", "kept")
	precise.ModTime = precise.ModTime.Add(123 * time.Nanosecond)
	base := gzipped(
		dir("usr").With(0o2711, 1, 2).Xattr("user.dir", "kept").Xattr("trusted.overlay.opaque", "y"), dir("usr/lib").With(0o750, 3, 4),
		symlink("lib", "usr/lib"), precise, hardlink("cache/a.py", "usr/lib/a.py"),
		file("cache/b.py", "old").With(0o600, 5, 6), symlink("usr/lib/b.py", "/cache/b.py"), file("usr/lib/a.pyc", "\x00"),
	)
	changes := []change.Change{
		{Path: "lib/a.py", Content: change.Bytes([]byte("new"))},
		{Path: "lib/b.py", Content: change.Bytes([]byte("new"))},
		{Path: "lib/a.pyc", Kind: change.Removal},
		{Path: "lib/new/c.sh", Content: change.Bytes([]byte("new")), Mode: 0o755},
	}
	top := tarOf(t, open(t, Cache{}, base), changes...)

	want := []string{
		"usr/ 2711 1:2 0s map[user.dir:kept]",
		"usr/lib/ 750 3:4 0s map[]",
		fmt.Sprint("usr/lib/.wh.a.pyc 0 0:0 ", time.Unix(0, 0).Sub(testimage.Epoch), " map[]"),
		"usr/lib/a.py 4750 1000:100 1.000000123s map[user.note:kept]",
		"usr/lib/b.py 600 5:6 1s map[]",
		"usr/lib/new/ 755 3:4 0s map[]",
		"usr/lib/new/c.sh 755 3:4 0s map[]",
	}
	var got []string
	for r := tar.NewReader(bytes.NewReader(top)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		got = append(got, fmt.Sprintf("%s %o %d:%d %v %v", h.Name, h.Mode, h.Uid, h.Gid, h.ModTime.Sub(testimage.Epoch), h.Xattrs)) //nolint:staticcheck // the short form of PAXRecords
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%q, want\n%q", got, want)
	}

	wantFiles := map[string]string{
		"usr": "dir", "usr/lib": "dir", "lib": "-> usr/lib", "usr/lib/a.py": "new", "usr/lib/b.py": "new", "usr/lib/new": "dir", "usr/lib/new/c.sh": "new",
		"cache": "dir", "cache/a.py": "old", "cache/b.py": "old",
	}
	if got := contents(t, open(t, Cache{}, base, blobOf(top))); !maps.Equal(got, wantFiles) {
		t.Errorf("got %q, want %q", got, wantFiles)
	}

	slices.Reverse(changes)
	if !bytes.Equal(tarOf(t, open(t, Cache{}, base), changes...), top) {
		t.Errorf("the order of the changes shows in the layer")
	}
}

func TestChangesThatALayerCannotExpressAreRefused(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(file("d/a", ""), symlink("link", "d")))
	for name, changes := range map[string][]change.Change{
		"a file over a directory": {{Path: "d"}},
		"a file below a file":     {{Path: "d/a/b"}},
		"a whiteout's name":       {{Path: "d/.wh.a"}},
		"a link to nothing":       {{Path: "d/l", Kind: change.Link}},
	} {
		if _, err := fsys.Layer(t.Context(), changes); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestADirectoryThatALayerLeftOutIsLeftOutAgain(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(dir("root").With(0o700, 0, 0)), gzipped(dir("root/app"), file("root/app/a", "old")))
	var names []string
	for _, r := range must(fsys.records([]change.Change{change.Write("root/app/a", nil)})) {
		names = append(names, r.header.Name)
	}
	if want := []string{"root/app/", "root/app/a"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

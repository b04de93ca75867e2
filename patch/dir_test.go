//go:build linux

package patch_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// unpack writes entries to a new directory. With hostLinks, symbolic links spell that directory out.
func unpack(t *testing.T, list entries, hostLinks bool) string {
	t.Helper()
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	for _, e := range list {
		name, target := filepath.Join(dir, e.Name), filepath.Join(dir, e.Linkname)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		switch {
		case e.Typeflag == '1':
			err = errors.Join(err, os.Link(target, name))
		case e.Typeflag == '2' && hostLinks:
			err = errors.Join(err, os.Symlink(target, name))
		case e.Typeflag == '2':
			err = errors.Join(err, os.Symlink(e.Linkname, name))
		default:
			err = errors.Join(err, os.WriteFile(name, []byte(e.Content), 0o644))
		}
		must(0, err)
	}
	return dir
}

// snapshot describes every path, down to the inodes of files.
func snapshot(dir string) map[string]string {
	state := map[string]string{}
	must(0, filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		info := must(e.Info())
		content, _ := os.ReadFile(name)
		state[name] = fmt.Sprint(info.Mode(), info.Sys().(*syscall.Stat_t).Ino, string(content))
		return err
	}))
	return state
}

func TestADirectoryIsPatchedAndItsPackageCacheIsNot(t *testing.T) {
	const cache = "root/.cache/uv/archive-v0/Xy12"
	for name, c := range map[string]struct {
		link func(name, target string) testimage.Entry
		top  string
	}{
		"a root, hard links": {hardlink, "."}, "a root, symbolic links": {symlink, "."},
		"a venv, hard links": {hardlink, "opt/venv"}, "a venv, symbolic links": {symlink, "opt/venv"},
	} {
		t.Run(name, func(t *testing.T) {
			list := linked(cache, site, c.link)
			dir := unpack(t, list, c.top != ".")
			before := snapshot(filepath.Join(dir, cache))
			for _, wantChange := range []bool{true, false} {
				if report, err := patcher().Dir(t.Context(), filepath.Join(dir, c.top)); err != nil || report.Changed != wantChange {
					t.Fatalf("got %+v, %v", report, err)
				}
			}
			if !maps.Equal(before, snapshot(filepath.Join(dir, cache))) {
				t.Error("the cache has changed")
			}
			image, _ := apply(t, patcher(), testimage.Image(list))
			for _, file := range []string{"/torch/_guards.py", "/torch-2.10.0.dist-info/RECORD"} {
				if got := string(must(os.ReadFile(filepath.Join(dir, site+file)))); withoutRecords(got) != withoutRecords(read(t, image, site+file)) {
					t.Errorf("%s is not as in the image:\n%s", file, got)
				}
			}
			if got, want := len(snapshot(filepath.Join(dir, site))), len(before)-2+3; got != want {
				t.Errorf("%d paths, want %d: less the stale bytecode, and with two records in their directory", got, want)
			}
		})
	}
}

func TestAFileOnDiskKeepsOwnerModeAndXattrs(t *testing.T) {
	dir := unpack(t, testimage.Torch(site), false)
	name := filepath.Join(dir, site, "torch/_guards.py")
	hasXattr := unix.Setxattr(name, "user.note", []byte("kept"), 0) == nil
	_ = os.Chown(name, 1000, 100) // if we may
	must(0, os.Chmod(name, 0o550|fs.ModeSetgid))
	before := must(os.Stat(name)).Sys().(*syscall.Stat_t)

	must(patcher().Dir(t.Context(), dir))
	after := must(os.Stat(name)).Sys().(*syscall.Stat_t)
	if after.Size == before.Size || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("was %+v, is %+v", before, after)
	}
	value := make([]byte, 4)
	if _, err := unix.Getxattr(name, "user.note", value); hasXattr && (err != nil || string(value) != "kept") {
		t.Errorf("the attribute is %q, %v", value, err)
	}
}

func TestWhatIsNotTheDirectorysOwnIsNotWritten(t *testing.T) {
	const cache = "root/.cache/uv/archive-v0/Xy12"
	for want, c := range map[string]struct {
		list entries
		top  string
	}{
		"outside the directory": {append(sources("checkout"), symlink(site+"/torch", "checkout/torch"), file("opt/venv/pyvenv.cfg", "")), "opt/venv"},
		"package cache":         {append(testimage.Torch(cache), uvTag, symlink(site+"/torch", cache+"/torch")), "."},
		"name the environment":  {testimage.Torch(site), site + "/torch"},
	} {
		dir := unpack(t, c.list, true)
		before := snapshot(dir)
		_, err := patcher().Dir(t.Context(), filepath.Join(dir, c.top))
		if err == nil || !strings.Contains(err.Error(), want) || !maps.Equal(before, snapshot(dir)) {
			t.Errorf("got %v, or files have changed; want %q", err, want)
		}
	}
}

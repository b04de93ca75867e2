//go:build linux

package disk

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/layerpatch/layerpatch/change"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fill writes files to a directory. Content that starts with "-> " makes a link.
func fill(dir string, files map[string]string) string {
	for name, content := range files {
		name = filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(0, os.Symlink(target, name))
		} else {
			must(0, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

// describe shows each path's mode, and its content or target.
func describe(fsys fs.FS) map[string]string {
	found := map[string]string{}
	must(0, fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		found[name] = must(e.Info()).Mode().String()
		if e.Type() == fs.ModeSymlink {
			found[name] += " -> " + must(fs.ReadLink(fsys, name))
		} else if !e.IsDir() {
			found[name] += " " + string(must(fs.ReadFile(fsys, name)))
		}
		return nil
	}))
	return found
}

// write locks a directory, and makes changes whose paths start there. The tree is put behind wrap.
func write(t *testing.T, dir string, changes []change.Change, wrap func(tree) tree) error {
	t.Helper()
	l := must(Lock(t.Context(), dir))
	defer l.Close()
	if wrap != nil {
		l.tree = wrap(l.tree)
	}
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Path = path.Join(l.Top, changes[i].Path)
	}
	return l.Write(t.Context(), changes)
}

// A faulty tree calls a function before and after each call that changes something.
// Like overlayfs, it cannot rename a directory of oldFiles below "lower".
type faulty struct {
	tree
	before func() error
	after  func()
}

func (f faulty) do(call func() error) error {
	if err := f.before(); err != nil {
		return err
	}
	defer f.after()
	return call()
}

func (f faulty) Chmod(a string, m fs.FileMode) error {
	return f.do(func() error { return f.tree.Chmod(a, m) })
}

func (f faulty) Mkdir(a string, m fs.FileMode) error {
	return f.do(func() error { return f.tree.Mkdir(a, m) })
}
func (f faulty) Link(a, b string) error    { return f.do(func() error { return f.tree.Link(a, b) }) }
func (f faulty) Symlink(a, b string) error { return f.do(func() error { return f.tree.Symlink(a, b) }) }
func (f faulty) Remove(a string) error     { return f.do(func() error { return f.tree.Remove(a) }) }
func (f faulty) RemoveAll(a string) error  { return f.do(func() error { return f.tree.RemoveAll(a) }) }

func (f faulty) Rename(a, b string) error {
	if info, err := f.Lstat(a); err == nil && info.IsDir() && strings.HasPrefix(a, "lower") && !exists(f, a+"/z") {
		return fmt.Errorf("rename %s: %w", a, syscall.EXDEV)
	}
	return f.do(func() error { return f.tree.Rename(a, b) })
}

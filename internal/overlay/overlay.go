// Package overlay shows a file system as it would be after some changes,
// without making them. It knows neither images nor Python.
package overlay

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// An FS is a base with changes on top. Reads may run concurrently, but not with Apply.
type FS struct {
	base rootpath.FS
	root *node
	dirs sync.Map // a directory's name as it was asked for → its position
}

// A node is a path that has changed, or a directory above one.
type node struct {
	change   *change.Change // nil for a directory that only leads to changes
	children map[string]*node
	opaque   bool // what the base has here is gone
	mode     fs.FileMode
}

// A position is a path without links, and what the overlay knows of it.
type position struct {
	path   string
	node   *node // nil if nothing at or below the path has changed
	hidden bool  // the base's entry was removed, by itself or with a directory above
}

// New returns base with no changes yet.
func New(base rootpath.FS) *FS { return &FS{base: base, root: &node{mode: fs.ModeDir}} }

// ErrNotDir means that a file is where a directory is needed.
var ErrNotDir = errors.New("not a directory")

// Apply makes a change, and returns its path with the links in its directory resolved.
func (f *FS) Apply(c change.Change) (string, error) {
	at, err := f.locate(c.Path, false)
	if err != nil {
		return "", err
	}
	c.Path = at.path
	old, err := f.lstat(at)
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.Kind == change.Removal:
		return c.Path, nil
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", err
	case c.Path == ".":
		return "", &fs.PathError{Op: "change", Path: "/", Err: fs.ErrInvalid}
	case old.IsDir() && (c.Kind == change.File || c.Kind == change.Link):
		return "", &fs.PathError{Op: "write", Path: "/" + c.Path, Err: ErrIsDir}
	}
	parent, err := f.makeDir(path.Dir(c.Path))
	if err != nil {
		return "", err
	}
	n := &node{change: &c, mode: f.modeAfter(c), opaque: c.Kind == change.Removal}
	if prior := at.node; prior != nil {
		n.opaque = n.opaque || prior.opaque
		if c.Kind == change.Directory {
			n.children = prior.children
		}
		if prior.change != nil && prior.change.Kind == c.Kind {
			c.Mode = cmp.Or(c.Mode, prior.change.Mode)
		}
	}
	if c.Kind == change.Directory && old != nil && !old.IsDir() {
		n.opaque = true
	}
	parent.put(path.Base(c.Path), n)
	if c.Kind != change.File && (old == nil || !old.Mode().IsRegular()) || old != nil && old.Mode().Type() == fs.ModeSymlink {
		f.dirs.Clear()
	}
	return c.Path, nil
}

// ErrIsDir means that a file or link was to be written where a directory is.
var ErrIsDir = errors.New("a directory is in the way")

// modeAfter returns the type and permissions that a change leaves.
func (f *FS) modeAfter(c change.Change) fs.FileMode {
	kind, usual := fs.FileMode(0), fs.FileMode(0o644)
	switch c.Kind {
	case change.Link:
		return fs.ModeSymlink | 0o777
	case change.Directory:
		kind, usual = fs.ModeDir, 0o755
	default:
	}
	if old, err := f.Stat(c.Path); err == nil && old.Mode().Type() == kind {
		usual = old.Mode().Perm()
	}
	return kind | cmp.Or(c.Mode.Perm(), usual)
}

// makeDir returns the node of a directory whose path has no links, and makes it if need be.
func (f *FS) makeDir(dir string) (*node, error) {
	at := position{path: ".", node: f.root}
	if dir == "." {
		return f.root, nil
	}
	for name := range strings.SplitSeq(dir, "/") {
		next := at.child(name)
		if next.node == nil || !next.node.mode.IsDir() {
			if info, err := f.lstat(next); err == nil && !info.IsDir() {
				return nil, &fs.PathError{Op: "write", Path: "/" + next.path, Err: ErrNotDir}
			}
			next.node = &node{mode: fs.ModeDir | 0o755, opaque: next.node != nil}
			at.node.put(name, next.node)
			f.dirs.Clear()
		}
		at = next
	}
	return at.node, nil
}

func (n *node) put(name string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name] = child
}

// Changes returns the fewest changes that make the base what the overlay shows,
// sorted by path. A Removal comes before whatever takes its place.
func (f *FS) Changes() []change.Change {
	var changes []change.Change
	var visit func(name string, n *node, hidden bool)
	visit = func(name string, n *node, hidden bool) {
		if n.opaque && !hidden {
			if _, err := f.base.Lstat(name); err == nil {
				changes = append(changes, change.Remove(name))
			}
		}
		before := len(changes)
		if n.change != nil && n.change.Kind != change.Removal {
			changes = append(changes, *n.change)
		}
		for _, child := range slices.Sorted(maps.Keys(n.children)) {
			visit(path.Join(name, child), n.children[child], hidden || n.opaque)
		}
		if n.change == nil && len(changes) == before && (hidden || n.opaque || !f.inBase(name)) {
			changes = append(changes, change.Change{Path: name, Kind: change.Directory}) // all that was put in it has gone again
		}
	}
	visit(".", f.root, false)
	return changes
}

func (f *FS) inBase(name string) bool {
	_, err := f.base.Lstat(name)
	return err == nil
}

// Changed returns the last change at a path whose directory has no links.
func (f *FS) Changed(name string) (change.Change, bool) {
	if at, err := f.locate(name, false); err == nil && at.node != nil && at.node.change != nil {
		return *at.node.change, true
	}
	return change.Change{}, false
}

func (f *FS) pristine() bool { return len(f.root.children) == 0 }

// RemoveIfEmpty removes a directory that holds nothing but entries with the given names, and reports whether it did.
func (f *FS) RemoveIfEmpty(dir string, ignored ...string) (bool, error) {
	if empty, err := f.IsEmpty(dir, ignored...); !empty {
		return false, err
	}
	_, err := f.Apply(change.Remove(dir))
	return err == nil, err
}

// IsEmpty reports whether dir is a directory, and no link, that holds nothing but entries with the given names.
func (f *FS) IsEmpty(dir string, ignored ...string) (bool, error) {
	if info, err := f.Lstat(dir); err != nil || !info.IsDir() {
		return false, nil //nolint:nilerr // there is no directory
	}
	entries, err := f.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !slices.Contains(ignored, e.Name()) }), err
}

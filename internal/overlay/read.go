package overlay

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

func (at position) child(name string) position {
	next := position{path: name, hidden: at.hidden}
	if at.path != "." {
		next.path = at.path + "/" + name
	}
	if at.node != nil {
		next.node = at.node.children[name]
	}
	if next.node != nil && (next.node.opaque || !next.node.mode.IsDir()) {
		next.hidden = true
	}
	return next
}

// step is the overlay's rootpath.Step.
func (f *FS) step(dir position, name string) (position, string, error) {
	at := dir.child(name)
	target, err := f.target(at)
	return at, target, err
}

// target returns where a link points, and "" for anything else.
func (f *FS) target(at position) (string, error) {
	switch {
	case at.node != nil && at.node.change != nil:
		return at.node.change.Target, nil
	case at.node != nil || at.hidden:
		return "", nil
	}
	if info, err := f.base.Lstat(at.path); err != nil || info.Mode().Type() != fs.ModeSymlink {
		return "", nil //nolint:nilerr // whatever is wrong shows when the path is used
	}
	return f.base.ReadLink(at.path)
}

func (f *FS) walk(name string) (position, error) {
	_, at, err := rootpath.Walk(position{path: ".", node: f.root}, name, f.step)
	if err != nil {
		err = &fs.PathError{Op: "resolve", Path: name, Err: err}
	}
	return at, err
}

// locateDir remembers only directories, since Apply keeps what is remembered when it writes a file.
func (f *FS) locateDir(dir string) (position, error) {
	if known, ok := f.dirs.Load(dir); ok {
		return known.(position), nil
	}
	if parent, ok := f.dirs.Load(path.Dir(dir)); ok { // which spares a walk from the root, unless dir is a link
		if at := parent.(position).child(path.Base(dir)); f.remember(dir, at) {
			return at, nil
		}
	}
	at, err := f.walk(dir)
	if err == nil {
		f.remember(dir, at)
	}
	return at, err
}

func (f *FS) remember(dir string, at position) (isDir bool) {
	info, err := f.lstat(at)
	if isDir = err == nil && info.IsDir(); isDir {
		f.dirs.Store(dir, at)
	}
	return isDir
}

// locate finds a name, and follows a link at its end only if asked to.
func (f *FS) locate(name string, follow bool) (position, error) {
	if !rootpath.Valid(name) {
		return position{}, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	dir, err := f.locateDir(path.Dir(name))
	if err != nil || name == "." {
		return dir, err
	}
	at := dir.child(path.Base(name))
	if !follow {
		return at, nil
	}
	if target, err := f.target(at); err != nil || target == "" {
		return at, err
	}
	return f.walk(at.path)
}

func (f *FS) lstat(at position) (fs.FileInfo, error) {
	n := at.node
	switch {
	case n == nil && at.hidden, n != nil && n.change != nil && n.change.Kind == change.Removal:
		return nil, &fs.PathError{Op: "stat", Path: at.path, Err: fs.ErrNotExist}
	case n == nil:
		return f.base.Lstat(at.path)
	case n.change == nil && !at.hidden:
		if old, err := f.base.Lstat(at.path); err == nil {
			return old, nil
		}
	}
	return info{path.Base(at.path), n}, nil
}

// Resolve implements rootpath.FS.
func (f *FS) Resolve(name string) (string, error) {
	if f.pristine() {
		return f.base.Resolve(name)
	}
	locate := f.walk
	if rootpath.Valid(name) {
		locate = f.locateDir
	}
	at, err := locate(name)
	return at.path, err
}

// Lstat implements fs.ReadLinkFS.
func (f *FS) Lstat(name string) (fs.FileInfo, error) {
	if f.pristine() {
		return f.base.Lstat(name)
	}
	at, err := f.locate(name, false)
	if err != nil {
		return nil, err
	}
	return f.lstat(at)
}

// Stat implements fs.StatFS.
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	if f.pristine() {
		return fs.Stat(f.base, name)
	}
	at, err := f.locate(name, true)
	if err != nil {
		return nil, err
	}
	return f.lstat(at)
}

// ReadLink implements fs.ReadLinkFS.
func (f *FS) ReadLink(name string) (string, error) {
	at, err := f.locate(name, false)
	if err != nil {
		return "", err
	}
	target, err := f.target(at)
	if err == nil && target == "" {
		err = &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return target, err
}

// ReadDir implements fs.ReadDirFS.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	if f.pristine() {
		return f.base.ReadDir(name)
	}
	at, err := f.locate(name, true)
	if err != nil {
		return nil, err
	}
	if at.node == nil && !at.hidden {
		return f.base.ReadDir(at.path)
	}
	if info, err := f.lstat(at); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: ErrNotDir}
	}
	var entries []fs.DirEntry
	if !at.hidden {
		if entries, err = f.base.ReadDir(at.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return at.node.children[e.Name()] != nil })
	for child := range at.node.children {
		if info, err := f.lstat(at.child(child)); err == nil {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// ReadFile implements fs.ReadFileFS.
func (f *FS) ReadFile(name string) ([]byte, error) {
	at, err := f.locate(name, true)
	if err != nil {
		return nil, err
	}
	if at.node == nil && !at.hidden {
		return fs.ReadFile(f.base, at.path)
	}
	return fs.ReadFile(struct{ fs.FS }{f}, name)
}

// Open implements fs.FS.
func (f *FS) Open(name string) (fs.File, error) {
	if f.pristine() {
		return f.base.Open(name)
	}
	at, err := f.locate(name, true)
	if err != nil {
		return nil, err
	}
	if at.node == nil && !at.hidden {
		return f.base.Open(at.path)
	}
	info, err := f.lstat(at)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		entries, err := f.ReadDir(name)
		return rootpath.OpenDir(info, entries), err
	}
	content, err := at.node.change.Content.Open()
	return file{content, info}, err
}

// An info describes a node.
type info struct {
	name string
	*node
}

func (i info) Name() string      { return i.name }
func (i info) Mode() fs.FileMode { return i.mode }
func (i info) IsDir() bool       { return i.mode.IsDir() }
func (info) ModTime() time.Time  { return time.Time{} }
func (info) Sys() any            { return nil }

func (i info) Size() int64 {
	if i.change == nil {
		return 0
	}
	return i.change.Content.Size
}

type file struct {
	io.ReadCloser
	info fs.FileInfo
}

func (f file) Stat() (fs.FileInfo, error) { return f.info, nil }

// Prefetch passes on to the base what [rootpath.Prefetch] announces.
func (f *FS) Prefetch(names ...string) error { return rootpath.Prefetch(f.base, names...) }

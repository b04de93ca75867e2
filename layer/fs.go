package layer

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// An FS is an image's files as a container sees them. Links resolve inside
// the image. The Sys of its FileInfos is a *tar.Header. It is safe for
// concurrent use.
type FS struct {
	root    *node
	scanner *Scanner
	layers  []*source
	trace   *Trace
	parent  *FS // whose scans this one borrows, or nil
	closed  atomic.Bool
}

// Close releases the scans.
func (f *FS) Close() error {
	if !f.closed.Swap(true) && f.parent == nil {
		for _, src := range f.layers {
			src.close()
		}
	}
	return nil
}

func (f *FS) isClosed() bool { return f.closed.Load() || f.parent != nil && f.parent.isClosed() }

// Below returns the file system of the image's first n layers. It shares the
// scans of f, so it needs no closing, and can be read while f is open.
func (f *FS) Below(n int) (*FS, error) {
	if n < 0 || n > len(f.layers) {
		return nil, fmt.Errorf("the first %d layers of an image that has %d: %w", n, len(f.layers), fs.ErrInvalid)
	}
	f.record(strconv.Itoa(n), askBelow)
	root, err := stack(context.Background(), f.layers[:n])
	if err != nil {
		return nil, err
	}
	return &FS{root: root, scanner: f.scanner, layers: f.layers[:n], parent: f}, nil
}

// LayerOf returns the number, from 0, of the layer whose entry is at a path, and false if
// nothing is there. A link at the path is not followed. A directory belongs to the
// last layer that has it, with an entry or as the parent of one.
func (f *FS) LayerOf(name string) (int, bool) {
	f.record(name, askLayer)
	n, err := f.find("lstat", name, false)
	if err != nil {
		return 0, false
	}
	return int(n.touched), true
}

// Prefetch prepares for the named files to be read. Large and binary files each
// cost another pass over their layer; named together, they share one. Names
// that are not regular files are ignored.
func (f *FS) Prefetch(names ...string) error {
	if f.isClosed() {
		return fs.ErrClosed
	}
	byLayer := map[int32][]int{}
	for _, name := range names {
		if n, err := lookup(f.root, name, true); err == nil && n.kind == tar.TypeReg && n.size <= maxOpenFile {
			byLayer[n.layer] = append(byLayer[n.layer], int(n.index))
		}
	}
	var group errgroup.Group
	for number, indexes := range byLayer {
		group.Go(func() error { return f.layers[number].prefetch(indexes) })
	}
	return group.Wait()
}

// lookup finds a path, following a link at its end only if asked to.
func lookup(root *node, name string, follow bool) (*node, error) {
	dir, base := name, ""
	if !follow && name != "." {
		dir, base = path.Split(name)
	}
	_, n, err := rootpath.Walk(root, dir, step)
	if n != nil && base != "" {
		n = n.children.get(base)
	}
	if err == nil && n == nil {
		err = fs.ErrNotExist
	}
	return n, err
}

func (f *FS) find(op, name string, follow bool) (*node, error) {
	if !rootpath.Valid(name) {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	if follow {
		f.record(name, askFile)
	} else {
		f.record(name, askLink)
	}
	n, err := lookup(f.root, name, follow)
	if err != nil {
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return n, nil
}

// Resolve returns the path without links that leads where name does. The file need not exist.
func (f *FS) Resolve(name string) (string, error) {
	f.record(name, askPath)
	resolved, _, err := rootpath.Walk(f.root, name, step)
	if err != nil {
		return "", &fs.PathError{Op: "resolve", Path: name, Err: err}
	}
	return resolved, nil
}

// Stat implements fs.StatFS.
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.stat("stat", name, true) }

// Lstat implements fs.ReadLinkFS.
func (f *FS) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, false) }

func (f *FS) stat(op, name string, follow bool) (fs.FileInfo, error) {
	n, err := f.find(op, name, follow)
	if err != nil {
		return nil, err
	}
	return info{path.Base(name), n, f}, nil
}

// ReadLink implements fs.ReadLinkFS.
func (f *FS) ReadLink(name string) (string, error) {
	n, err := f.find("readlink", name, false)
	if err != nil {
		return "", err
	}
	if n.kind != tar.TypeSymlink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return n.inline, nil
}

// ReadDir implements fs.ReadDirFS.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	n, err := f.find("readdir", name, true)
	if err != nil {
		return nil, err
	}
	if n.kind != tar.TypeDir {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: rootpath.ErrNotDir}
	}
	f.record(name, askListing)
	return f.list(n), nil
}

func (f *FS) list(n *node) []fs.DirEntry {
	list := n.children.list()
	infos, entries := make([]info, len(list)), make([]fs.DirEntry, len(list))
	for i, c := range list {
		infos[i] = info{c.name, c.node, f}
		entries[i] = &infos[i]
	}
	return entries
}

// Open implements fs.FS. Reading a file that the scan did not keep, a large
// or binary one, takes another pass over its layer; see [FS.Prefetch]. A read
// that stays within the first 16 bytes of any file takes none.
func (f *FS) Open(name string) (fs.File, error) {
	n, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	opened := info{path.Base(name), n, f}
	if n.kind == tar.TypeDir {
		f.record(name, askListing)
		return rootpath.OpenDir(opened, f.list(n)), nil
	}
	r, err := f.reader(n, maxOpenFile)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return openFile{r, opened}, nil
}

// ReadFile implements fs.ReadFileFS.
func (f *FS) ReadFile(name string) ([]byte, error) {
	n, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	r, err := f.reader(n, maxReadFile)
	if err == nil {
		data := make([]byte, n.size)
		if _, err = io.ReadFull(r, data); err == nil {
			return data, nil
		}
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: err}
}

func (f *FS) reader(n *node, limit int64) (*io.SectionReader, error) {
	switch {
	case f.isClosed():
		return nil, fs.ErrClosed
	case n.kind == tar.TypeDir:
		return nil, rootpath.ErrIsDir
	case n.kind != tar.TypeReg:
		return nil, rootpath.ErrNotRegular
	case n.size > limit:
		return nil, fmt.Errorf("%w of %d MiB for one file", ErrLimit, limit>>20)
	}
	return io.NewSectionReader(content{f.layers[n.layer], int(n.index)}, 0, n.size), nil
}

type openFile struct {
	*io.SectionReader
	info info
}

func (o openFile) Stat() (fs.FileInfo, error) { return o.info, nil }
func (openFile) Close() error                 { return nil }

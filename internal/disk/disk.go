// Package disk shows a directory of this machine as a root file system, and
// changes files in it, all or none, also when it is killed. Of Python it knows
// only how to recognise a venv or a conda environment.
package disk

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Dir is a directory to patch, and the file system around it. It
// remembers links, so it assumes that nothing else changes them while it is in use.
type Dir struct {
	// Top is the directory's path in the file system. Nothing outside it is written.
	Top string

	root  string   // the host's name for the file system's "/"
	links sync.Map // host path → link target, or "" for anything else
}

// ErrUnfinished means that a directory is half way through a write.
var ErrUnfinished = errors.New("another run is patching it, or was killed while it did")

// Open opens a directory for reading. If it is the root of a file system, absolute
// links and paths start at the directory. In any other, such as a venv or a
// project, they mean what they mean to this machine.
func Open(dir string) (*Dir, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	if findJournal(dir) != "" {
		return nil, fmt.Errorf("%s: %w; run apply on it again", dir, ErrUnfinished)
	}
	return newDir(dir), nil
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func newDir(dir string) *Dir {
	if isRoot(dir) {
		return &Dir{Top: ".", root: dir}
	}
	volume := filepath.VolumeName(dir)
	return &Dir{Top: rootpath.Clean(filepath.ToSlash(dir[len(volume):])), root: volume + string(filepath.Separator)}
}

func (d *Dir) step(dir, name string) (child, target string, err error) {
	child = filepath.Join(dir, name)
	if known, ok := d.links.Load(child); ok {
		return child, known.(string), nil
	}
	target, _ = d.readLink(child) // whatever is wrong with the path shows when it is used
	d.links.Store(child, target)
	return child, target, nil
}

// Resolve returns the path without links that leads where name does. The file need not exist.
func (d *Dir) Resolve(name string) (string, error) {
	resolved, _, err := rootpath.Walk(d.root, name, d.step)
	if err != nil {
		return "", &fs.PathError{Op: "resolve", Path: name, Err: err}
	}
	return resolved, nil
}

// call calls one of package os's functions with the host's name for a path.
func call[T any](d *Dir, name string, follow bool, op func(string) (T, error)) (result T, err error) {
	switch {
	case !rootpath.Valid(name):
		err = &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	case follow:
		name, err = d.Resolve(name)
	default:
		name, err = rootpath.ResolveDir(d, name)
	}
	if err != nil {
		return result, err
	}
	result, err = op(d.host(name))
	if isAbsent(err) && !errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", err, fs.ErrNotExist)
	}
	return result, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

func (d *Dir) host(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

// Open implements fs.FS.
func (d *Dir) Open(name string) (fs.File, error) {
	return call(d, name, true, func(host string) (fs.File, error) {
		// Opening a named pipe would wait for ever.
		if info, err := os.Stat(host); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return nil, &fs.PathError{Op: "open", Path: host, Err: rootpath.ErrNotRegular}
		}
		file, err := os.Open(host)
		if err != nil {
			return nil, err
		}
		return file, nil
	})
}

// ReadDir implements fs.ReadDirFS.
func (d *Dir) ReadDir(name string) ([]fs.DirEntry, error) { return call(d, name, true, os.ReadDir) }

// Stat implements fs.StatFS.
func (d *Dir) Stat(name string) (fs.FileInfo, error) { return call(d, name, true, os.Stat) }

// Lstat implements fs.ReadLinkFS.
func (d *Dir) Lstat(name string) (fs.FileInfo, error) {
	return call(d, name, false, func(host string) (fs.FileInfo, error) {
		if d.isAlias(host) {
			return (&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Mode: 0o777}).FileInfo(), nil
		}
		return os.Lstat(host)
	})
}

// ReadLink implements fs.ReadLinkFS.
func (d *Dir) ReadLink(name string) (string, error) {
	return call(d, name, false, d.readLink)
}

func (d *Dir) readLink(host string) (string, error) {
	if d.isAlias(host) {
		return "/", nil
	}
	target, err := os.Readlink(host)
	return filepath.ToSlash(target), err
}

// isAlias recognises a root that is named from inside as this machine names it: in
// /srv/rootfs, a link or a .pth file may say /srv/rootfs/opt/app for /opt/app. Unless
// the root has a /srv/rootfs of its own, that path counts as a link to "/".
func (d *Dir) isAlias(host string) bool {
	if host != filepath.Join(d.root, d.root) {
		return false
	}
	_, err := os.Lstat(host)
	return errors.Is(err, fs.ErrNotExist)
}

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// A tree is the part of os.Root that a write uses. Tests put a kill or a failure before each call.
type tree interface {
	Name() string
	FS() fs.FS
	Lstat(name string) (fs.FileInfo, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	Readlink(name string) (string, error)

	Chmod(name string, mode fs.FileMode) error
	Lchown(name string, uid, gid int) error
	Link(from, to string) error
	Mkdir(name string, perm fs.FileMode) error
	Remove(name string) error
	RemoveAll(name string) error
	Rename(from, to string) error
	Symlink(target, name string) error
}

func exists(t tree, name string) bool {
	_, err := t.Lstat(name)
	return err == nil
}

// move renames from, if it exists, and never overwrites: two directories are merged,
// and of anything else the one at to stays. So it can be repeated after a kill.
func move(t tree, from, to string) error {
	source, err := t.Lstat(from)
	if isAbsent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if target, err := t.Lstat(to); err != nil {
		// Overlayfs, and so a RUN step of a Dockerfile, cannot rename a lower layer's directory.
		if err := t.Rename(from, to); !errors.Is(err, syscall.EXDEV) || !source.IsDir() {
			return err
		}
		if err := copyDir(t, from, to); err != nil {
			return err
		}
	} else if !source.IsDir() || !target.IsDir() {
		return nil
	}
	dir, err := t.OpenFile(from, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	if dir.Close(); err != nil {
		return err
	}
	emptied := true
	for _, name := range names {
		if err := move(t, path.Join(from, name), path.Join(to, name)); err != nil {
			return err
		}
		emptied = emptied && !exists(t, path.Join(from, name))
	}
	if !emptied {
		return nil
	}
	return t.Remove(from)
}

// copyDir makes an empty directory with the attributes of another.
func copyDir(t tree, from, to string) error {
	old, err := readAttributes(path.Join(t.Name(), from))
	if err != nil {
		return err
	}
	if err := t.Mkdir(to, 0o700); err != nil {
		return err
	}
	dir, err := t.OpenFile(to, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return old.giveTo(dir, 0)
}

// discard removes a file or a tree, also one with read-only directories.
func discard(t tree, name string) error {
	info, err := t.Lstat(name)
	if err != nil {
		return nil //nolint:nilerr // it has gone with a directory above it, which may be a file now
	}
	if err = t.RemoveAll(name); !errors.Is(err, fs.ErrPermission) || !info.IsDir() {
		return err
	}
	_ = fs.WalkDir(t.FS(), name, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = t.Chmod(name, 0o700) // RemoveAll says what is still in the way
		}
		return nil
	})
	return t.RemoveAll(name)
}

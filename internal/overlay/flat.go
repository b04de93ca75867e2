package overlay

import "io/fs"

// Over returns an overlay of a directory that is no root, such as an
// installation's tree. Its links are left to tree, and look like what they point to.
func Over(tree fs.FS) *FS { return New(flat{tree}) }

type flat struct{ fs.FS }

func (f flat) Resolve(name string) (string, error)        { return name, nil }
func (f flat) Stat(name string) (fs.FileInfo, error)      { return fs.Stat(f.FS, name) }
func (f flat) Lstat(name string) (fs.FileInfo, error)     { return fs.Stat(f.FS, name) }
func (f flat) ReadFile(name string) ([]byte, error)       { return fs.ReadFile(f.FS, name) }
func (f flat) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(f.FS, name) }

func (flat) ReadLink(name string) (string, error) {
	return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
}

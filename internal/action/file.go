package action

import (
	"errors"
	"fmt"
	"io/fs"
)

// MaxFileSize bounds a file that is edited, which takes up to 32 times its size in memory.
const MaxFileSize = 16 << 20

// A File is the state of a regular file. A nil *File is an absent one.
type File struct {
	Content []byte
	Mode    fs.FileMode
}

// Text returns the content, which an absent file has none of.
func (f *File) Text() string {
	if f == nil {
		return ""
	}
	return string(f.Content)
}

// ReadFile reads a file to edit. It returns nil for one that does not exist.
func ReadFile(tree fs.FS, name string) (*File, error) {
	info, err := fs.Stat(tree, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, Conflictf("%s is not a regular file", name)
	}
	if err := CheckSize(name, info); err != nil {
		return nil, err
	}
	content, err := fs.ReadFile(tree, name)
	return &File{content, info.Mode().Perm()}, err
}

// CheckSize refuses a file that is larger than [MaxFileSize].
func CheckSize(name string, info fs.FileInfo) error {
	if info.Size() > MaxFileSize {
		return fmt.Errorf("%s is over the limit of %d MiB for a file to patch", name, MaxFileSize>>20)
	}
	return nil
}

package disk

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
)

// attributes are what a file passes on to the one that replaces it.
type attributes struct {
	info   fs.FileInfo
	xattrs map[string][]byte
}

func readAttributes(host string) (attributes, error) {
	info, err := os.Stat(host)
	if err != nil {
		return attributes{}, err
	}
	xattrs, err := readXattrs(host)
	return attributes{info, xattrs}, err
}

// giveTo sets a file's attributes. A mode that is not zero replaces their permissions.
func (a attributes) giveTo(file *os.File, mode fs.FileMode) error {
	// In this order: a new owner clears setuid and capabilities, and
	// extended attributes cannot be set on a file that is not writable.
	if uid, gid, ok := ownerOf(a.info); ok {
		if err := file.Chown(uid, gid); err != nil {
			return fmt.Errorf("keep its owner: %w", err)
		}
	}
	if err := writeXattrs(file, a.xattrs); err != nil {
		return fmt.Errorf("keep its extended attributes: %w", err)
	}
	return file.Chmod(withPermissions(a.info.Mode(), mode))
}

func withPermissions(old, mode fs.FileMode) fs.FileMode {
	return old&^fs.ModePerm | cmp.Or(mode, old).Perm()
}

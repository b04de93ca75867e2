//go:build linux || darwin

package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func copyOwner(to *os.File, from fs.FileInfo) error {
	stat := from.Sys().(*syscall.Stat_t)
	return to.Chown(int(stat.Uid), int(stat.Gid))
}

func copyXattrs(to *os.File, from string) error {
	names, err := sized(func(buf []byte) (int, error) { return unix.Listxattr(from, buf) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	if err != nil {
		return err
	}
	fd := int(to.Fd())
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		value, err := sized(func(buf []byte) (int, error) { return unix.Getxattr(from, name, buf) })
		if err != nil {
			return err
		}
		// The system labels new files by itself, and may not let us set even the same label.
		if has, err := sized(func(buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) }); err == nil && bytes.Equal(has, value) {
			continue
		}
		if err := unix.Fsetxattr(fd, name, value, 0); err != nil {
			return &fs.PathError{Op: "set", Path: name, Err: err}
		}
	}
	return nil
}

// sized makes a system call that tells the size it needs when it is given no buffer.
func sized(get func([]byte) (int, error)) ([]byte, error) {
	size, err := get(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buf := make([]byte, size)
	if size, err = get(buf); err != nil {
		return nil, err
	}
	return buf[:size], nil
}

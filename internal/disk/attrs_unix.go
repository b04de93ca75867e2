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

func ownerOf(info fs.FileInfo) (uid, gid int, ok bool) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), true
}

func readXattrs(host string) (map[string][]byte, error) {
	names, err := sized(func(buf []byte) (int, error) { return unix.Listxattr(host, buf) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	xattrs := map[string][]byte{}
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		if xattrs[name], err = sized(func(buf []byte) (int, error) { return unix.Getxattr(host, name, buf) }); err != nil {
			return nil, err
		}
	}
	return xattrs, nil
}

func writeXattrs(to *os.File, xattrs map[string][]byte) error {
	fd := int(to.Fd())
	for name, value := range xattrs {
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

//go:build linux || darwin

package store

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileIdentity changes whenever a regular file does: no program can set the time of its last change.
func fileIdentity(path string) string {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	return fmt.Sprint("file ", stat.Dev, stat.Ino, stat.Size, stat.Ctim.Nano())
}

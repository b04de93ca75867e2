//go:build !windows

package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// tryLock locks the directory itself, so there is no lock file to leave behind. The
// directories above it get shared locks: a run on / and one on /opt/venv take turns,
// and runs on two venvs do not. It returns what it holds, also with an error.
func tryLock(dir string) (held []io.Closer, err error) {
	for how := syscall.LOCK_EX; ; how, dir = syscall.LOCK_SH, filepath.Dir(dir) {
		file, err := os.Open(dir)
		if err == nil {
			held = append(held, file)
			err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
		}
		switch {
		case errors.Is(err, syscall.EWOULDBLOCK):
			return held, errBusy
		case err != nil && how == syscall.LOCK_EX:
			return held, err
		case dir == filepath.Dir(dir):
			return held, nil
		}
	}
}

// isMine reports whether a file belongs to the user who runs this process.
func isMine(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

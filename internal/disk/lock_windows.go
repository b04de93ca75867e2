package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// tryLock opens a file that no other process can open, and that Windows
// deletes when it is closed. Windows cannot lock a directory itself.
func tryLock(dir string) ([]io.Closer, error) {
	name, err := windows.UTF16PtrFromString(filepath.Join(dir, ".layerpatch-lock"))
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, errBusy
	}
	if err != nil {
		return nil, err
	}
	return []io.Closer{os.NewFile(uintptr(handle), dir)}, nil
}

// isMine is asked about the temporary directory's files, and on Windows each user has their own.
func isMine(fs.FileInfo) bool { return true }

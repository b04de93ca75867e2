package layer

import (
	"fmt"
	"sync/atomic"

	"github.com/layerpatch/layerpatch/internal/blobtar"
)

// Past these limits an image is refused with ErrLimit. Those on entries,
// directories and header bytes together keep a scan within 1 GB of memory.
const (
	maxEntries     = 2_000_000 // tar entries in an image, and paths in its file system
	maxDirectories = 500_000   // that are not empty: each costs as much as several entries
	maxHeaderBytes = 192 << 20 // names, link targets and extended attributes in an image
	maxPath        = 4096      // bytes in a name or link target: Linux's PATH_MAX

	maxReadFile = 64 << 20 // one file, read into memory
	maxOpenFile = 64 << 30 // one file, streamed
)

// maxKeptFile is the size past which a text file is not kept, and is read again when it is needed.
const maxKeptFile = 16 << 20

// ErrLimit means that an image is larger in some way than any real one.
var ErrLimit = blobtar.ErrLimit

// A budget bounds the memory that the scans of one image take together.
type budget struct {
	entries, headerBytes atomic.Int64
}

func (b *budget) spend(entries, headerBytes int) error {
	if b.entries.Add(int64(entries)) > maxEntries {
		return errTooManyEntries()
	}
	if b.headerBytes.Add(int64(headerBytes)) > maxHeaderBytes {
		return fmt.Errorf("%w of %d MiB of names and attributes in an image", ErrLimit, maxHeaderBytes>>20)
	}
	return nil
}

func (b *budget) refund(entries, headerBytes int) {
	b.entries.Add(-int64(entries))
	b.headerBytes.Add(-int64(headerBytes))
}

func errTooManyEntries() error {
	return fmt.Errorf("%w of %d entries in an image", ErrLimit, maxEntries)
}

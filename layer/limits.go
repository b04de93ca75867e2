package layer

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// Past these limits an image is refused with ErrLimit. Those on entries,
// directories and header bytes together keep a scan within 1 GB of memory.
const (
	maxEntries     = 2_000_000 // tar entries in an image, and paths in its file system
	maxDirectories = 500_000   // that are not empty: each costs as much as several entries
	maxHeaderBytes = 192 << 20 // names, link targets and extended attributes in an image
	maxPath        = 4096      // bytes in a name or link target: Linux's PATH_MAX
	maxZstdWindow  = 128 << 20 // what the zstd command accepts unasked

	// A layer may expand to freeExpansion plus maxExpansion times its size.
	freeExpansion = 4 << 30
	maxExpansion  = 100

	maxReadFile = 64 << 20 // one file, read into memory
	maxOpenFile = 64 << 30 // one file, streamed
)

// Past these limits content is not kept, and is read again when it is needed.
const (
	maxKeptFile   = 16 << 20 // one text file
	maxKeptLayer  = 1 << 30  // the text of one layer
	maxKeptMemory = 48 << 20 // the same, compressed, when there is no disk to spool it to
)

// ErrLimit means that an image is larger in some way than any real one.
var ErrLimit = errors.New("over the limit")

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

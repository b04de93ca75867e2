package layer

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

const blockSize = 128 << 10

var (
	errDamaged = errors.New("the stored scan is damaged")
	errNoRoom  = errors.New("no room on disk or in memory for the file")
)

// A spool holds the content that a scan keeps, end to end, in compressed
// blocks on disk. It is written once and then read by many.
type spool struct {
	file   *os.File // nil if none could be made
	blocks []block
	size   int64 // of the content

	pending, packed []byte
	end             int64 // of the blocks in file
	diskErr         error // why later blocks are in memory
	inMemory        int

	recent [8]decodedBlock
}

type block struct {
	offset int64
	length int
	sum    uint32
	data   []byte // only if the disk did not take it
}

type decodedBlock struct {
	sync.Mutex
	index        int64
	data, packed []byte
}

// hasRoom reports whether to keep content that is merely likely to be needed.
func (s *spool) hasRoom() bool {
	return s.size < maxKeptLayer && s.inMemory < maxKeptMemory
}

// add appends n bytes from r.
func (s *spool) add(r io.Reader, n int64) error {
	for n > 0 {
		start := len(s.pending)
		more := int(min(n, int64(blockSize-start)))
		s.pending = slices.Grow(s.pending, more)[:start+more]
		if _, err := io.ReadFull(r, s.pending[start:]); err != nil {
			return err
		}
		s.size += int64(more)
		n -= int64(more)
		if len(s.pending) == blockSize {
			if err := s.writeBlock(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spool) Write(p []byte) (int, error) {
	if err := s.add(bytes.NewReader(p), int64(len(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// flush ends the writing.
func (s *spool) flush() (err error) {
	if len(s.pending) > 0 {
		err = s.writeBlock()
	}
	s.pending, s.packed = nil, nil
	return err
}

func (s *spool) writeBlock() error {
	s.packed = s2.Encode(s.packed[:cap(s.packed)], s.pending)
	s.pending = s.pending[:0]
	b := block{offset: s.end, length: len(s.packed), sum: crc32.ChecksumIEEE(s.packed)}
	if s.diskErr == nil {
		_, s.diskErr = s.file.Write(s.packed)
		s.end += int64(b.length)
	}
	if s.diskErr != nil {
		// A full or read-only disk costs memory, not the job.
		b.data = slices.Clone(s.packed)
		if s.inMemory += b.length; s.inMemory > maxKeptMemory+maxReadFile {
			return fmt.Errorf("%w: %w", errNoRoom, s.diskErr)
		}
	}
	s.blocks = append(s.blocks, b)
	return nil
}

// ReadAt reads content. It fails with errDamaged if the disk has let it down.
func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	for n := 0; n < len(p); {
		more, err := s.readBlock(p[n:], offset+int64(n))
		if err != nil {
			return n, fmt.Errorf("%w: %w", errDamaged, err)
		}
		n += more
	}
	return len(p), nil
}

func (s *spool) readBlock(p []byte, offset int64) (int, error) {
	index := offset / blockSize
	slot := &s.recent[index%int64(len(s.recent))]
	slot.Lock()
	defer slot.Unlock()
	if slot.data == nil || slot.index != index {
		if err := s.decode(slot, index); err != nil {
			slot.data = nil
			return 0, err
		}
	}
	return copy(p, slot.data[offset%blockSize:]), nil
}

func (s *spool) decode(slot *decodedBlock, index int64) (err error) {
	b := s.blocks[index]
	packed := b.data
	if packed == nil {
		slot.packed = slices.Grow(slot.packed[:0], b.length)[:b.length]
		packed = slot.packed
		if _, err := s.file.ReadAt(packed, b.offset); err != nil {
			return err
		}
	}
	slot.index = index
	slot.data, err = unpack(slot.data, packed, b.sum, min(blockSize, s.size-index*blockSize))
	return err
}

// unpack checks a compressed block, and decodes it into buf's memory.
func unpack(buf, packed []byte, sum uint32, size int64) ([]byte, error) {
	if crc32.ChecksumIEEE(packed) != sum {
		return nil, errors.New("wrong checksum")
	}
	if n, err := s2.DecodedLen(packed); err != nil || int64(n) != size {
		return nil, errors.New("wrong size")
	}
	return s2.Decode(buf[:cap(buf)], packed)
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}

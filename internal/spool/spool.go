// Package spool keeps a stream of bytes for later reading at any offset: compressed
// in a file or, if the disk does not take them, in memory.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/minio/minlz"
)

const (
	// BlockSize is how much content is compressed together.
	BlockSize = 32 << 10

	// A spool has room for maxWanted bytes, and for maxWantedInMemory compressed ones without a disk.
	// It takes more that is needed, up to maxInMemory.
	maxWanted         = 1 << 30
	maxWantedInMemory = 48 << 20
	maxInMemory       = maxWantedInMemory + 64<<20
)

// The errors of reading and of writing.
var (
	ErrDamaged = errors.New("the stored scan is damaged")
	ErrNoRoom  = errors.New("no room on disk or in memory for the file")
)

// A Spool holds content, such as the text files of a layer, end to end in compressed blocks on
// disk. It is written once, must be flushed even after an error, and is then read by many.
type Spool struct {
	File   *os.File // nil if none could be made
	Blocks []Block
	Size   int64 // of the content

	// Blocks are compressed and stored on a goroutine of their own,
	// which until the flush owns Blocks, End and DiskErr.
	pending  []byte
	queue    chan []byte
	stored   sync.WaitGroup
	End      int64 // of the blocks in File
	DiskErr  error // why later blocks are in memory
	inMemory atomic.Int64

	recent [16]decodedBlock
}

// blocksQueued lets a scan run ahead where a layer is all text.
const blocksQueued = 64

var blockPool = sync.Pool{New: func() any { return new([BlockSize]byte) }}

// A Block is where BlockSize bytes of content lie in the file, with the CRC-32 of their compressed form.
type Block struct {
	Offset int64
	Length int
	Sum    uint32
	data   []byte // only if the disk did not take it
}

type decodedBlock struct {
	sync.Mutex
	index        int64
	data, packed []byte
}

// HasRoom reports whether to keep content that is merely likely to be needed.
func (s *Spool) HasRoom() bool {
	return s.Size < maxWanted && s.inMemory.Load() < maxWantedInMemory
}

// Add appends n bytes from r.
func (s *Spool) Add(r io.Reader, n int64) error {
	for n > 0 {
		room := s.room()
		more, err := io.ReadFull(r, room[:min(n, int64(len(room)))])
		if err := cmp.Or(err, s.grow(more)); err != nil {
			return err
		}
		n -= int64(more)
	}
	return nil
}

func (s *Spool) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		more := copy(s.room(), p[n:])
		n, err = n+more, s.grow(more)
	}
	return n, err
}

// room returns the free part of the pending block.
func (s *Spool) room() []byte {
	if s.pending == nil {
		s.pending = blockPool.Get().(*[BlockSize]byte)[:0]
	}
	return s.pending[len(s.pending):BlockSize]
}

// grow takes n bytes that were put in the room.
func (s *Spool) grow(n int) error {
	s.pending, s.Size = s.pending[:len(s.pending)+n], s.Size+int64(n)
	if len(s.pending) < BlockSize {
		return nil
	}
	s.send()
	if s.inMemory.Load() > maxInMemory {
		return s.Flush()
	}
	return nil
}

func (s *Spool) send() {
	if s.queue == nil {
		queue := make(chan []byte, blocksQueued)
		s.queue = queue
		s.stored.Go(func() { s.store(queue) })
	}
	s.queue <- s.pending
	s.pending = nil
}

// Flush ends the writing.
func (s *Spool) Flush() error {
	if len(s.pending) > 0 {
		s.send()
	}
	if s.queue != nil {
		close(s.queue)
		s.queue = nil
	}
	if s.stored.Wait(); s.inMemory.Load() > maxInMemory {
		return fmt.Errorf("%w: %w", ErrNoRoom, s.DiskErr)
	}
	return nil
}

func (s *Spool) store(queue <-chan []byte) {
	var packed []byte
	for data := range queue {
		packed, _ = minlz.Encode(packed[:cap(packed)], data, minlz.LevelSuperFast) // which fails only past 8 MiB
		blockPool.Put((*[BlockSize]byte)(data[:BlockSize]))
		b := Block{Offset: s.End, Length: len(packed), Sum: crc32.ChecksumIEEE(packed)}
		if s.DiskErr == nil {
			_, s.DiskErr = s.File.Write(packed)
			s.End += int64(b.Length)
		}
		if s.DiskErr != nil { // a full or read-only disk costs memory, not the job
			b.data = slices.Clone(packed)
			s.inMemory.Add(int64(b.Length))
		}
		s.Blocks = append(s.Blocks, b)
	}
}

// ReadAt reads content. It fails with ErrDamaged if a block cannot be read back as it was written.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	for n := 0; n < len(p); {
		more, err := s.readBlock(p[n:], offset+int64(n))
		if err != nil {
			return n, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		n += more
	}
	return len(p), nil
}

func (s *Spool) readBlock(p []byte, offset int64) (int, error) {
	index := offset / BlockSize
	slot := &s.recent[index%int64(len(s.recent))]
	slot.Lock()
	defer slot.Unlock()
	if slot.data == nil || slot.index != index {
		if err := s.decode(slot, index); err != nil {
			slot.data = nil
			return 0, err
		}
	}
	return copy(p, slot.data[offset%BlockSize:]), nil
}

func (s *Spool) decode(slot *decodedBlock, index int64) (err error) {
	b := s.Blocks[index]
	packed := b.data
	if packed == nil {
		slot.packed = slices.Grow(slot.packed[:0], b.Length)[:b.Length]
		packed = slot.packed
		if _, err := s.File.ReadAt(packed, b.Offset); err != nil {
			return err
		}
	}
	slot.index = index
	slot.data, err = unpack(slot.data, packed, b.Sum, min(BlockSize, s.Size-index*BlockSize))
	return err
}

// unpack checks a compressed block, and decodes it into buf's memory.
func unpack(buf, packed []byte, sum uint32, size int64) ([]byte, error) {
	if crc32.ChecksumIEEE(packed) != sum {
		return nil, errors.New("wrong checksum")
	}
	if n, err := minlz.DecodedLen(packed); err != nil || int64(n) != size {
		return nil, errors.New("wrong size")
	}
	return minlz.Decode(buf[:cap(buf)], packed)
}

// Close closes the file.
func (s *Spool) Close() {
	if s.File != nil {
		s.File.Close()
	}
}

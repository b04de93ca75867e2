package layer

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

	"github.com/klauspost/compress/s2"
)

const blockSize = 64 << 10

var (
	errDamaged = errors.New("the stored scan is damaged")
	errNoRoom  = errors.New("no room on disk or in memory for the file")
)

// A spool holds the content that a scan keeps, end to end, in compressed blocks on
// disk. It is written once, must be flushed even after an error, and is then read by many.
type spool struct {
	file   *os.File // nil if none could be made
	blocks []block
	size   int64 // of the content

	// Blocks are compressed and stored on a goroutine of their own,
	// which until the flush owns blocks, end and diskErr.
	pending  []byte
	queue    chan []byte
	stored   sync.WaitGroup
	end      int64 // of the blocks in file
	diskErr  error // why later blocks are in memory
	inMemory atomic.Int64

	recent [8]decodedBlock
}

// blocksQueued lets a scan run ahead where a layer is all text.
const blocksQueued = 32

var blockPool = sync.Pool{New: func() any { return new([blockSize]byte) }}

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
	return s.size < maxKeptLayer && s.inMemory.Load() < maxKeptMemory
}

// add appends n bytes from r.
func (s *spool) add(r io.Reader, n int64) error {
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

func (s *spool) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		more := copy(s.room(), p[n:])
		n, err = n+more, s.grow(more)
	}
	return n, err
}

// room returns the free part of the pending block.
func (s *spool) room() []byte {
	if s.pending == nil {
		s.pending = blockPool.Get().(*[blockSize]byte)[:0]
	}
	return s.pending[len(s.pending):blockSize]
}

// grow takes n bytes that were put in the room.
func (s *spool) grow(n int) error {
	s.pending, s.size = s.pending[:len(s.pending)+n], s.size+int64(n)
	if len(s.pending) < blockSize {
		return nil
	}
	s.send()
	if s.inMemory.Load() > maxKeptMemory+maxReadFile {
		return s.flush()
	}
	return nil
}

func (s *spool) send() {
	if s.queue == nil {
		queue := make(chan []byte, blocksQueued)
		s.queue = queue
		s.stored.Go(func() { s.store(queue) })
	}
	s.queue <- s.pending
	s.pending = nil
}

// flush ends the writing.
func (s *spool) flush() error {
	if len(s.pending) > 0 {
		s.send()
	}
	if s.queue != nil {
		close(s.queue)
		s.queue = nil
	}
	if s.stored.Wait(); s.inMemory.Load() > maxKeptMemory+maxReadFile {
		return fmt.Errorf("%w: %w", errNoRoom, s.diskErr)
	}
	return nil
}

func (s *spool) store(queue <-chan []byte) {
	var packed []byte
	for data := range queue {
		packed = s2.Encode(packed[:cap(packed)], data)
		blockPool.Put((*[blockSize]byte)(data[:blockSize]))
		b := block{offset: s.end, length: len(packed), sum: crc32.ChecksumIEEE(packed)}
		if s.diskErr == nil {
			_, s.diskErr = s.file.Write(packed)
			s.end += int64(b.length)
		}
		if s.diskErr != nil { // a full or read-only disk costs memory, not the job
			b.data = slices.Clone(packed)
			s.inMemory.Add(int64(b.length))
		}
		s.blocks = append(s.blocks, b)
	}
}

// ReadAt reads content. It fails with errDamaged if a block cannot be read back as it was written.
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

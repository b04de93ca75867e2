package inflate

import (
	"errors"
	"hash/crc32"
	"io"
)

var (
	// ErrCorrupt reports input that is not a well-formed gzip stream. One that
	// is merely cut short gives [io.ErrUnexpectedEOF] instead.
	ErrCorrupt = errors.New("corrupt gzip stream")

	errClosed = errors.New("gzip reader is closed")
)

// A Reader decodes a gzip stream ahead of its caller, on another goroutine.
// It is not safe for concurrent use.
type Reader struct {
	queue *queue
	held  *chunk  // the one that the caller is looking at
	sum   trailer // of the current member, so far
	err   error
}

// NewReader starts to decode r. The caller must call Close.
func NewReader(r io.Reader) *Reader { return newReader(r, fastest()) }

func newReader(r io.Reader, k kernels) *Reader {
	q := newQueue()
	go decode(r, q, k)
	return &Reader{queue: q}
}

// Next returns the next decoded bytes, which are never empty and are valid
// until the next call of Next or Close. It returns io.EOF once the last
// member's checksum and size are verified and the source has ended. Until
// then, nothing that it returned is known to be right. Errors of the source
// come back wrapped, so only io.EOF itself, compared with ==, is a sound end.
func (r *Reader) Next() ([]byte, error) {
	for r.err == nil {
		if r.held != nil {
			r.queue.free <- r.held
		}
		r.held = <-r.queue.full
		if !r.verify(r.held) {
			r.err = corrupt("wrong checksum or size")
			break
		}
		r.err = r.held.err
		if data := r.held.buf[r.held.start:r.held.end:r.held.end]; len(data) > 0 {
			return data, nil
		}
	}
	return nil, r.err
}

// verify sums c and checks the members that end in it. This is done here to
// keep it off the decoding goroutine, which has more to do.
func (r *Reader) verify(c *chunk) bool {
	start := c.start
	for _, m := range c.members {
		r.add(c.buf[start:m.end])
		if r.sum != m.trailer {
			return false
		}
		r.sum, start = trailer{}, m.end
	}
	r.add(c.buf[start:c.end])
	return true
}

func (r *Reader) add(data []byte) {
	r.sum = trailer{crc32.Update(r.sum.crc, crc32.IEEETable, data), r.sum.size + uint32(len(data))}
}

// Close stops decoding and releases the buffers. It waits for a Read of the
// source that is under way, does not close the source, and always returns nil.
func (r *Reader) Close() error {
	if r.queue != nil {
		r.queue.close(r.held)
		*r = Reader{err: errClosed}
	}
	return nil
}

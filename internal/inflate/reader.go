// Package inflate reads gzip streams, faster than any Go library does.
package inflate

import (
	"errors"
	"hash/crc32"
	"io"
)

var (
	// ErrCorrupt reports input that is not a well-formed gzip stream.
	ErrCorrupt = errors.New("corrupt gzip stream")

	errClosed = errors.New("gzip reader is closed")
)

// A Reader decodes a gzip stream ahead of its caller, on another goroutine.
// It is not safe for concurrent use.
type Reader struct {
	out  *output
	held []byte // the buffer that the caller is looking at
	sum  trailer
	err  error
}

// NewReader starts to decode r. The caller must call Close.
func NewReader(r io.Reader) *Reader {
	out := newOutput()
	go func() {
		defer close(out.full)
		d := &decoder{in: newInput(r), out: out}
		out.err = d.members()
	}()
	return &Reader{out: out}
}

// Next returns the next decoded bytes, which are valid until the next call
// and never empty. It returns io.EOF once the last member's checksum and size
// are verified and the source has ended.
func (r *Reader) Next() ([]byte, error) {
	for r.err == nil {
		if r.held != nil {
			r.out.free <- r.held
			r.held = nil
		}
		c, ok := <-r.out.full
		if !ok {
			r.err = r.out.err
			break
		}
		r.held = c.buf
		r.sum.crc = crc32.Update(r.sum.crc, crc32.IEEETable, c.data)
		r.sum.size += uint32(len(c.data))
		if c.trailer != nil {
			if r.sum != *c.trailer {
				r.err = corrupt("wrong checksum")
				break
			}
			r.sum = trailer{}
		}
		if len(c.data) > 0 {
			return c.data, nil
		}
	}
	return nil, r.err
}

// Close stops decoding. It waits for a Read of the source that is under way.
func (r *Reader) Close() error {
	if !errors.Is(r.err, errClosed) {
		r.err = errClosed
		close(r.out.stop)
		for range r.out.full {
		}
	}
	return nil
}

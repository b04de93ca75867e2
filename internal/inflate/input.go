package inflate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	inputSize = 128 << 10
	lookahead = 1024
)

// input reads bits, lowest first. Zeros follow the end of the source.
type input struct {
	src io.Reader
	buf []byte
	end int // bytes of buf that came from src
	pos int // in bits
	err error
}

func newInput(src io.Reader) *input {
	return &input{src: src, buf: make([]byte, inputSize+lookahead)}
}

// fill makes lookahead bytes readable, or reports that bits past the end were taken.
func (in *input) fill() error {
	if in.err == nil && in.end-in.pos>>3 < lookahead {
		in.end = copy(in.buf, in.buf[in.pos>>3:in.end])
		in.pos &= 7
		for in.err == nil && in.end < lookahead {
			var n int
			n, in.err = in.src.Read(in.buf[in.end:inputSize])
			in.end += n
		}
		clear(in.buf[in.end:][:lookahead])
	}
	if in.pos > in.end*8 {
		return in.short()
	}
	return nil
}

func (in *input) short() error {
	if in.err == io.EOF { //nolint:errorlint // Only io.EOF itself is a clean end.
		return fmt.Errorf("gzip stream is cut short: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("read gzip stream: %w", in.err)
}

func (in *input) atEOF() bool {
	return in.pos == in.end*8 && errors.Is(in.err, io.EOF)
}

// peek returns at least 57 bits.
func (in *input) peek() uint64 {
	return binary.LittleEndian.Uint64(in.buf[in.pos>>3:]) >> (in.pos & 7)
}

func (in *input) take(n int) int {
	v := in.peek() & (1<<n - 1)
	in.pos += n
	return int(v)
}

// read fills p from the next byte boundary.
func (in *input) read(p []byte) error {
	in.pos = (in.pos + 7) &^ 7
	for len(p) > 0 {
		if err := in.fill(); err != nil {
			return err
		}
		n := copy(p, in.buf[in.pos>>3:in.end])
		if n == 0 {
			return in.short()
		}
		in.pos += 8 * n
		p = p[n:]
	}
	return nil
}

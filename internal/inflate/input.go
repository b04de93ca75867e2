package inflate

import (
	"encoding/binary"
	"fmt"
	"io"
)

const (
	bufferSize = 128 << 10
	inputSize  = bufferSize - lookahead

	// lookahead is more than a block header, or all the lanes of a round, can
	// consume. So neither has to watch for the end of the buffer.
	lookahead = (lanes-1)*maxSpan/8 + laneReach

	// maxEmptyReads is when a source that returns neither bytes nor an error
	// counts as broken, as in bufio.
	maxEmptyReads = 100
)

// An input reads bits, lowest first. Taking more than the source had yields
// junk, which the next call of fill or overrun reports.
type input struct {
	src   io.Reader
	queue *queue
	err   error // from src
	pos   int   // in bits
	end   int   // in bytes
	buf   [bufferSize + 8]byte
}

// fill reads until lookahead bytes are waiting or the source has ended.
func (in *input) fill() error {
	if in.err != nil || in.end-in.pos>>3 >= lookahead {
		return in.overrun()
	}
	in.end = copy(in.buf[:], in.buf[in.pos>>3:in.end])
	in.pos &= 7
	for empty := 0; in.err == nil && in.end < lookahead; {
		if in.queue.stopped() {
			return errClosed
		}
		var n int
		n, in.err = in.src.Read(in.buf[in.end:inputSize])
		in.end += n
		if n > 0 {
			empty = 0
		} else if empty++; empty == maxEmptyReads && in.err == nil {
			in.err = io.ErrNoProgress
		}
	}
	return nil
}

// overrun returns an error if junk has been taken.
func (in *input) overrun() error {
	if in.pos > in.end*8 {
		return in.short()
	}
	return nil
}

// short says why there is no more input.
func (in *input) short() error {
	if in.drained() {
		return fmt.Errorf("gzip stream is cut short: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("read gzip stream: %w", in.err)
}

// drained reports whether the source has ended without an error.
func (in *input) drained() bool {
	return in.err == io.EOF //nolint:errorlint // An error that wraps io.EOF is a failure.
}

func (in *input) atEOF() bool { return in.pos == in.end*8 && in.drained() }

// bitsAt returns the bits from pos on, at least 57 of them.
func (in *input) bitsAt(pos int) uint64 {
	return in.wordAt(uint(pos)>>3) >> (pos & 7)
}

// wordAt returns eight bytes. The remainder changes no offset, and spares the bounds check.
func (in *input) wordAt(offset uint) uint64 {
	return binary.LittleEndian.Uint64(in.buf[offset%bufferSize : offset%bufferSize+8])
}

func (in *input) take(n int) int {
	v := in.bitsAt(in.pos) & (1<<n - 1)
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

package inflate

import (
	"cmp"
	"encoding/binary"
	"io"
	"sync"
)

// A decoder is the state of the decoding goroutine. Its arrays are inline so
// that the assembly reaches them all from one register.
type decoder struct {
	queue   *queue
	out     *chunk
	kernels kernels
	pace    pace
	fixed   bool // table holds the fixed codes

	table   table
	builder builder
	lanes   [lanes]lane
	scratch scratch
	in      input
}

var decoderPool = sync.Pool{New: func() any {
	d := new(decoder)
	d.table.init()
	return d
}}

// decode sends the content of src to q. The last chunk carries an error.
func decode(src io.Reader, q *queue, k kernels) {
	defer close(q.full)
	d := decoderPool.Get().(*decoder)
	defer decoderPool.Put(d)

	d.queue, d.out, d.kernels, d.pace = q, q.take(), k, pace{}
	d.in.src, d.in.queue, d.in.err, d.in.pos, d.in.end = src, q, nil, 0, 0
	err := d.members()
	d.out.err = err
	q.full <- d.out
	d.queue, d.out, d.in.src, d.in.queue = nil, nil, nil, nil
}

// Block types (RFC 1951, 3.2.3).
const (
	storedBlock = iota
	fixedBlock
	dynamicBlock
)

// blocks decodes one member's DEFLATE stream.
func (d *decoder) blocks() error {
	for final := false; !final; {
		if err := d.in.fill(); err != nil {
			return err
		}
		final = d.in.take(1) == 1
		if err := d.block(d.in.take(2)); err != nil {
			// Whatever seems wrong in junk, the cause is the missing input.
			return cmp.Or(d.in.overrun(), err)
		}
	}
	return nil
}

func (d *decoder) block(kind int) error {
	switch kind {
	case storedBlock:
		return d.stored()
	case fixedBlock:
		d.useFixedCodes()
	case dynamicBlock:
		if !d.readCodes() {
			return corrupt("bad Huffman codes in a block header")
		}
	default:
		return corrupt("unknown block type")
	}
	return d.compressed()
}

func (d *decoder) stored() error {
	var b [4]byte
	if err := d.in.read(b[:]); err != nil {
		return err
	}
	n := binary.LittleEndian.Uint16(b[:])
	if n != ^binary.LittleEndian.Uint16(b[2:]) {
		return corrupt("wrong length of a stored block")
	}
	if err := d.in.read(d.out.buf[d.out.end:][:n]); err != nil {
		return err
	}
	d.out.end += int(n)
	return d.makeRoom()
}

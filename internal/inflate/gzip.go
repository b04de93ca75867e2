package inflate

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
)

// Header flags (RFC 1952, 2.3.1).
const (
	flagHeaderCRC = 1 << (iota + 1)
	flagExtra
	flagName
	flagComment
)

// maxHeaderString is compress/gzip's limit on a name or comment with its NUL.
const maxHeaderString = 512

// A trailer ends a member: the CRC-32 and the size, modulo 2³², of its content.
type trailer struct{ crc, size uint32 }

func corrupt(cause string) error { return fmt.Errorf("%w: %s", ErrCorrupt, cause) }

// members decodes the whole stream, and returns io.EOF if it is sound.
func (d *decoder) members() error {
	for {
		if err := d.member(); err != nil {
			return err
		}
		if err := d.in.fill(); err != nil {
			return err
		}
		if d.in.atEOF() {
			return io.EOF
		}
	}
}

func (d *decoder) member() error {
	if err := skipHeader(&d.in); err != nil {
		return err
	}
	if err := d.blocks(); err != nil {
		return err
	}
	var b [8]byte
	if err := d.in.read(b[:]); err != nil {
		return err
	}
	t := trailer{binary.LittleEndian.Uint32(b[:]), binary.LittleEndian.Uint32(b[4:])}
	d.out.members = append(d.out.members, memberEnd{d.out.end, t})
	d.out.floor = d.out.end
	return d.makeRoom()
}

// A header reads the fields of a member's header and sums them. After an
// error, every field reads as zeros.
type header struct {
	in  *input
	crc uint32
	err error
}

func skipHeader(in *input) error {
	h := header{in: in}
	fixed := h.bytes(10)
	if string(fixed[:3]) != "\x1f\x8b\x08" {
		h.fail("no gzip header")
	}
	flags := fixed[3]
	if flags&flagExtra != 0 {
		h.bytes(int(h.uint16()))
	}
	if flags&flagName != 0 {
		h.skipString()
	}
	if flags&flagComment != 0 {
		h.skipString()
	}
	if want := uint16(h.crc); flags&flagHeaderCRC != 0 && h.uint16() != want {
		h.fail("wrong header checksum")
	}
	return h.err
}

func (h *header) bytes(n int) []byte {
	b := make([]byte, n)
	if h.err == nil {
		h.err = h.in.read(b)
		h.crc = crc32.Update(h.crc, crc32.IEEETable, b)
	}
	return b
}

func (h *header) uint16() uint16 { return binary.LittleEndian.Uint16(h.bytes(2)) }

func (h *header) skipString() {
	for range maxHeaderString {
		if h.bytes(1)[0] == 0 {
			return
		}
	}
	h.fail("name or comment is too long")
}

func (h *header) fail(cause string) {
	if h.err == nil {
		h.err = corrupt(cause)
	}
}

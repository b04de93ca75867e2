package inflate

import (
	"encoding/binary"
	"math/bits"
)

type decoder struct {
	in        *input
	out       *output
	lit, dist code
}

// A code maps the next bits to symbol<<4 | length; 0 marks an unused code.
type code struct {
	table [1 << 15]uint16
	mask  uint64
}

func (c *code) init(lengths []uint8) bool {
	var count, next [16]int
	longest := 0
	for _, n := range lengths {
		count[n]++
		longest = max(longest, int(n))
	}
	used := 0
	for n := 1; n <= longest; n++ {
		next[n] = used * 2
		used = used*2 + count[n]
	}
	if used != 1<<longest && longest > 0 && (longest != 1 || used != 1) {
		return false
	}
	c.mask = 1<<longest - 1
	clear(c.table[:2])
	for sym, n := range lengths {
		if n > 0 {
			for i := int(bits.Reverse16(uint16(next[n])) >> (16 - n)); i < 1<<longest; i += 1 << n {
				c.table[i] = uint16(sym<<4) | uint16(n)
			}
			next[n]++
		}
	}
	return true
}

// decode returns the next symbol, or one too large for any alphabet.
func (c *code) decode(in *input) int {
	e := c.table[in.peek()&c.mask]
	if e == 0 {
		return 999
	}
	in.pos += int(e & 15)
	return int(e >> 4)
}

func (d *decoder) blocks() error {
	for {
		err := d.in.fill()
		if err != nil {
			return err
		}
		final := d.in.take(1) == 1
		switch d.in.take(2) {
		case 0:
			err = d.stored()
		case 1:
			d.fixedCodes()
			err = d.symbols()
		case 2:
			if err = d.dynamicCodes(); err == nil {
				err = d.symbols()
			}
		default:
			err = corrupt("unknown block type")
		}
		if err != nil && d.in.pos > 8*d.in.end {
			return d.in.short()
		}
		if err != nil || final {
			return err
		}
	}
}

func (d *decoder) stored() error {
	var b [4]byte
	if err := d.in.read(b[:]); err != nil {
		return err
	}
	n := int(binary.LittleEndian.Uint16(b[:]))
	if uint16(n) != ^binary.LittleEndian.Uint16(b[2:]) {
		return corrupt("wrong length of a stored block")
	}
	if d.out.pos+n > len(d.out.buf) {
		if err := d.out.flush(nil); err != nil {
			return err
		}
	}
	d.out.pos += n
	return d.in.read(d.out.buf[d.out.pos-n : d.out.pos])
}

func (d *decoder) fixedCodes() {
	var lengths [320]uint8
	i := 0
	for _, run := range [][2]int{{144, 8}, {256, 9}, {280, 7}, {288, 8}, {320, 5}} {
		for ; i < run[0]; i++ {
			lengths[i] = uint8(run[1])
		}
	}
	d.lit.init(lengths[:288])
	d.dist.init(lengths[288:])
}

func (d *decoder) dynamicCodes() error {
	in := d.in
	nlit, ndist, npre := in.take(5)+257, in.take(5)+1, in.take(4)+4
	var pre [19]uint8
	for _, sym := range []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}[:npre] {
		pre[sym] = uint8(in.take(3))
	}
	if nlit > 286 || ndist > 30 || !d.lit.init(pre[:]) {
		return corrupt("bad block header")
	}
	lengths := make([]uint8, 0, 512)
	for len(lengths) < nlit+ndist {
		v, n := uint8(0), 1
		switch sym := d.lit.decode(in); {
		case sym < 16:
			v = uint8(sym)
		case sym == 16 && len(lengths) > 0:
			v, n = lengths[len(lengths)-1], 3+in.take(2)
		case sym == 17:
			n = 3 + in.take(3)
		case sym == 18:
			n = 11 + in.take(7)
		default:
			return corrupt("bad code lengths")
		}
		for range n {
			lengths = append(lengths, v)
		}
	}
	if len(lengths) > nlit+ndist || !d.lit.init(lengths[:nlit]) || !d.dist.init(lengths[nlit:]) {
		return corrupt("bad code lengths")
	}
	return nil
}

func (d *decoder) symbols() error {
	in, out := d.in, d.out
	for {
		if in.pos>>3 > in.end-16 {
			if err := in.fill(); err != nil {
				return err
			}
		}
		if out.pos+maxMatch > len(out.buf) {
			if err := out.flush(nil); err != nil {
				return err
			}
		}
		sym := d.lit.decode(in)
		length := sym - 254
		switch {
		case sym < 256:
			out.buf[out.pos] = byte(sym)
			out.pos++
			continue
		case sym == 256:
			return nil
		case sym > 285:
			return corrupt("bad length code")
		case sym == 285:
			length = maxMatch
		case sym > 264:
			extra := (sym - 261) / 4
			length = (4+(sym-261)%4)<<extra + 3 + in.take(extra)
		}
		sym = d.dist.decode(in)
		dist := sym + 1
		if sym > 29 {
			return corrupt("bad distance code")
		} else if sym > 3 {
			extra := sym/2 - 1
			dist = (2+sym%2)<<extra + 1 + in.take(extra)
		}
		from := out.pos - dist
		if from < out.floor {
			return corrupt("match reaches before the start")
		}
		for end := out.pos + length; out.pos < end; {
			out.pos += copy(out.buf[out.pos:end], out.buf[from:out.pos])
		}
	}
}

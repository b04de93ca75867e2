package inflate

import "bytes"

// The code in which a block header gives its code lengths (RFC 1951, 3.2.7).
const (
	repeatLast = 16 + iota
	fewZeros
	manyZeros
	headerSymbolCount

	// headerState borrows the root's room, until the root is built.
	headerState entry = rootOffset/stateAlign<<24 | 7<<8
)

var (
	headerOrder   = [headerSymbolCount]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	headerSymbols = func() (symbols [headerSymbolCount]entry) {
		for sym := range symbols {
			symbols[sym] = headerState | entry(sym)<<16
		}
		return symbols
	}()
)

// useFixedCodes builds the table of RFC 1951, 3.2.6.
func (d *decoder) useFixedCodes() {
	if d.fixed {
		return
	}
	var lengths []uint8
	for _, run := range [][2]uint8{{144, 8}, {112, 9}, {24, 7}, {8, 8}, {32, 5}} {
		lengths = append(lengths, bytes.Repeat(run[1:], int(run[0]))...)
	}
	d.fixed = d.build(lengths[:len(rootSymbols)], lengths[len(rootSymbols):])
}

// readCodes builds the table from a block header, and reports whether it could.
func (d *decoder) readCodes() bool {
	d.fixed = false
	literals, distances := 257+d.in.take(5), 1+d.in.take(5)
	var headerLengths [headerSymbolCount]uint8
	for _, sym := range headerOrder[:4+d.in.take(4)] {
		headerLengths[sym] = uint8(d.in.take(3))
	}
	if literals > maxLiterals || distances > maxDistances || !d.builder.load(headerLengths[:]) {
		return false
	}
	d.builder.fill(&d.table, headerState, 0, headerSymbols[:])

	var room [maxLiterals + maxDistances]uint8
	lengths := room[:literals+distances]
	return d.readLengths(lengths) && d.build(lengths[:literals], lengths[literals:])
}

// readLengths decodes code lengths into a slice of zeros.
func (d *decoder) readLengths(lengths []uint8) bool {
	i, pos := 0, d.in.pos
	var bits uint64
	for left := 0; i < len(lengths); {
		if left < 14 {
			bits, left = d.in.bitsAt(pos), 57
		}
		e := d.table[rootOffset+bits&127]
		bits >>= e & 63
		n := e.bits()
		switch sym := e.value(); {
		case e.stopped() || sym == repeatLast && i == 0:
			d.in.pos = pos + n
			return false
		case sym < repeatLast:
			lengths[i] = sym
			i++
		case sym == repeatLast:
			end := i + 3 + int(bits&3)
			for j := i; j < min(end, len(lengths)); j++ {
				lengths[j] = lengths[i-1]
			}
			i, bits, n = end, bits>>2, n+2
		case sym == fewZeros:
			i, bits, n = i+3+int(bits&7), bits>>3, n+3
		default:
			i, bits, n = i+11+int(bits&127), bits>>7, n+7
		}
		pos, left = pos+n, left-n
	}
	d.in.pos = pos
	return i == len(lengths)
}

func (d *decoder) build(literals, distances []uint8) bool {
	b := &d.builder
	if !b.load(literals) {
		return false
	}
	b.fill(&d.table, rootState, rootSubOffset, rootSymbols[:])
	b.foldLengths(&d.table, literals)
	if !b.load(distances) {
		return false
	}
	b.fill(&d.table, distanceState, distanceSubOffset, distanceSymbols[:])
	return true
}

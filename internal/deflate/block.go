package deflate

import (
	"encoding/binary"
	"math/bits"
)

// The alphabets of RFC 1951, 3.2.5 and 3.2.7.
const (
	endOfBlock      = 256
	literalSymbols  = 286
	distanceSymbols = 30
	widthSymbols    = 19
	manyZeros       = 18 // the width symbol for 11 to 138 unused symbols
)

// A bitWriter packs fields, lowest bit first.
type bitWriter struct {
	out     []byte
	pending uint64
	n       uint8 // bits in pending
}

func (w *bitWriter) put(f field) {
	w.pending |= uint64(f.value) << (w.n & 63)
	if w.n += f.width; w.n >= 32 {
		w.out = binary.LittleEndian.AppendUint32(w.out, uint32(w.pending))
		w.pending >>= 32
		w.n -= 32
	}
}

// finish pads to a whole byte and returns all that was written.
func (w *bitWriter) finish() []byte {
	return binary.LittleEndian.AppendUint32(w.out, uint32(w.pending))[:len(w.out)+int(w.n+7)/8]
}

// block writes tokens as a block with dynamic Huffman codes.
func (w *bitWriter) block(tokens []token, final bool) {
	literalCounts, distanceCounts := [literalSymbols]int{endOfBlock: 1}, [distanceSymbols]int{}
	for _, t := range tokens {
		if t.distance == 0 {
			literalCounts[t.value]++
			continue
		}
		literalCounts[lengthSymbol(t.value).id]++
		distanceCounts[distanceSymbol(t.distance).id]++
	}
	literals, distances := huffman(literalCounts[:], 15), huffman(distanceCounts[:], 15)

	kind := field{0b100, 3}
	if final {
		kind.value |= 1
	}
	w.put(kind)
	w.describe(append(literals, distances...))
	for _, t := range tokens {
		if t.distance == 0 {
			w.put(literals[t.value])
			continue
		}
		w.symbol(literals, lengthSymbol(t.value))
		w.symbol(distances, distanceSymbol(t.distance))
	}
	w.put(literals[endOfBlock])
}

// describe writes the widths of both codes, themselves Huffman coded.
func (w *bitWriter) describe(codes []field) {
	var symbols []symbol
	var counts [widthSymbols]int
	for len(codes) > 0 {
		zeros := 0
		for zeros < min(len(codes), 138) && codes[zeros].width == 0 {
			zeros++
		}
		s, n := symbol{id: uint16(codes[0].width)}, 1
		if zeros >= 11 {
			s, n = symbol{manyZeros, field{uint16(zeros - 11), 7}}, zeros
		}
		symbols, codes = append(symbols, s), codes[n:]
		counts[s.id]++
	}
	widths := huffman(counts[:], 7)

	w.put(field{literalSymbols - 257, 5})
	w.put(field{distanceSymbols - 1, 5})
	w.put(field{widthSymbols - 4, 4})
	for _, id := range [widthSymbols]int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15} {
		w.put(field{uint16(widths[id].width), 3})
	}
	for _, s := range symbols {
		w.symbol(widths, s)
	}
}

// A symbol stands for a range of values; its extra bits pick one.
type symbol struct {
	id    uint16
	extra field
}

func (w *bitWriter) symbol(codes []field, s symbol) {
	w.put(codes[s.id])
	w.put(s.extra)
}

func lengthSymbol(length uint16) symbol {
	if length == maxMatch {
		return symbol{id: literalSymbols - 1}
	}
	return ranged(endOfBlock+1, length-3, 2)
}

func distanceSymbol(distance uint16) symbol { return ranged(0, distance-1, 1) }

// ranged codes v in an alphabet that begins at first and gives each power of
// two 1<<precision symbols.
func ranged(first, v uint16, precision int) symbol {
	extra := max(bits.Len16(v)-1-precision, 0)
	return symbol{first + uint16(extra<<precision) + v>>extra, field{v & (1<<extra - 1), uint8(extra)}}
}

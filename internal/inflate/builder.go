package inflate

import (
	"math/bits"
	"slices"
)

const maxCodeLength = 15

// A builder turns the code lengths of one alphabet into entries.
type builder struct {
	count   [maxCodeLength + 1]uint16
	symbols [maxCodeLength + 1][len(rootSymbols)]uint16 // by length, in order
	codes   [len(rootSymbols)]uint16                    // by symbol, for those that need no subtable
}

// load sorts the symbols into the order of their codes (RFC 1951, 3.2.2) and
// reports whether the lengths are allowed. Like zlib and compress/flate, it
// accepts a complete code, no code at all, and a lone code of one bit.
func (b *builder) load(lengths []uint8) bool {
	b.count = [maxCodeLength + 1]uint16{}
	for sym, n := range lengths {
		n &= maxCodeLength
		i := b.count[n]
		b.symbols[n][i] = uint16(sym)
		b.count[n] = i + 1
	}
	space := 0
	for n := 1; n <= maxCodeLength; n++ {
		space += int(b.count[n]) << (maxCodeLength - n)
	}
	used := len(lengths) - int(b.count[0])
	return space == 1<<maxCodeLength || used == 0 || used == 1 && b.count[1] == 1
}

// fill writes the state for the loaded code, and its subtables from sub on.
func (b *builder) fill(t *table, state entry, sub int, meanings []entry) {
	entries := t[state.offset():]
	entries[0] = invalidCode
	var code uint16 // aligned to the left
	for n := uint(1); n <= state.width(); n++ {
		// The entries of shorter codes repeat, whatever the next bit is.
		copy(entries[1<<(n-1):], entries[:1<<(n-1)])
		step := uint16(1) << (16 - n)
		for _, sym := range b.symbols[n][:b.count[n]] {
			i := bits.Reverse16(code)
			entries[i], b.codes[sym] = meanings[sym]+entry(n), i
			code += step
		}
	}
	b.fillSubtables(t, state, sub, meanings)
}

// fillSubtables places the codes longer than the state's width. It goes
// backwards, so that the first code that it meets with each
// prefix is the longest and sets the size of the subtable.
func (b *builder) fillSubtables(t *table, state entry, sub int, meanings []entry) {
	width := state.width()
	var code uint16 // the end of the code space, modulo 2¹⁶
	prefix := -1
	var entries []entry
	for n := uint(maxCodeLength); n > width; n-- {
		for _, sym := range slices.Backward(b.symbols[n][:b.count[n]]) {
			code -= 1 << (16 - n)
			reversed := int(bits.Reverse16(code))
			if p := reversed & (1<<width - 1); p != prefix {
				prefix, entries = p, t[sub:][:1<<(n-width)]
				t[state.offset()+p] = stateAt(sub, n-width) + entry(width)
				sub += max(len(entries), stateAlign)
			}
			for i := reversed >> width; i < len(entries); i += 1 << (n - width) {
				entries[i] = meanings[sym] + entry(n-width)
			}
		}
	}
}

// foldLengths spares a match the detour for its length's extra bits, wherever
// they fit in the root state together with the code.
func (b *builder) foldLengths(t *table, lengths []uint8) {
	root := t[rootOffset:][:1<<rootWidth]
	for sym := firstExtra; sym < min(lastExtra+1, len(lengths)); sym++ {
		n, detour := uint(lengths[sym]), rootSymbols[sym]
		if n == 0 || n+detour.width() > rootWidth {
			continue
		}
		extras := t[detour.offset():][:1<<detour.width()]
		for i, next := int(b.codes[sym]), 0; i < len(root); i, next = i+1<<n, next+1 {
			root[i] = extras[next&(len(extras)-1)] + entry(n)
		}
	}
}

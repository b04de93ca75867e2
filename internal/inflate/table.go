package inflate

// An entry is one step of the state machine that decodes a block:
//
//	byte 0  the bits that the step consumes
//	byte 1  the next state's width: how many bits index its entries
//	byte 2  a literal, a match's length less 3, or a distance symbol
//	byte 3  where the next state's entries begin, in units of stateAlign
//
// Bytes 0 and 1 are laid out as the control word of x86's BEXTR. An entry with
// only bytes 1 and 3 set names a state.
//
// From the root state, a literal leads back to the root, and a length to the
// distance state, from which a distance leads to the root. A code longer than
// its state's width, or a length whose extra bits do not fit, takes a detour
// through one more state.
type entry uint32

func (e entry) bits() int    { return int(e & 0xff) }
func (e entry) width() uint  { return uint(e>>8) & 15 }
func (e entry) value() byte  { return byte(e >> 16) }
func (e entry) offset() int  { return int(e>>24) * stateAlign }
func (e entry) state() entry { return e & 0xff00ff00 }

// stopped reports whether e leads to a state that is never left.
func (e entry) stopped() bool { return e.width() == 0 }

func stateAt(offset int, width uint) entry { return entry(offset/stateAlign)<<24 | entry(width)<<8 }

// The layout of a table. Subtables take the most room when each holds two codes
// and is padded to stateAlign, except that 30 distances can also make one of 128
// entries and one of 32. The root comes last, so that an entry leads to it if
// and only if it is at least rootState.
const (
	stateAlign    = 8
	rootWidth     = 11
	distanceWidth = 8

	endOffset         = 0
	invalidOffset     = endOffset + stateAlign
	extraOffset       = invalidOffset + stateAlign
	distanceSubOffset = extraOffset + 4*(8+8+8+16+32)
	rootSubOffset     = distanceSubOffset + maxDistances/2*stateAlign + 128 + 32
	distanceOffset    = rootOffset - 1<<distanceWidth
	rootOffset        = 255 * stateAlign
	tableSize         = 2 << rootWidth

	endState      entry = endOffset / stateAlign << 24
	invalidState  entry = invalidOffset / stateAlign << 24
	distanceState entry = distanceOffset/stateAlign<<24 | distanceWidth<<8
	rootState     entry = rootOffset/stateAlign<<24 | rootWidth<<8

	// invalidCode consumes a bit, so that junk past the end of the input is
	// never mistaken for corruption before it.
	invalidCode = invalidState + 1
)

// This fails to compile if the root's subtables may not fit.
const _ uint = distanceOffset - rootSubOffset - maxLiterals/2*stateAlign

// A table holds the entries of every state.
type table [tableSize]entry

// The alphabets (RFC 1951, 3.2.5).
const (
	endOfBlock   = 256
	maxLiterals  = 286 // with the end of block and the lengths
	maxDistances = 30

	// These length symbols, and no others, have extra bits.
	firstExtra, lastExtra = 265, 284
)

// What each symbol does, before the length of its code is added. The fixed
// codes have two symbols more in each alphabet, which must not occur.
var (
	rootSymbols                    = makeRootSymbols()
	distanceSymbols, distanceBases = makeDistanceSymbols()
)

func makeRootSymbols() (symbols [maxLiterals + 2]entry) {
	offset := extraOffset
	for sym := range symbols {
		switch {
		case sym < endOfBlock:
			symbols[sym] = rootState | entry(sym)<<16
		case sym == endOfBlock:
			symbols[sym] = endState
		case sym < firstExtra:
			symbols[sym] = distanceState | entry(sym-endOfBlock-1)<<16
		case sym <= lastExtra:
			extra := uint(sym-firstExtra)/4 + 1
			symbols[sym] = stateAt(offset, extra)
			offset += max(1<<extra, stateAlign)
		case sym < maxLiterals:
			symbols[sym] = distanceState | (maxMatch-3)<<16
		default:
			symbols[sym] = invalidState
		}
	}
	return symbols
}

func makeDistanceSymbols() (symbols [maxDistances + 2]entry, bases [maxDistances + 2]uint32) {
	base := uint32(1)
	for sym := range maxDistances {
		extra := max(sym/2-1, 0)
		symbols[sym], bases[sym] = rootState|entry(sym)<<16|entry(extra), base
		base += 1 << extra
	}
	symbols[maxDistances], symbols[maxDistances+1] = invalidState, invalidState
	return symbols, bases
}

// init fills the states that are the same in every block.
func (t *table) init() {
	t[endOffset], t[invalidOffset] = endState, invalidState
	length := entry(firstExtra - endOfBlock - 1)
	for _, s := range rootSymbols[firstExtra : lastExtra+1] {
		for i := range 1 << s.width() {
			t[s.offset()+i] = distanceState | length<<16 | entry(s.width())
			length++
		}
	}
}

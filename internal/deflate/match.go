package deflate

import (
	"encoding/binary"
	"math/bits"
)

const (
	// minMatch is twice what the format allows: in the hex digests that fill
	// package metadata, a shorter match costs more than its literals.
	minMatch    = 6
	maxMatch    = 258
	maxDistance = 1 << 15
	hashBits    = 15
	maxTries    = 4
)

// A token is a match of length value, or the literal value if distance is 0.
type token struct{ value, distance uint16 }

// A matcher finds repeats greedily. Its tables hold positions modulo 2¹⁶; a
// stale one is harmless, since the bytes at each candidate are compared.
type matcher struct {
	data   []byte
	pos    int
	newest [1 << hashBits]uint16 // by hash of the next minMatch bytes
	older  [1 << 16]uint16       // by position: the one before it with its hash
}

// appendTokens advances until there are limit tokens or the data ends.
func (m *matcher) appendTokens(tokens []token, limit int) []token {
	for m.pos < len(m.data) && len(tokens) < limit {
		length, distance := m.longest(m.record(m.pos))
		if length < minMatch {
			tokens = append(tokens, token{value: uint16(m.data[m.pos])})
			m.pos++
			continue
		}
		tokens = append(tokens, token{uint16(length), uint16(distance)})
		for i := 1; i < length; i++ {
			m.record(m.pos + i)
		}
		m.pos += length
	}
	return tokens
}

// record enters pos in the tables and returns the position that it displaces.
// The last few positions are left out, and get themselves back.
func (m *matcher) record(pos int) uint16 {
	if pos+8 > len(m.data) {
		return uint16(pos)
	}
	hash := binary.LittleEndian.Uint64(m.data[pos:]) << (64 - 8*minMatch) * 0x9e3779b97f4a7c15 >> (64 - hashBits)
	old := m.newest[hash]
	m.newest[hash], m.older[uint16(pos)] = uint16(pos), old
	return old
}

// longest returns the best match in the chain from candidate, the nearest if
// several are as long.
func (m *matcher) longest(candidate uint16) (length, distance int) {
	ahead := m.data[m.pos:min(m.pos+maxMatch, len(m.data))]
	for tries, last := 0, 0; tries < maxTries; tries++ {
		d := int(uint16(m.pos) - candidate)
		if d <= last || d > maxDistance {
			break
		}
		if n := commonPrefix(ahead, m.data[m.pos-d:]); n > length {
			length, distance = n, d
		}
		candidate, last = m.older[candidate], d
	}
	return length, distance
}

// commonPrefix counts the leading bytes of a that b, which is longer, shares.
func commonPrefix(a, b []byte) int {
	n := 0
	for ; n+8 <= len(a); n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}

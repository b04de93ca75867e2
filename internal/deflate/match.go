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
	data, pos := m.data, m.pos
	recorded := len(data) - 7 // the last few positions are left out of the tables, and start no match
	for pos < len(data) && len(tokens) < limit {
		length, distance := 1, 0
		if pos < recorded {
			if candidate := m.record(data, pos); uint16(pos)-candidate-1 < maxDistance {
				length, distance = m.longest(pos, candidate)
			}
		}
		if distance == 0 {
			tokens = append(tokens, token{value: uint16(data[pos])})
			pos++
			continue
		}
		tokens = append(tokens, token{uint16(length), uint16(distance)})
		for i, end := pos+1, min(pos+length, recorded); i < end; i++ {
			m.record(data, i)
		}
		pos += length
	}
	m.pos = pos
	return tokens
}

// record enters pos in the tables and returns the position that it displaces.
func (m *matcher) record(data []byte, pos int) uint16 {
	hash := binary.LittleEndian.Uint64(data[pos:pos+8]) << (64 - 8*minMatch) * 0x9e3779b97f4a7c15 >> (64 - hashBits)
	old := m.newest[hash]
	m.newest[hash], m.older[uint16(pos)] = uint16(pos), old
	return old
}

// longest returns the best match in the chain from candidate, the nearest if
// several are as long. The distance is 0 if none has minMatch bytes.
func (m *matcher) longest(pos int, candidate uint16) (length, distance int) {
	ahead := m.data[pos:min(pos+maxMatch, len(m.data))]
	length = minMatch - 1
	for tries, last := 0, 0; tries < maxTries && length < len(ahead); tries++ {
		d := int(uint16(pos) - candidate)
		if d <= last || d > maxDistance {
			break
		}
		// A longer match has to agree in the four bytes that end just past the best one so far.
		if earlier := m.data[pos-d:]; [4]byte(earlier[length-3:]) == [4]byte(ahead[length-3:]) {
			if n := commonPrefix(ahead, earlier); n > length {
				length, distance = n, d
			}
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

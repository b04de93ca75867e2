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
	// linkAhead does not show in the output while it is at most 2¹⁶ - maxDistance.
	linkAhead = 1 << 12
)

// A token is a match of length value, or the literal value if distance is 0.
type token struct{ value, distance uint16 }

// A matcher finds repeats greedily. Its tables hold positions modulo 2¹⁶; a
// stale one is harmless, since the bytes at each candidate are compared.
type matcher struct {
	data   []byte
	pos    int
	linked int                   // the positions before it are in the tables
	newest [1 << hashBits]uint16 // by hash of the next minMatch bytes
	older  [1 << 16]uint16       // by position: the one before it with its hash

	// In a digest nearly every candidate is false, and costs a mispredicted branch to find so.
	tags     [1 << hashBits]uint32 // by hash: one more byte of the hash of each of the maxTries newest
	mayMatch [linkAhead]bool       // by position: a candidate has its tag
}

// appendTokens advances until there are limit tokens or the data ends.
func (m *matcher) appendTokens(tokens []token, limit int) []token {
	data, pos := m.data, m.pos
	linkable := len(data) - 7 // the last few positions are left out of the tables, and start no match
	for pos < len(data) && len(tokens) < limit {
		if pos >= m.linked {
			m.link(min(pos+linkAhead, linkable))
		}
		t := token{value: uint16(data[pos])}
		if m.mayMatch[uint(pos)%linkAhead] && pos < linkable {
			if length, distance := m.longest(pos); distance > 0 {
				t = token{uint16(length), uint16(distance)}
				pos += length - 1
			}
		}
		tokens = append(tokens, t)
		pos++
	}
	m.pos = pos
	return tokens
}

// link enters the positions up to end in the tables.
func (m *matcher) link(end int) {
	const ones = 0x01010101
	data := m.data
	for pos := m.linked; pos < end; pos++ {
		sum := binary.LittleEndian.Uint64(data[pos:pos+8]) << (64 - 8*minMatch) * 0x9e3779b97f4a7c15
		hash, tag := sum>>(64-hashBits), uint32(uint8(sum>>40))
		m.newest[hash], m.older[uint16(pos)] = uint16(pos), m.newest[hash]
		tags := m.tags[hash]
		other := tags ^ tag*ones
		m.tags[hash], m.mayMatch[uint(pos)%linkAhead] = tags<<8|tag, (other-ones)&^other&(ones<<7) != 0 // which finds a zero byte
	}
	m.linked = end
}

// longest returns the best match among the candidates for pos, the nearest if
// several are as long. The distance is 0 if none has minMatch bytes.
func (m *matcher) longest(pos int) (length, distance int) {
	ahead, candidate := m.data[pos:min(pos+maxMatch, len(m.data))], m.older[uint16(pos)]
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

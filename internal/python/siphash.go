package python

import (
	"encoding/binary"
	"math/bits"
)

// sipHash is SipHash-c-d with the key (k0, 0), by which a .pyc names its source.
// Go's libraries have only SipHash-2-4.
func sipHash(c, d int, k0 uint64, data []byte) uint64 {
	v0, v1, v2, v3 := k0^0x736f6d6570736575, uint64(0x646f72616e646f6d), k0^0x6c7967656e657261, uint64(0x7465646279746573)
	rounds := func(n int) {
		for range n {
			v0, v2 = v0+v1, v2+v3
			v1, v3 = bits.RotateLeft64(v1, 13)^v0, bits.RotateLeft64(v3, 16)^v2
			v0 = bits.RotateLeft64(v0, 32)
			v2, v0 = v2+v1, v0+v3
			v1, v3 = bits.RotateLeft64(v1, 17)^v2, bits.RotateLeft64(v3, 21)^v0
			v2 = bits.RotateLeft64(v2, 32)
		}
	}
	absorb := func(word uint64) {
		v3 ^= word
		rounds(c)
		v0 ^= word
	}
	last := [8]byte{7: byte(len(data))}
	for ; len(data) >= 8; data = data[8:] {
		absorb(binary.LittleEndian.Uint64(data))
	}
	copy(last[:], data)
	absorb(binary.LittleEndian.Uint64(last[:]))
	v2 ^= 0xff
	rounds(d)
	return v0 ^ v1 ^ v2 ^ v3
}

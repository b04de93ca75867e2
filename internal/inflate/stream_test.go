package inflate

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
)

const plainHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

// sample returns n bytes in stretches like those of a layer: text, skewed
// binary, noise, zeros and short periods.
func sample(seed uint64, n int) []byte {
	rng := rand.New(rand.NewPCG(seed, 0))
	var b []byte
	for len(b) < n {
		kind, period := rng.IntN(5), 1+rng.IntN(70)
		for end := len(b) + rng.IntN(min(n, 60000)+1); len(b) <= end; {
			switch {
			case kind == 0:
				b = fmt.Appendf(b, "def name_%x(self, x=%d):\n", rng.IntN(300), rng.IntN(1+rng.IntN(9999)))
			case kind == 1:
				b = append(b, byte(rng.ExpFloat64()*float64(period)))
			case kind == 2 || len(b) < period:
				b = append(b, byte(rng.Uint32()))
			case kind == 3:
				b = append(b, 0)
			default:
				b = append(b, b[len(b)-period])
			}
		}
	}
	return b[:n]
}

func compress(data []byte, level int) []byte {
	var b bytes.Buffer
	w, err := gzip.NewWriterLevel(&b, level)
	if err != nil {
		panic(err)
	}
	_, _ = w.Write(data) // A bytes.Buffer takes everything.
	_ = w.Close()
	return b.Bytes()
}

func reference(stream []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// frame makes a member of a DEFLATE stream and its content.
func frame(deflated, content []byte) []byte {
	b := binary.LittleEndian.AppendUint32(append([]byte(plainHeader), deflated...), crc32.ChecksumIEEE(content))
	return binary.LittleEndian.AppendUint32(b, uint32(len(content)))
}

// A forge writes DEFLATE streams that no compressor would, right or wrong.
type forge struct {
	out                 []byte
	n                   int // bits
	content             []byte
	literals, distances []codeword
}

type codeword struct{ value, length int }

func canonical(lengths []uint8) []codeword {
	codes, next := make([]codeword, len(lengths)), 0
	for n := 1; n <= 15; n, next = n+1, next*2 {
		for sym, length := range lengths {
			if int(length) == n {
				codes[sym] = codeword{int(bits.Reverse16(uint16(next)) >> (16 - n)), n}
				next++
			}
		}
	}
	return codes
}

func (f *forge) put(value, n int) *forge {
	for i := range n {
		if f.n%8 == 0 {
			f.out = append(f.out, 0)
		}
		f.out[f.n/8] |= byte(value>>i&1) << (f.n % 8)
		f.n++
	}
	return f
}

func (f *forge) code(c codeword) *forge { return f.put(c.value, c.length) }

func (f *forge) fixed() *forge {
	f.literals = canonical(slices.Concat(times(144, 8), times(112, 9), times(24, 7), times(8, 8)))
	f.distances = canonical(times(32, 5))
	return f.put(fixedBlock<<1, 3)
}

// header starts a dynamic block in which the code-length symbols have lengths.
func (f *forge) header(literals, distances int, lengths []uint8) *forge {
	f.put(dynamicBlock<<1, 3).put(literals-257, 5).put(distances-1, 5).put(15, 4)
	for _, sym := range headerOrder {
		f.put(int(lengths[sym]), 3)
	}
	return f
}

func (f *forge) dynamic(literals, distances []uint8) *forge {
	plain := append(times(16, 4), 0, 0, 0)
	f.header(len(literals), len(distances), plain)
	codes := canonical(plain)
	for _, n := range slices.Concat(literals, distances) {
		f.code(codes[n])
	}
	f.literals, f.distances = canonical(literals), canonical(distances)
	return f
}

func (f *forge) symbols(symbols ...int) *forge {
	for _, sym := range symbols {
		if f.code(f.literals[sym]); sym < 256 {
			f.content = append(f.content, byte(sym))
		}
	}
	return f
}

// The tables of RFC 1951, 3.2.5, with the value after the last range.
var (
	rfcLengths = []int{
		3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 15, 17, 19, 23, 27, 31, 35, 43, 51, 59, 67, 83, 99, 115, 131, 163, 195, 227, 259,
	}
	rfcDistances = []int{
		1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 33, 49, 65, 97, 129, 193, 257, 385, 513, 769,
		1025, 1537, 2049, 3073, 4097, 6145, 8193, 12289, 16385, 24577, 32769,
	}
)

// match writes length 258 as symbol 284, which is allowed but never seen.
func (f *forge) match(length, distance int) *forge {
	ranged := func(codes []codeword, starts []int, v int) {
		i, _ := slices.BinarySearch(starts, v+1)
		f.code(codes[i-1]).put(v-starts[i-1], bits.Len(uint(starts[i]-starts[i-1]-1)))
	}
	ranged(f.literals[257:], rfcLengths, length)
	ranged(f.distances, rfcDistances, distance)
	for i := 0; i < length && distance <= len(f.content); i++ {
		f.content = append(f.content, f.content[len(f.content)-distance])
	}
	return f
}

// member ends the open block and adds an empty final one.
func (f *forge) member() []byte {
	f.symbols(endOfBlock).put(fixedBlock<<1|1, 3).put(0, 7)
	return frame(f.out, f.content)
}

func times(n int, length uint8) []uint8 { return bytes.Repeat([]uint8{length}, n) }

// randomCode returns the lengths of a complete code, from flat to very deep.
func randomCode(rng *rand.Rand, symbols int) []uint8 {
	lengths, depthBias := []uint8{1, 1}, rng.Float64()
	for len(lengths) < symbols {
		i := rng.IntN(len(lengths))
		if rng.Float64() < depthBias {
			i = len(lengths) - 1
		}
		if lengths[i] < 15 {
			lengths[i]++
			lengths = append(lengths, lengths[i])
		}
	}
	rng.Shuffle(symbols, func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	return lengths
}

// oddMember uses symbols without regard to their lengths, so the longest codes
// and the widest steps, which real streams seldom have, are common in it.
func oddMember(seed uint64, blocks, tokens int) []byte {
	rng := rand.New(rand.NewPCG(seed, 1))
	f := new(forge).fixed().symbols('a')
	for range blocks {
		if f.symbols(endOfBlock); rng.IntN(4) == 0 {
			f.fixed()
		} else {
			f.dynamic(randomCode(rng, maxLiterals), randomCode(rng, maxDistances))
		}
		matches := rng.Float64() * 1.2
		for range rng.IntN(tokens) {
			if rng.Float64() < matches {
				f.match(3+rng.IntN(1<<rng.IntN(9)), 1+rng.IntN(min(len(f.content), 1<<rng.IntN(20), windowSize)))
			} else {
				f.symbols(rng.IntN(256))
			}
		}
	}
	return f.member()
}

package inflate

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"hash/crc32"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	klauspost "github.com/klauspost/compress/gzip"
	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func readAll(r *Reader) ([]byte, error) {
	defer r.Close()
	var all []byte
	for {
		data, err := r.Next()
		if err == io.EOF { //nolint:errorlint // Only io.EOF itself is a sound end.
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, data...)
	}
}

// agree checks that both sets of kernels do with stream what compress/gzip
// does, and reports whether that is to accept it.
func agree(tb rapid.TB, stream []byte) bool {
	tb.Helper()
	want, wantErr := reference(stream)
	for name, k := range map[string]kernels{"portable": portable, "fastest": fastest()} {
		got, err := readAll(newReader(bytes.NewReader(stream), k))
		switch {
		case (err == nil) != (wantErr == nil):
			tb.Fatalf("%s: error is %v, but compress/gzip's is %v", name, err, wantErr)
		case err == nil && !bytes.Equal(got, want):
			tb.Fatalf("%s: the %d bytes differ from compress/gzip's %d", name, len(got), len(want))
		case err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, io.ErrUnexpectedEOF):
			tb.Fatalf("%s: error of no known kind: %v", name, err)
		}
	}
	return wantErr == nil
}

func accepts(tb rapid.TB, stream []byte) {
	tb.Helper()
	if !agree(tb, stream) {
		tb.Fatal("the stream is rejected")
	}
}

func TestReadsGoCompressorsAtEveryLevel(t *testing.T) {
	data := sample(1, 3*chunkSize)
	for level := gzip.HuffmanOnly; level <= gzip.BestCompression; level++ {
		accepts(t, compress(data, level))

		var b bytes.Buffer
		w, err := klauspost.NewWriterLevel(&b, level)
		if err != nil {
			t.Fatal(err)
		}
		for piece := range slices.Chunk(data, 100000) { // flushed, as pgzip does
			_, writeErr := w.Write(piece)
			err = errors.Join(err, writeErr, w.Flush())
		}
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		accepts(t, b.Bytes())
	}
}

func TestReadsOtherCompressorsAtEveryLevel(t *testing.T) {
	data := sample(2, chunkSize*3/2)
	for tool, options := range map[string]string{
		"gzip":  "-1 -2 -3 -4 -5 -6 -7 -8 -9",
		"pigz":  "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9 -11 --independent --rsyncable --huffman --rle",
		"igzip": "-0 -1 -2 -3",
	} {
		for option := range strings.FieldsSeq(options) {
			t.Run(tool+option, func(t *testing.T) {
				cmd := exec.CommandContext(t.Context(), testtool.Need(t, tool), "-c", option)
				if cmd.Stdin = bytes.NewReader(data); option == "-11" {
					cmd.Stdin = bytes.NewReader(data[:30000]) // Zopfli is slow.
				}
				stream, err := cmd.Output()
				if err != nil {
					t.Fatal(err)
				}
				accepts(t, stream)
			})
		}
	}
}

func TestReadsAnyCompleteCode(t *testing.T) {
	testtool.Property(t, func(t *rapid.T) {
		accepts(t, oddMember(rapid.Uint64().Draw(t, "seed"), 4, 8000))
	})
}

func TestAgreesOnDamagedStreams(t *testing.T) {
	long := oddMember(1, 3, 6000)
	testtool.Property(t, func(t *rapid.T) {
		stream := bytes.Clone(long)
		stream[rapid.IntRange(0, len(stream)-1).Draw(t, "offset")] ^= rapid.Byte().Draw(t, "bits")
		agree(t, stream)
	})
	short := slices.Concat(compress(sample(3, 400), 6), oddMember(2, 1, 20), compress([]byte("stored"), 0))
	for bit := range len(short) * 8 {
		stream := bytes.Clone(short)
		stream[bit/8] ^= 1 << (bit % 8)
		agree(t, stream)
	}
}

// withFields returns a member whose header has the flags and what they announce.
func withFields(flags byte, fields string) []byte {
	b := append([]byte(plainHeader), fields...)
	b[3] = flags
	if sum := crc32.ChecksumIEEE(b); flags&flagHeaderCRC != 0 {
		b = append(b, byte(sum), byte(sum>>8))
	}
	return append(b, compress([]byte("content"), 6)[len(plainHeader):]...)
}

type edgeCase struct {
	name   string
	stream []byte
	valid  bool
}

func edgeCases() []edgeCase {
	f := func() *forge { return new(forge) }
	// few has codes for 'a', the end of block, and lengths 3 and 4.
	few := slices.Concat(times('a', 0), times(1, 2), times(255-'a', 0), times(3, 2))
	onlyEnd := append(times(256, 0), 1)
	flat := append(times(255, 8), 9, 9)
	hello := compress([]byte("hello"), 6)
	window := f().fixed().symbols(slices.Repeat([]int{1, 2, 3}, windowSize/3+1)...)
	// A header whose symbols are 1 (code 0) and one repeat symbol (code 1).
	repeating := func(sym int) *forge {
		lengths := times(headerSymbolCount, 0)
		lengths[1], lengths[sym] = 1, 1
		b := f().header(257, 1, lengths)
		b.literals = canonical(onlyEnd)
		return b
	}
	reachingBack := f().fixed()
	reachingBack.content = []byte("hello")
	reachingBack.match(3, 5).content = []byte("hel")

	return []edgeCase{
		{"nothing", nil, false},
		{"empty member", compress(nil, 6), true},
		{"more members than a chunk lists", bytes.Repeat(hello, 3*maxMembers), true},
		{"empty members between", slices.Concat(hello, compress(nil, 6), compress(nil, 0), hello), true},
		{"trailing zeros", append(bytes.Clone(hello), make([]byte, 512)...), false},
		{"trailing byte", append(bytes.Clone(hello), 0x1f), false},
		{"match into the last member", slices.Concat(hello, reachingBack.member()), false},
		{"all header fields", withFields(0x1f, "\x02\x00xyname\x00comment\x00"), true},
		{"reserved flags", withFields(0xe0, ""), true},
		{"largest extra field", withFields(flagExtra, "\xff\xff"+strings.Repeat("x", 0xffff)), true},
		{"longest name", withFields(flagName, strings.Repeat("x", 511)+"\x00"), true},
		{"name too long", withFields(flagName, strings.Repeat("x", 512)+"\x00"), false},
		{"wrong header checksum", bytes.Replace(withFields(flagHeaderCRC|flagName, "a\x00"), []byte("a"), []byte("b"), 1), false},
		{"block type 3", f().put(3<<1, 3).fixed().member(), false},
		{"farthest match", window.match(258, windowSize).member(), true},
		{"length symbol 285", compress(make([]byte, 1000), 6), true},
		{"match before the start", f().fixed().symbols('a').match(3, 2).member(), false},
		{"length symbol 286", f().fixed().symbols('a', 286).put(0, 5).member(), false},
		{"distance symbol 30", f().fixed().symbols('a', 257).put(0b01111, 5).member(), false},
		{"no distance code", f().dynamic(few, times(1, 0)).symbols('a').member(), true},
		{"match without a distance code", f().dynamic(few, times(1, 0)).symbols('a', 257).member(), false},
		{"lone distance code", f().dynamic(few, times(1, 1)).symbols('a').match(4, 1).member(), true},
		{"unused half of a lone code", f().dynamic(few, times(1, 1)).symbols('a', 257).put(1, 1).member(), false},
		{"lone code of two bits", f().dynamic(few, times(1, 2)).member(), false},
		{"lone end of block", f().dynamic(onlyEnd, times(1, 0)).member(), true},
		{"no literal code", f().dynamic(times(257, 0), times(1, 0)).member(), false},
		{"incomplete code", f().dynamic(few[:258], times(1, 0)).member(), false},
		{"oversubscribed code", f().dynamic(few, times(3, 1)).member(), false},
		{"287 literals", f().dynamic(slices.Concat(few, times(28, 0)), times(1, 0)).member(), false},
		{"31 distances", f().dynamic(few, times(31, 0)).member(), false},
		{"most subtables", f().dynamic(mostSubtables(), times(1, 0)).symbols(3, 100, 255).member(), true},
		{"lanes never in step", f().dynamic(flat, times(1, 0)).symbols(slices.Repeat([]int{255, 1, 2, 3, 4}, 9000)...).member(), true},
		{"repeated zeros", repeating(manyZeros).put(1, 1).put(127, 7).put(1, 1).put(107, 7).put(0, 2).member(), true},
		{"repeat past the end", repeating(manyZeros).put(1, 1).put(127, 7).put(1, 1).put(107, 7).put(0, 1).put(1, 8).member(), false},
		{"repeat of nothing", repeating(repeatLast).put(1, 3).member(), false},
	}
}

// mostSubtables is a complete code with 272 symbols one bit longer than the root.
func mostSubtables() []uint8 { return append([]uint8{1, 2, 3, 5, 6, 7, 8}, times(272, 12)...) }

func TestEdgeCases(t *testing.T) {
	for _, c := range edgeCases() {
		t.Run(c.name, func(t *testing.T) {
			if got := agree(t, c.stream); got != c.valid {
				t.Errorf("accepted is %v, want %v", got, c.valid)
			}
		})
	}
}

func FuzzGzip(f *testing.F) {
	for _, c := range edgeCases() {
		if len(c.stream) < 1000 {
			f.Add(c.stream)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte) { agree(t, stream) })
}

// FuzzDeflate gives each input the right trailer, without which nearly all that
// the fuzzer makes would be rejected whatever was decoded.
func FuzzDeflate(f *testing.F) {
	for seed := range uint64(6) {
		for _, stream := range [][]byte{oddMember(seed, 2, 300<<seed/4), compress(sample(seed, 200<<seed), 6)} {
			f.Add(stream[len(plainHeader):])
		}
	}
	f.Fuzz(func(t *testing.T, deflated []byte) {
		rest := bytes.NewReader(deflated)
		content, _ := io.ReadAll(flate.NewReader(rest)) // agree meets the error again.
		agree(t, frame(deflated[:len(deflated)-rest.Len()], content))
	})
}

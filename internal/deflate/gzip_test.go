package deflate

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// noise returns n bytes that no release of Go can change.
func noise(n int) []byte {
	var b []byte
	for sum := sha256.Sum256(nil); len(b) < n; sum = sha256.Sum256(sum[:]) {
		b = append(b, sum[:]...)
	}
	return b[:n]
}

// metadata imitates the file list of a conda package.
func metadata(files int) []byte {
	var b []byte
	for i := range files {
		sum := sha256.Sum256(fmt.Append(nil, i))
		b = fmt.Appendf(b, `{
    "_path": "lib/python3.12/site-packages/torch/part%d/module_%x.py",
    "path_type": "hardlink",
    "sha256": "%x",
    "sha256_in_prefix": "%[3]x",
    "size_in_bytes": %d
},
`, i/40, sum[30:], sum, i*i%50000)
	}
	return b
}

// repeats holds matches of every length, at distances up to and past the limit.
func repeats() []byte {
	b := noise(40000)
	for length := 1; length < 300; length++ {
		for _, distance := range []int{length, length * 100, maxDistance, maxDistance + 1} {
			b = append(b, b[len(b)-distance:][:length]...)
		}
	}
	return b
}

var golden = []struct {
	name   string
	data   []byte
	digest string
}{
	{"empty", nil, "5c31245ac67b13850044202e27f698cf99786808f338d36570c453de0d98b55c"},
	{"one byte", []byte("x"), "3845c6a1f1fa0e9bfe1a4776b6dbaab5182b71e415ac7876ebf7d792bec62b24"},
	{"zeros", make([]byte, 1<<20), "435d8d371da775362b544d2756d9f8db1bfb1c57a656dcef81ac11155d387e1a"},
	{"noise", noise(200000), "58d28428869d82fb42f6639e832b2cd5928ae02c64015b5b51b02d9c26b44dd5"},
	{"one full block", noise(blockTokens), "aec57a9fece4e4a4d3793af8f243650cf78e1ab102de111e181cccea04440d29"},
	{"repeats", repeats(), "fca3037785cb74b2be34d5f3a02f3f3613cb6695ae2128ea75d12b26ea979d47"},
	{"metadata", metadata(5000), "63d5ee1a0b23d8a041efec34987938a4433d79d3ce61a86394e02ee9a88c1d8c"},
}

// A failure here means that users' layer digests would change. Undo the change
// to the encoder; never update a digest.
func TestOutputIsFrozen(t *testing.T) {
	for _, g := range golden {
		t.Run(g.name, func(t *testing.T) {
			if got := fmt.Sprintf("%x", sha256.Sum256(roundTrip(t, g.data))); got != g.digest {
				t.Errorf("digest is %s, want %s", got, g.digest)
			}
		})
	}
}

func TestOtherDecodersAgree(t *testing.T) {
	for _, tool := range []string{"gzip", "pigz", "igzip"} {
		t.Run(tool, func(t *testing.T) {
			for _, g := range golden {
				cmd := exec.CommandContext(t.Context(), testtool.Need(t, tool), "-dc")
				cmd.Stdin = bytes.NewReader(Gzip(g.data))
				if got, err := cmd.Output(); err != nil || !bytes.Equal(got, g.data) {
					t.Errorf("%s: got %d bytes of %d, error %v", g.name, len(got), len(g.data), err)
				}
			}
		})
	}
}

func TestMetadataIsAsSmallAsByDefaultGzip(t *testing.T) {
	data := metadata(5000)
	var want bytes.Buffer
	stdGzip(t, &want, data)
	if got := len(Gzip(data)); got > want.Len()*103/100 {
		t.Errorf("%d bytes, against %d by compress/gzip", got, want.Len())
	}
}

func TestWidthsAreLimitedAndComplete(t *testing.T) {
	for _, limit := range []uint8{7, 15} {
		counts := []int{1, 1} // Fibonacci numbers give the deepest tree.
		for i := range 20 {
			counts = append(counts, counts[i]+counts[i+1])
		}
		var widths []byte
		space := 0
		for sym, c := range huffman(counts, limit) {
			if c.width == 0 || c.width > limit {
				t.Fatalf("limit %d: symbol %d has width %d", limit, sym, c.width)
			}
			space += 1 << (limit - c.width)
			widths = fmt.Appendf(widths, "%x", c.width)
		}
		if space != 1<<limit {
			t.Errorf("limit %d: codes fill %d of %d", limit, space, 1<<limit)
		}
		// These are as frozen as the digests, whose inputs may never need the limit.
		if want := map[uint8]string{7: "7777777777777765543322", 15: "bbbbaa9988776655443322"}[limit]; string(widths) != want {
			t.Errorf("limit %d: widths are %s, want %s", limit, widths, want)
		}
	}
}

func TestAnyInputRoundTrips(t *testing.T) {
	testtool.Property(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		size := rapid.IntRange(0, 200000).Draw(t, "size")
		alphabet := rapid.IntRange(1, 256).Draw(t, "alphabet")
		literalsPerMatch := rapid.IntRange(1, 1000).Draw(t, "literals per match")
		data := make([]byte, 0, size)
		for len(data) < size {
			data = append(data, byte(rng.IntN(1+rng.IntN(alphabet))))
			if rng.IntN(literalsPerMatch) == 0 {
				from := data[rng.IntN(len(data)):]
				data = append(data, from[:min(len(from), rng.IntN(600))]...)
			}
		}
		roundTrip(t, data)
	})
}

func FuzzGzip(f *testing.F) {
	f.Add([]byte{})
	f.Add(metadata(3))
	f.Fuzz(func(t *testing.T, data []byte) { roundTrip(t, data) })
}

func BenchmarkGzip(b *testing.B) {
	data := metadata(10000)
	for name, compress := range map[string]func(*bytes.Buffer){
		"deflate":       func(out *bytes.Buffer) { out.Write(Gzip(data)) },
		"compress-gzip": func(out *bytes.Buffer) { stdGzip(b, out, data) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			var out bytes.Buffer
			for b.Loop() {
				out.Reset()
				compress(&out)
			}
			b.ReportMetric(float64(out.Len()), "bytes")
		})
	}
}

func stdGzip(tb testing.TB, out io.Writer, data []byte) {
	tb.Helper()
	w := gzip.NewWriter(out)
	if _, err := w.Write(data); err != nil {
		tb.Fatal(err)
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
}

// roundTrip compresses data and checks the result with compress/gzip.
func roundTrip(tb rapid.TB, data []byte) []byte {
	tb.Helper()
	compressed := Gzip(data)
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		tb.Fatal(err)
	}
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data) {
		tb.Fatalf("got %d bytes of %d, error %v", len(got), len(data), err)
	}
	return compressed
}

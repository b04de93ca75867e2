package layer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func TestAnEarlierScanServesOnlyASourceThatHasTheBlob(t *testing.T) {
	noise := make([]byte, 2*minSampled)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	layerWith := func(public []byte, secret string) []byte {
		return testimage.Tar(file("public", string(public)), file(".env", secret))
	}
	for kind, c := range map[string]struct {
		pack    func([]byte) []byte
		public  []byte
		sampled bool
	}{
		"small":        {testimage.Gzip, nil, false},
		"gzip":         {testimage.Gzip, noise, true},
		"zstd":         {compressions["zstd"], noise, true},
		"uncompressed": {compressions["plain"], noise, false},
	} {
		private := blobOf(c.pack(layerWith(c.public, "TOKEN=1")))
		guess := slices.Grow(c.pack(layerWith(c.public, "TOKEN=2")), 100)[:private.size]
		from := func(origin string, data []byte) *memBlob {
			return &memBlob{identity: private.identity, origin: origin, data: data}
		}

		cache, scanner := Cache{Dir: t.TempDir()}, NewScanner(Cache{}, 0)
		open(t, cache, private)
		defer must(scanner.Open(t.Context(), private)).Close()
		for where, scanner := range map[string]*Scanner{"on disk": NewScanner(cache, 0), "in memory": scanner} {
			for name, blob := range map[string]Blob{
				"the same origin, without the blob": from("test", nil),
				"another origin that vouches":       from("other", make([]byte, private.size)),
				"one that knows all but the secret": from("other", guess),
				"no Prover":                         struct{ Blob }{from("test", guess)},
			} {
				if _, err := scanner.Open(t.Context(), blob); !errors.Is(err, ErrCorrupt) {
					t.Errorf("%s, %s, %s: got %v", kind, where, name, err)
				}
			}

			same, other, plain := from("test", private.data), from("other", private.data), from("test", private.data)
			for _, blob := range []Blob{same, other, struct{ Blob }{plain}} {
				fsys := must(scanner.Open(t.Context(), blob, blob))
				wantFile(t, fsys, ".env", "TOKEN=1")
				fsys.Close()
			}
			if same.reads.Load() != 0 || (other.reads.Load() == 0) != c.sampled || plain.reads.Load() != 1 {
				t.Errorf("%s, %s: read whole %d, %d and %d times", kind, where, same.reads.Load(), other.reads.Load(), plain.reads.Load())
			}
		}
	}
}

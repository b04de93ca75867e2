package layer

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/change"
)

func deflated(text string, level int) []byte {
	var packed bytes.Buffer
	w := must(flate.NewWriter(&packed, level))
	must(io.WriteString(w, text))
	w.Close()
	return packed.Bytes()
}

// zipped writes a file whose content also comes as a deflate stream, as a wheel's does.
func zipped(name, text string, stream []byte) change.Change {
	c := change.Write(name, []byte(text))
	c.Content.Deflated = change.Bytes(stream).Open
	return c
}

func TestALayerKeepsAZipEntrysCompression(t *testing.T) {
	large, long := prose(1, minDeflated), prose(2, maxLayerInMemory)
	fsys := open(t, Cache{}, gzipped(dir("d")))
	plain := tarOf(t, fsys, change.Write("d/a", []byte(large)), change.Write("d/b", []byte(long)), change.Write("d/c", []byte("small")))
	for _, level := range []int{flate.BestSpeed, flate.HuffmanOnly} {
		stream := deflated(large, level)
		top := must(fsys.Layer(t.Context(), []change.Change{zipped("d/a", large, stream), change.Write("d/b", []byte(long)), zipped("d/c", "small", deflated("small", level))}))
		fsys.Close()
		stored := must(io.ReadAll(must(top.Compressed())))
		if !bytes.Contains(stored, stream) {
			t.Errorf("level %d: the stream is not in the layer", level)
		}
		if !bytes.Equal(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(stored))))), plain) {
			t.Errorf("level %d: the tar differs", level)
		}
		if blob := blobOf(stored); must(top.Digest()) != blob.digest || must(top.Size()) != blob.size || must(top.DiffID()) != blobOf(plain).digest {
			t.Errorf("level %d: the layer misdescribes itself", level)
		}
	}
}

func TestContentThatIsNotAsStatedStaysOutOfALayer(t *testing.T) {
	text := prose(1, 2*minDeflated)
	stream, altered := deflated(text, 1), change.Write("a", []byte(text))
	altered.Content.Open = change.Bytes([]byte(prose(2, len(text)))).Open
	fsys := open(t, Cache{})
	for name, c := range map[string]change.Change{
		"other bytes":            altered,
		"another stream":         zipped("a", text, deflated(prose(2, len(text)), 1)),
		"a longer stream":        zipped("a", text, deflated(text+"more", 1)),
		"bytes after the stream": zipped("a", text, append(stream[:len(stream):len(stream)], 0)),
		"half a stream":          zipped("a", text, stream[:len(stream)/2]),
	} {
		if _, err := fsys.Layer(t.Context(), []change.Change{c}); !errors.Is(err, change.ErrAltered) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestImagesThatGetTheSameLayerShareIt(t *testing.T) {
	scanner, changes := NewScanner(Cache{}, 0), []change.Change{change.Write("a", []byte("new"))}
	write := func(ctx context.Context, own string, changes ...change.Change) (*Layer, error) {
		fsys := must(scanner.Open(t.Context(), gzipped(file("a", "old"), file("own", own))))
		defer fsys.Close()
		return fsys.Layer(ctx, changes)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := write(cancelled, "0", changes...); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	first := must(write(t.Context(), "1", changes...))
	for i := range 2 * layersKept {
		if must(write(t.Context(), "2", change.Write("a", []byte{'n', 'e', byte(i)}))) == first {
			t.Error("other content got the same layer")
		}
		if must(write(t.Context(), "3", changes...)) != first {
			t.Error("the layer was written again")
		}
	}
	if len(scanner.written.kept) != layersKept {
		t.Errorf("%d layers are kept", len(scanner.written.kept))
	}
}

func TestTheNumberOfCoresDoesNotShowInALayer(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	digests := map[v1.Hash]bool{}
	for _, cores := range []int{1, 8} {
		runtime.GOMAXPROCS(cores)
		digests[must(must(open(t, Cache{}).Layer(t.Context(), []change.Change{change.Write("a", []byte(prose(1, 3<<20)))})).Digest())] = true
	}
	if len(digests) != 1 {
		t.Errorf("got %v", digests)
	}
}

func TestALargeFileIsStreamedIntoALayer(t *testing.T) {
	const size = 64 << 20
	var peak uint64
	content := must(change.Measure(func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), readerFunc(func([]byte) (int, error) {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = stats.HeapAlloc
			return 0, io.EOF
		}))), nil
	}))
	before := peak
	top := must(open(t, Cache{Dir: t.TempDir()}).Layer(t.Context(), []change.Change{{Path: "a", Content: content}}))
	if peak > before+size/2 || must(top.Size()) < size {
		t.Errorf("a layer of %d bytes took the heap from %d to %d", must(top.Size()), before, peak)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestOverwritingAFileDoesNotReadIt(t *testing.T) {
	blob := gzipped(file("lib.so", machineCode))
	if tarOf(t, open(t, Cache{}, blob), change.Write("lib.so", nil)); blob.reads.Load() != 1 {
		t.Errorf("%d passes", blob.reads.Load())
	}
}

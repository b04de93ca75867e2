package inflate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	klauspost "github.com/klauspost/compress/gzip"
)

func TestAnyPatternOfReadsGivesTheSameBytes(t *testing.T) {
	data := sample(4, 2*chunkSize)
	stream := compress(data, 1)
	for name, wrap := range map[string]func(io.Reader) io.Reader{
		"one byte": iotest.OneByteReader, "half": iotest.HalfReader, "EOF with data": iotest.DataErrReader,
	} {
		if got, err := readAll(NewReader(wrap(bytes.NewReader(stream)))); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: got %d bytes of %d, error %v", name, len(got), len(data), err)
		}
	}
}

func TestACutStreamGivesOnlyTrueBytesAndNamesTheCause(t *testing.T) {
	broken := errors.New("connection reset")
	for _, stream := range [][]byte{
		oddMember(5, 3, 100), withFields(0x1f, "\x01\x00xa\x00b\x00"), compress(sample(5, 300), 0), compress(sample(6, 400000), 6),
	} {
		want, _ := reference(stream)
		for n := len(stream) - 1; n >= 0; n -= 1 + len(stream)/1000*7 {
			for _, cause := range []error{io.ErrUnexpectedEOF, broken} {
				var src io.Reader = bytes.NewReader(stream[:n])
				if errors.Is(cause, broken) {
					src = io.MultiReader(src, iotest.ErrReader(broken))
				}
				if got, err := readAll(NewReader(src)); !errors.Is(err, cause) || !bytes.HasPrefix(want, got) {
					t.Fatalf("cut at %d of %d: got %d bytes and %v, want a prefix and %v", n, len(stream), len(got), err, cause)
				}
			}
		}
	}
}

func TestAnErrorAfterTheLastMemberIsReported(t *testing.T) {
	wrongDigest := errors.New("wrong digest")
	src := io.MultiReader(bytes.NewReader(compress([]byte("hello"), 6)), iotest.ErrReader(wrongDigest))
	if _, err := readAll(NewReader(src)); !errors.Is(err, wrongDigest) {
		t.Errorf("error is %v", err)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestASourceThatGivesNothingIsAnError(t *testing.T) {
	_, err := readAll(NewReader(readerFunc(func([]byte) (int, error) { return 0, nil })))
	if !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("error is %v", err)
	}
}

// synctest fails the test if a goroutine is left behind.
func TestCloseStopsTheDecoder(t *testing.T) {
	stream := compress(make([]byte, 3*maxChunks*chunkSize), 1)
	for chunks := range 3 {
		synctest.Test(t, func(t *testing.T) {
			r := NewReader(bytes.NewReader(stream))
			for range chunks {
				if _, err := r.Next(); err != nil {
					t.Fatal(err)
				}
			}
			synctest.Wait()
			if err := errors.Join(r.Close(), r.Close()); err != nil {
				t.Error(err)
			}
			if _, err := r.Next(); !errors.Is(err, errClosed) {
				t.Errorf("error after Close is %v", err)
			}
		})
	}
}

func TestCloseStopsAnEndlessStreamOfEmptyBlocks(t *testing.T) {
	started := make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	r := NewReader(io.MultiReader(bytes.NewBufferString(plainHeader), readerFunc(func(p []byte) (int, error) {
		start()
		return copy(p, "\x00\x00\x00\xff\xff"), nil
	})))
	<-started
	if err := r.Close(); err != nil {
		t.Error(err)
	}
}

func TestReadersDoNotShareBuffers(t *testing.T) {
	var wg sync.WaitGroup
	for seed := range uint64(8) {
		wg.Go(func() {
			data := sample(seed, chunkSize/2)
			stream, want := bytes.Repeat(compress(data, 1), 10), slices.Repeat(data, 10)
			for range 2 {
				if got, err := readAll(NewReader(bytes.NewReader(stream))); err != nil || !bytes.Equal(got, want) {
					t.Errorf("reader %d: got %d bytes of %d, error %v", seed, len(got), len(want), err)
				}
			}
		})
	}
	wg.Wait()
}

// BenchmarkReader also reads the gzip file that INFLATE_BENCH_FILE names. A
// real layer says far more than the made-up data does.
func BenchmarkReader(b *testing.B) {
	streams := map[string][]byte{"tiny": compress(sample(1, 2000), 6), "mixed": compress(sample(1, 16<<20), 6)}
	if name := os.Getenv("INFLATE_BENCH_FILE"); name != "" {
		var err error
		if streams["file"], err = os.ReadFile(name); err != nil {
			b.Fatal(err)
		}
	}
	for input, stream := range streams {
		for name, read := range map[string]func(io.Reader) (int64, error){
			"inflate":       func(src io.Reader) (int64, error) { return count(NewReader(src)) },
			"portable":      func(src io.Reader) (int64, error) { return count(newReader(src, portable)) },
			"compress-gzip": func(src io.Reader) (int64, error) { return discard(gzip.NewReader(src)) },
			"klauspost":     func(src io.Reader) (int64, error) { return discard(klauspost.NewReader(src)) },
		} {
			b.Run(input+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					n, err := read(bytes.NewBuffer(stream))
					if err != nil {
						b.Fatal(err)
					}
					b.SetBytes(n)
				}
			})
		}
	}
}

func count(r *Reader) (n int64, err error) {
	defer r.Close()
	for {
		data, err := r.Next()
		if errors.Is(err, io.EOF) {
			return n, nil
		} else if err != nil {
			return n, err
		}
		n += int64(len(data))
	}
}

func discard(r io.Reader, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return io.Copy(io.Discard, r)
}

package layer

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/cachedir"
	"github.com/layerpatch/layerpatch/internal/spool"
)

func entryPath(c Cache, blob *memBlob) string {
	return filepath.Join(c.Dir, scansDir, entryName(blob.identity))
}

func TestAKnownLayerIsNotRead(t *testing.T) {
	cache, blob := Cache{Dir: filepath.Join(t.TempDir(), "new")}, gzipped(file("secret", "text"))
	for range 2 {
		wantFile(t, open(t, cache, blob), "secret", "text")
	}
	if blob.reads.Load() != 1 {
		t.Errorf("%d reads", blob.reads.Load())
	}
	for _, name := range []string{entryPath(cache, blob), filepath.Join(cache.Dir, scansDir)} {
		if info, err := os.Stat(name); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", name, info, err)
		}
	}
}

func TestADamagedEntryIsAMissAndIsMended(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	blob, other := gzipped(file("a.py", prose(1, 2*spool.BlockSize)), file("b.txt", prose(2, 500)), symlink("c", "a.py")), gzipped(file("a.py", "other"))
	want := contents(t, open(t, cache, blob))
	open(t, cache, other)
	good, _ := os.ReadFile(entryPath(cache, blob))
	swapped, _ := os.ReadFile(entryPath(cache, other))

	damaged := [][]byte{nil, swapped, good[:len(good)/2], good[1:], make([]byte, len(good))}
	for at := len(good) - 1; at >= 0; at -= 1 + (len(good)-at)/4 { // densely in the index, sparsely in the blocks
		data := slices.Clone(good)
		data[at] ^= 0x10
		damaged = append(damaged, data)
	}
	for i, data := range damaged {
		if err := os.WriteFile(entryPath(cache, blob), data, 0o600); err != nil {
			t.Fatal(err)
		}
		blob.reads.Store(0)
		for range 2 {
			if got := contents(t, open(t, cache, blob)); !maps.Equal(got, want) {
				t.Fatalf("damage %d changed the files", i)
			}
		}
		if blob.reads.Load() != 1 {
			t.Fatalf("damage %d: %d reads in two runs, want 1", i, blob.reads.Load())
		}
	}
}

func TestAScanNeedsNoDisk(t *testing.T) {
	notADir := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notADir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", notADir)
	blob := gzipped(file("a", prose(1, 3*spool.BlockSize)))
	if wantFile(t, open(t, Cache{Dir: notADir}, blob), "a", prose(1, 3*spool.BlockSize)); blob.reads.Load() != 1 {
		t.Errorf("%d reads", blob.reads.Load())
	}
}

func TestScannersShareACacheWhileItIsPruned(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	var group errgroup.Group
	for worker := range 8 {
		group.Go(func() error {
			for round := range 10 {
				want := prose(round%3, 50_000)
				fsys, err := NewScanner(cache, 0).Open(t.Context(), gzipped(file("a", want)))
				if err != nil {
					return err
				}
				if worker == 0 {
					_, _ = cache.Prune(0)
				}
				got, err := fsys.ReadFile("a")
				if fsys.Close(); err != nil || string(got) != want {
					return fmt.Errorf("round %d read other content: %w", round, err)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestTheCacheKeepsWhatWasUsedLastWithinItsBound(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	favourite := gzipped(file("a", prose(0, 50_000)))
	open(t, cache, favourite)
	usage, _ := cache.Usage()
	cache.MaxSize = 4 * usage.Size

	killed, foreign := filepath.Join(cache.Dir, scansDir, "killed"+draftSuffix), filepath.Join(cache.Dir, scansDir, "notes.txt")
	for _, name := range []string{killed, foreign} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		_ = os.Chtimes(name, time.Time{}, time.Now().Add(-2*cachedir.DraftLife))
	}
	for i := 1; i < 10; i++ {
		blob := gzipped(file("a", prose(i, 50_000)))
		open(t, cache, blob)
		_ = os.Chtimes(entryPath(cache, blob), time.Time{}, time.Now().Add(-time.Minute))
		open(t, cache, favourite)
	}
	if usage, err := cache.Usage(); err != nil || usage.Size > cache.MaxSize || usage.Scans < 2 || favourite.reads.Load() != 1 {
		t.Errorf("%+v of %d bytes, %v; the favourite was read %d times", usage, cache.MaxSize, err, favourite.reads.Load())
	}
	if _, err := os.Stat(killed); err == nil {
		t.Error("a killed writer's draft is still there")
	}
	if _, err := os.Stat(foreign); err != nil {
		t.Error(err)
	}
}

// FuzzDecodeIndex starts behind the checksum, which would hide the decoder from the fuzzer.
func FuzzDecodeIndex(f *testing.F) {
	blob := gzipped(dir("d").Xattr("user.k", "v"), file("d/a", "text"), symlink("b", "d"), hardlink("c", "d/a"), whiteout("e"))
	encode := func(s *scan) []byte {
		var index bytes.Buffer
		_, _ = s.encodeIndex(&index) // a buffer cannot fail
		return index.Bytes()
	}
	f.Add(encode(open(f, Cache{}, blob).layers[0].shared.scan))
	f.Fuzz(func(t *testing.T, index []byte) {
		s, err := decodeIndex(string(index), blob.identity)
		if err != nil {
			return
		}
		again, err := decodeIndex(string(encode(s)), blob.identity)
		if err != nil || !slices.EqualFunc(s.entries, again.entries, func(a, b *entry) bool { return a.name == b.name && *a.attrs == *b.attrs }) {
			t.Fatalf("does not survive a round trip: %v", err)
		}
		for _, e := range s.entries {
			if e.header(e.name); e.kept != notKept {
				_, _ = s.spool.ReadAt(make([]byte, min(e.size, 1)), e.kept) // must not panic
			}
		}
		_, _ = stack(t.Context(), []*source{{shared: &sharedScan{scan: s}}})
	})
}

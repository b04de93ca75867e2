package layer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/blobtar"
	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/spool"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestNoByteIsBelievedBeforeItsDigest(t *testing.T) {
	tar := testimage.Tar(file("a", prose(1, 3*blobtar.ChunkSize)), file("b", "2"))
	for compression, compress := range compressions {
		good := compress(tar)
		flipped := func(at int) []byte { data := slices.Clone(good); data[at] ^= 1; return data }
		for fault, data := range map[string][]byte{
			"a flipped bit":             flipped(len(good) / 2),
			"a flipped bit in the tail": flipped(len(good) - 1),
			"cut short":                 good[:len(good)-1024],
			"longer":                    append(slices.Clone(good), 0),
			"another layer":             compress(testimage.Tar(file("c", prose(2, 2000)))),
			"empty":                     nil,
		} {
			blob, cache := blobOf(good), Cache{Dir: t.TempDir()}
			blob.data = data
			_, err := NewScanner(cache, 0).Open(t.Context(), blob)
			if !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), blob.digest.String()) {
				t.Errorf("%s, %s: got %v", compression, fault, err)
			}
			if usage, _ := cache.Usage(); usage != (Usage{}) {
				t.Errorf("%s, %s: left %+v in the cache", compression, fault, usage)
			}
		}
	}
}

func TestBadLayersWithTheRightDigestAreRefused(t *testing.T) {
	tar := testimage.Tar(file("a", prose(1, 5000)))
	wideWindow := append([]byte("\x28\xb5\x2f\xfd\x00\x98"), 1, 0, 0) // 512 MiB
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"no tar":                 {[]byte(prose(1, 2000)), ErrCorrupt},
		"a tar cut in a file":    {testimage.Gzip(tar[:2000]), ErrCorrupt},
		"gzip without its end":   {testimage.Gzip(tar)[:300], ErrCorrupt},
		"a hard link to nothing": {testimage.Tar(hardlink("a", "b")), ErrCorrupt},
		"a long name":            {testimage.Tar(file(strings.Repeat("a", maxPath+1), "")), ErrLimit},
		"a wide zstd window":     {wideWindow, ErrLimit},
	} {
		if _, err := NewScanner(Cache{}, 0).Open(t.Context(), blobOf(c.data)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// A readerBlob serves a blob through a reader of the test's making.
type readerBlob struct {
	*memBlob
	body io.ReadCloser
}

func (b readerBlob) Compressed() (io.ReadCloser, error) { return b.body, nil }

func TestABrokenConnectionIsNotBlamedOnTheLayer(t *testing.T) {
	blob := gzipped(file("a", prose(1, 9*blobtar.ChunkSize)))
	body := io.MultiReader(strings.NewReader(string(blob.data[:len(blob.data)-10])), iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err := NewScanner(Cache{}, 0).Open(t.Context(), readerBlob{blob, io.NopCloser(body)})
	if !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrCorrupt) {
		t.Fatal(err)
	}
}

// A flakyBlob has a wrong bit at its end the first time that it is read.
type flakyBlob struct{ *memBlob }

func (b flakyBlob) Compressed() (io.ReadCloser, error) {
	data := slices.Clone(b.data)
	if b.reads.Add(1) == 1 {
		data[len(data)-1] ^= 1
	}
	return io.NopCloser(strings.NewReader(string(data))), nil
}

func TestALayerDamagedOnTheWayIsReadAgain(t *testing.T) {
	blob := flakyBlob{blobOf(testimage.Tar(file("a", "text"), file("b", prose(1, 3*blobtar.ChunkSize))))}
	wantFile(t, open(t, Cache{}, blob), "a", "text")

	blob.reads.Store(0)
	var b budget
	s, err := NewScanner(Cache{}, 0).read(t.Context(), &source{blob: blob, id: blob.identity}, selection{}, Cache{}, &b)
	if err != nil {
		t.Fatal(err)
	}
	defer s.spool.Close()
	if blob.reads.Load() != 2 || b.headerBytes.Load() != int64(s.headerBytes) {
		t.Errorf("%d reads have spent %d header bytes, want 2 and %d", blob.reads.Load(), b.headerBytes.Load(), s.headerBytes)
	}
}

func TestCancellingEndsAStalledRead(t *testing.T) {
	for compression, compress := range compressions {
		blob := blobOf(compress(testimage.Tar(file("a", prose(1, 20*blobtar.ChunkSize)))))
		body, feed := io.Pipe()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = feed.Write(blob.data[:blobtar.ChunkSize+1])
			cancel()
		}()
		if _, err := NewScanner(Cache{}, 0).Open(ctx, readerBlob{blob, body}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", compression, err)
		}
	}
}

func TestTextNeedsOnePassAndOtherContentAnother(t *testing.T) {
	large := prose(3, maxKeptFile+1)
	blob := blobOf(zstd.EncodeTo(nil, testimage.Tar(file("a.py", prose(1, 3*spool.BlockSize)), file("lib.so", machineCode), file("large.txt", large))))
	fsys := open(t, Cache{}, blob)
	for _, step := range []struct {
		name, content string
		reads         int32
	}{{"a.py", prose(1, 3*spool.BlockSize), 1}, {"lib.so", machineCode, 2}, {"lib.so", machineCode, 2}, {"large.txt", large, 3}} {
		if wantFile(t, fsys, step.name, step.content); blob.reads.Load() != step.reads {
			t.Fatalf("%d passes after %s, want %d", blob.reads.Load(), step.name, step.reads)
		}
	}
}

func TestALaterPassHoldsOnlyTheHeadersThatItNeeds(t *testing.T) {
	fsys := open(t, Cache{}, gzipped(file("a.py", "text"), file("lib.so", machineCode), dir("d")))
	wantFile(t, fsys, "lib.so", machineCode)
	if e := fsys.layers[0].again[0].entries; e[0] != e[2] || e[1].name != "lib.so" {
		t.Errorf("it holds %+v, %+v and %+v", e[0], e[1], e[2])
	}
}

func TestDirectoriesAreLimited(t *testing.T) {
	u := newUnpacker(nil, 0)
	u.census.fullDirs = maxDirectories - 2
	if err := u.unpack(&entry{name: "a/file"}, 0); err != nil {
		t.Fatal(err)
	}
	if err := u.unpack(&entry{name: "b/file"}, 1); !errors.Is(err, ErrLimit) {
		t.Fatalf("got %v, want %v", err, ErrLimit)
	}
}

func TestImagesThatAreOpenTogetherShareAScan(t *testing.T) {
	base, scanner := gzipped(file("base", "shared")), NewScanner(Cache{}, 0)
	images := make([]*FS, 8)
	var group errgroup.Group
	for i := range images {
		group.Go(func() (err error) {
			images[i], err = scanner.Open(t.Context(), base, gzipped(file("own", fmt.Sprint(i))), base)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	for i, fsys := range images {
		wantFile(t, fsys, "base", "shared")
		wantFile(t, fsys, "own", fmt.Sprint(i))
		fsys.Close()
	}
	if base.reads.Load() != 1 || len(scanner.open) != 0 {
		t.Fatalf("%d reads, and %d scans still open", base.reads.Load(), len(scanner.open))
	}
}

// A meeting blob is served only when all the others have been asked for.
type meeting struct {
	*memBlob
	all *sync.WaitGroup
}

func (m meeting) Compressed() (io.ReadCloser, error) {
	m.all.Done()
	m.all.Wait()
	return m.memBlob.Compressed()
}

func TestSmallLayersAreFetchedFourToAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails on a deadlock
		var all sync.WaitGroup
		var blobs []Blob
		for i := range descriptor.SmallAtOnce(1) {
			all.Add(1)
			blobs = append(blobs, meeting{gzipped(file("top", fmt.Sprint(i))), &all})
		}
		fsys := must(NewScanner(Cache{}, 1).Open(t.Context(), blobs...))
		defer fsys.Close()
		wantFile(t, fsys, "top", "3")
	})
}

func TestALayerIsAloneIfItIsMostOfAllOpenOnes(t *testing.T) {
	s := NewScanner(Cache{}, 0)
	large := identity{size: 10}
	for _, step := range []struct {
		size  int64
		alone bool
	}{{10, true}, {4, true}, {5, true}, {1, false}} {
		if s.acquire(identity{size: step.size}); s.isMostOfAll(large) != step.alone {
			t.Errorf("wrong after a layer of %d bytes", step.size)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, c := range stackCases {
		f.Add(testimage.Tar(c.layers[0]...), testimage.Tar(c.layers[len(c.layers)-1]...))
	}
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		fsys, err := NewScanner(Cache{}, 1).Open(t.Context(), blobOf(lower), blobOf(upper))
		if err != nil {
			return
		}
		defer fsys.Close()
		err = fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
			if err != nil || !e.Type().IsRegular() {
				return err
			}
			if info, _ := e.Info(); info.Size() > 1<<20 { // sparse
				return nil
			}
			_, err = fsys.ReadFile(name)
			if errors.Is(err, rootpath.ErrNotRegular) {
				return nil
			}
			return err
		})
		if err != nil {
			t.Fatalf("a stack that opened cannot be read: %v", err)
		}
	})
}

func TestASparseFileHasItsHoles(t *testing.T) {
	program, work := testtool.Need(t, "tar"), t.TempDir()
	must(0, os.WriteFile(filepath.Join(work, "holes"), []byte("holes"), 0o644))
	must(0, os.Truncate(filepath.Join(work, "holes"), 1<<20))
	for _, format := range []string{"gnu", "pax"} {
		data, err := exec.CommandContext(t.Context(), program, "--create", "--sparse", "--format", format, "--directory", work, "holes").Output()
		if err != nil {
			t.Skip("not GNU tar: ", err)
		}
		wantFile(t, open(t, Cache{}, blobOf(data)), "holes", "holes"+strings.Repeat("\x00", 1<<20-len("holes")))
	}
}

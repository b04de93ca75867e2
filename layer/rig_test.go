package layer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

type entries = []testimage.Entry

var (
	file     = testimage.File
	dir      = testimage.Dir
	symlink  = testimage.Symlink
	hardlink = testimage.Hardlink
	whiteout = testimage.Whiteout
	opaque   = testimage.Opaque
)

// A memBlob claims a digest and a size, serves data, and counts its readers.
type memBlob struct {
	identity
	data   []byte
	origin string
	reads  atomic.Int32
}

func blobOf(data []byte) *memBlob {
	sum := sha256.Sum256(data)
	return &memBlob{identity: identity{digest: v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}, size: int64(len(data))}, data: data, origin: "test"}
}

func gzipped(list ...testimage.Entry) *memBlob { return blobOf(testimage.Gzip(testimage.Tar(list...))) }

func (b *memBlob) Digest() (v1.Hash, error) { return b.digest, nil }
func (b *memBlob) Size() (int64, error)     { return b.size, nil }
func (b *memBlob) Compressed() (io.ReadCloser, error) {
	b.reads.Add(1)
	return io.NopCloser(bytes.NewReader(b.data)), nil
}

func (b *memBlob) Origin() string               { return b.origin }
func (b *memBlob) Vouched(context.Context) bool { return b.data != nil }
func (b *memBlob) ReadRange(_ context.Context, p []byte, offset int64) error {
	_, err := bytes.NewReader(b.data).ReadAt(p, offset)
	return err
}

var compressions = map[string]func([]byte) []byte{
	"plain": func(tar []byte) []byte { return tar },
	"gzip":  testimage.Gzip,
	"gzip in two members": func(tar []byte) []byte {
		return append(testimage.Gzip(tar[:700]), testimage.Gzip(tar[700:])...)
	},
	"zstd": func(tar []byte) []byte { return zstd.EncodeTo(nil, tar) },
	"zstd after a skippable frame": func(tar []byte) []byte {
		return zstd.EncodeTo([]byte("\x50\x2a\x4d\x18\x02\x00\x00\x00hi"), tar)
	},
}

func open(tb testing.TB, cache Cache, blobs ...Blob) *FS {
	tb.Helper()
	fsys, err := NewScanner(cache, 0).Open(tb.Context(), blobs...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { fsys.Close() })
	return fsys
}

// contents shows each path as its content, "dir" or "-> target".
func contents(tb testing.TB, fsys fs.FS) map[string]string {
	tb.Helper()
	found := map[string]string{}
	err := fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case e.IsDir():
			found[name] = "dir"
		case e.Type() == fs.ModeSymlink:
			var target string
			target, err = fs.ReadLink(fsys, name)
			found[name] = "-> " + target
		default:
			var data []byte
			data, err = fs.ReadFile(fsys, name)
			found[name] = string(data)
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return found
}

func wantFile(tb testing.TB, fsys fs.FS, name, want string) {
	tb.Helper()
	if got, err := fs.ReadFile(fsys, name); err != nil || string(got) != want {
		tb.Fatalf("%s is %.40q, %v; want %.40q", name, got, err, want)
	}
}

// prose is text that compresses about as well as source code.
func prose(seed, size int) string {
	var text bytes.Buffer
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "value_%d = compute(%d)\n", i, (i+seed)*2654435761%1000003)
	}
	return text.String()[:size]
}

// tarOf returns the uncompressed layer that makes the changes.
func tarOf(tb testing.TB, fsys *FS, changes ...change.Change) []byte {
	tb.Helper()
	top := must(fsys.Layer(tb.Context(), changes))
	return must(io.ReadAll(must(top.Uncompressed())))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// machineCode is content that a scan does not keep.
const machineCode = "\x7fELF\x00 and more than the first bytes"

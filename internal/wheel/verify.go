package wheel

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zip"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/change"
)

// Files returns all that the wheel installs but its RECORD. The first call
// reads every file, on all cores, and compares it with that RECORD.
func (w *Wheel) Files(ctx context.Context) ([]File, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.files == nil && w.refusal == nil {
		files, err := w.verify(ctx)
		switch {
		case err == nil:
			w.files = files
		case ctx.Err() != nil:
			return nil, err // which says nothing of the wheel
		default:
			w.refusal = fmt.Errorf("%s: %w", w.Name.File, err)
		}
	}
	return w.files, w.refusal
}

// Record returns the wheel's own RECORD, which [Wheel.Files] verifies.
func (w *Wheel) Record() ([]Row, error) {
	text, err := w.readInfo("RECORD")
	if err != nil {
		return nil, err
	}
	return ParseRecord(text)
}

func (w *Wheel) verify(ctx context.Context) ([]File, error) {
	record, err := w.Record()
	if err != nil {
		return nil, err
	}
	rows := make(map[string]Row, len(record))
	for _, row := range record {
		name := path.Clean(row.Path)
		if rows[name] = row; row.Hash != "" && w.byName[name] == nil && !strings.HasSuffix(row.Path, "/") {
			return nil, fmt.Errorf("its RECORD lists %q, which it does not have", row.Path)
		}
	}
	// The signatures are of the RECORD, which installing replaces.
	entries := slices.DeleteFunc(slices.Clone(w.entries), func(entry *zip.File) bool {
		name, _ := strings.CutPrefix(entry.Name, w.DistInfo+"/RECORD")
		return name != entry.Name && (name == "" || name == ".jws" || name == ".p7s")
	})
	files := make([]File, len(entries))
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), 8) {
		group.Go(func() error {
			v := verifier{input: bufio.NewReaderSize(nil, 64<<10), inflater: flate.NewReader(nil), buffer: make([]byte, 64<<10)}
			for i := next.Add(1) - 1; i < int64(len(entries)); i = next.Add(1) - 1 {
				entry, file := entries[i], &files[i]
				var err error
				if file.Category, file.Path, err = w.place(entry.Name); err != nil {
					return err
				}
				file.Executable = entry.Mode().IsRegular() && entry.Mode()&0o111 != 0
				if file.Content, err = v.content(ctx, entry, rows[entry.Name]); err != nil {
					return fmt.Errorf("%q: %w", entry.Name, err)
				}
			}
			return nil
		})
	}
	return files, group.Wait()
}

var hashes = map[string]func() hash.Hash{"sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}

// A verifier has the buffers that one goroutine uses for all of its entries.
type verifier struct {
	input    *bufio.Reader
	inflater io.Reader
	buffer   []byte
}

// content inflates the entry itself, which tells where its deflate stream ends.
func (v *verifier) content(ctx context.Context, entry *zip.File, row Row) (change.Content, error) {
	c := change.Content{Size: int64(entry.UncompressedSize64), Open: entry.Open}
	algorithm, stated, _ := strings.Cut(row.Hash, "=")
	if hashes[algorithm] == nil {
		return c, errors.New("the wheel's RECORD has no SHA-256 or stronger hash for it")
	}
	ours := sha256.New()
	theirs, sink := ours, io.Writer(ours)
	if algorithm != "sha256" {
		theirs = hashes[algorithm]()
		sink = io.MultiWriter(ours, theirs)
	}
	r, err := v.open(entry)
	if err != nil {
		return c, err
	}
	size, err := io.CopyBuffer(sink, contextReader{ctx, io.LimitReader(r, c.Size+1)}, v.buffer)
	switch {
	case err != nil:
		return c, err
	case size != c.Size:
		return c, fmt.Errorf("it does not have the %d bytes that the zip file states", c.Size)
	case base64.RawURLEncoding.EncodeToString(theirs.Sum(nil)) != stated || row.Size != "" && row.Size != strconv.FormatInt(size, 10):
		return c, errors.New("it does not have the hash and size in the wheel's RECORD")
	}
	ours.Sum(c.SHA256[:0])
	if _, err := v.input.Peek(1); entry.Method == zip.Deflate && errors.Is(err, io.EOF) { // nothing follows the stream
		c.Deflated = func() (io.ReadCloser, error) {
			raw, err := entry.OpenRaw()
			return io.NopCloser(raw), err
		}
	}
	return c, nil
}

func (v *verifier) open(entry *zip.File) (io.Reader, error) {
	raw, err := entry.OpenRaw()
	if err != nil {
		return nil, err
	}
	v.input.Reset(raw)
	switch entry.Method {
	case zip.Store:
		return v.input, nil
	case zip.Deflate:
		return v.inflater, v.inflater.(flate.Resetter).Reset(v.input, nil)
	}
	return nil, fmt.Errorf("its compression method is number %d, where a wheel may only deflate", entry.Method)
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}

package blobtar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"runtime"

	"github.com/klauspost/compress/zstd"

	"github.com/layerpatch/layerpatch/internal/inflate"
	"github.com/layerpatch/layerpatch/internal/spool"
)

// A stream reads from a source of chunks. It skips without copying,
// which is how a scan passes over the content that it does not keep.
type stream struct {
	next  func() ([]byte, error) // the chunk is valid until the next call
	chunk []byte
	pos   int64
	err   error
}

// peek returns the rest of the current chunk, which is empty only at the end.
func (s *stream) peek() []byte {
	for len(s.chunk) == 0 && s.err == nil {
		s.chunk, s.err = s.next()
	}
	return s.chunk
}

func (s *stream) advance(n int) {
	s.chunk = s.chunk[n:]
	s.pos += int64(n)
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.peek()) == 0 {
		return 0, s.err
	}
	n := copy(p, s.chunk)
	s.advance(n)
	return n, nil
}

// Seek stops at the end or at an error, which the next Read reports.
func (s *stream) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekCurrent || offset < 0 {
		return s.pos, errors.ErrUnsupported
	}
	s.skipTo(s.pos + min(offset, math.MaxInt64-s.pos))
	return s.pos, nil
}

func (s *stream) skipTo(pos int64) {
	for s.pos < pos && len(s.peek()) > 0 {
		s.advance(int(min(pos-s.pos, int64(len(s.chunk)))))
	}
}

// finish reads to the end, where checksums and the digest are checked.
func (s *stream) finish() error {
	s.skipTo(math.MaxInt64)
	if s.err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is a broken connection
		return nil
	}
	return s.err
}

const (
	maxZstdWindow = 128 << 20 // what the zstd command accepts unasked

	// A layer may expand to freeExpansion plus maxExpansion times its size.
	freeExpansion = 4 << 30
	maxExpansion  = 100
)

// Verify reads a blob only for its size and digest.
func Verify(ctx context.Context, src Source) error {
	down, err := startDownload(ctx, src)
	if err != nil {
		return err
	}
	defer down.stop()
	return explain((&stream{next: down.Next}).finish())
}

// IsCompressed reports whether a blob that starts with these bytes is in gzip or zstd.
func IsCompressed(magic []byte) bool { return isGzip(magic) || isZstd(magic) }

// Read calls read with a blob's tar, and succeeds only if all of the blob is right.
func Read(ctx context.Context, src Source, read func(*Reader) error) error {
	down, err := startDownload(ctx, src)
	if err != nil {
		return err
	}
	stored := &stream{next: down.Next}
	if stored.peek(); src.Await != nil {
		if err := src.Await(); err != nil {
			down.stop()
			return err
		}
	}
	next, closeDecoder, err := decompress(stored, src.Alone)
	defer closeDecoder()
	defer down.stop() // first, since the decoder may be waiting for it
	if err != nil {
		return err
	}
	if next == nil {
		return explain(readToEnd(stored, read))
	}
	if err := readToEnd(&stream{next: limitExpansion(ctx, next, src.Size)}, read); err != nil {
		return explain(err)
	}
	return explain(stored.finish())
}

func readToEnd(s *stream, read func(*Reader) error) error {
	if err := read(&Reader{stream: s}); err != nil {
		return err
	}
	return s.finish()
}

// decompress picks a decoder by the magic bytes, since media types are often
// wrong. A plain tar needs none.
func decompress(stored *stream, alone bool) (next func() ([]byte, error), closeDecoder func(), err error) {
	magic := stored.peek()
	switch {
	case isGzip(magic):
		gz := inflate.NewReader(stored)
		return gz.Next, func() { gz.Close() }, nil
	case isZstd(magic):
		return decompressZstd(stored, alone)
	}
	return nil, func() {}, nil
}

// decompressZstd hands out the decoder's own buffers, which only its WriteTo shows.
func decompressZstd(stored *stream, alone bool) (next func() ([]byte, error), closeDecoder func(), err error) {
	// The decoder can spread its three stages over cores, but they overlap only with
	// many blocks between them. That takes 25 MB and a tenth more work.
	blocks := 1
	if alone && runtime.GOMAXPROCS(0) > 1 {
		blocks = 16
	}
	zr, err := zstd.NewReader(stored,
		zstd.WithDecoderMaxWindow(maxZstdWindow),
		zstd.WithDecoderConcurrency(blocks),
		zstd.IgnoreChecksum(true), // the blob's digest covers every byte
	)
	if err != nil {
		return nil, func() {}, err
	}
	pull, stop := iter.Pull2(func(yield func([]byte, error) bool) {
		_, err := zr.WriteTo(yieldWriter(yield))
		yield(nil, cmp.Or(err, io.EOF))
	})
	return func() ([]byte, error) {
		chunk, err, _ := pull()
		return chunk, err
	}, func() { stop(); zr.Close() }, nil
}

type yieldWriter func([]byte, error) bool

func (yield yieldWriter) Write(p []byte) (int, error) {
	if !yield(p, nil) {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

func isGzip(magic []byte) bool { return bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")) }

// isZstd recognises a frame, or a skippable frame (RFC 8878, 3.1).
func isZstd(magic []byte) bool {
	return bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")) ||
		len(magic) >= 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18"
}

func limitExpansion(ctx context.Context, next func() ([]byte, error), size int64) func() ([]byte, error) {
	var total int64
	return func() ([]byte, error) {
		// A few stored bytes can take long to expand, so the download's own
		// watch on the context is not enough.
		if ctx.Err() != nil {
			return nil, readError{context.Cause(ctx)}
		}
		chunk, err := next()
		if total += int64(len(chunk)); (total-freeExpansion)/maxExpansion > size {
			return nil, fmt.Errorf("%w of expansion: %d GiB plus %d times the layer's size", ErrLimit, freeExpansion>>30, maxExpansion)
		}
		return chunk, err
	}
}

// explain turns a decoder's error into ErrCorrupt or ErrLimit. Errors of the network and the disk stay as they are.
func explain(err error) error {
	if read, ok := errors.AsType[readError](err); ok {
		return read.error
	}
	switch {
	case err == nil, errors.Is(err, ErrLimit), errors.Is(err, spool.ErrNoRoom):
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%w of %d MiB for a zstd window", ErrLimit, maxZstdWindow>>20)
	}
	return fmt.Errorf("%w: not a whole tar, in gzip, zstd or plain: %w", ErrCorrupt, err)
}

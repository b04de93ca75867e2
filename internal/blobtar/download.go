// Package blobtar streams the tar in a layer's blob, in gzip, zstd or plain, and
// succeeds only if the whole blob has its size and digest. It keeps nothing.
package blobtar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ErrCorrupt means that a layer is not what its digest says, or is no layer.
var ErrCorrupt = errors.New("corrupt")

// ErrLimit means that a layer is larger in some way than any real one.
var ErrLimit = errors.New("over the limit")

// A Source is a blob, and what a manifest says about it.
type Source struct {
	Open   func() (io.ReadCloser, error)
	Digest v1.Hash
	Size   int64
	// Found, if not nil, says that the digest is not known. It is then stored there.
	Found *v1.Hash
	// Observe, if not nil, sees each chunk of the blob with its offset.
	Observe func(chunk []byte, offset int64)
	// Await, if not nil, holds decompression back. It is called when the first chunk has come.
	Await func() error
	// Alone says that no other blob will need the cores for most of the time that this one takes.
	Alone bool
}

const (
	// ChunkSize is how much of a blob is read and hashed at once.
	ChunkSize   = 256 << 10
	chunksAhead = 8
	// A job waits whenever the decoder of a lone blob does, so that one is read further ahead.
	chunksAheadAlone = 24
)

// A download reads and hashes a blob on its own goroutine, ahead of the
// decompressor. It ends in io.EOF only if size and digest are right.
type download struct {
	ctx    context.Context
	cancel context.CancelFunc
	full   chan []byte
	empty  chan []byte
	lent   []byte
	err    error // why full was closed
}

// A readError is a failure to get the blob's bytes, whatever layers of
// decoding it then passes through.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func startDownload(ctx context.Context, src Source) (*download, error) {
	hasher, err := v1.Hasher(src.Digest.Algorithm)
	if err != nil {
		return nil, err
	}
	body, err := src.Open()
	if err != nil {
		return nil, err
	}
	ahead := chunksAhead
	if src.Alone {
		ahead = chunksAheadAlone
	}
	d := &download{full: make(chan []byte, ahead), empty: make(chan []byte, ahead)}
	d.ctx, d.cancel = context.WithCancel(ctx)
	for range ahead {
		d.empty <- nil // allocated when first needed
	}
	go func() {
		defer close(d.full)
		interrupt := context.AfterFunc(d.ctx, func() { body.Close() })
		d.err = d.fill(body, hasher, src)
		if interrupt() {
			body.Close()
		}
	}()
	return d, nil
}

func (d *download) fill(body io.Reader, hasher hash.Hash, src Source) error {
	var total int64
	for {
		var chunk []byte
		select {
		case chunk = <-d.empty:
		case <-d.ctx.Done():
			return readError{context.Cause(d.ctx)}
		}
		if chunk == nil {
			chunk = make([]byte, min(ChunkSize-1, src.Size)+1)
		}
		n, err := readChunk(body, chunk[:cap(chunk)])
		if total += int64(n); total > src.Size {
			return readError{fmt.Errorf("%w: it is longer than the %d bytes that the manifest says", ErrCorrupt, src.Size)}
		}
		if err != nil && err != io.EOF { //nolint:errorlint // an error that wraps io.EOF is a broken connection
			return readError{cmp.Or(context.Cause(d.ctx), err)} // cancelling closes the body
		}
		hasher.Write(chunk[:n])
		if src.Observe != nil {
			src.Observe(chunk[:n], total-int64(n))
		}
		if err != nil {
			// The last chunk is held back until the digest is checked, so that a small blob with a
			// wrong digest is reported as that, and not as bad gzip.
			if err := src.verify(total, hasher); err != nil {
				return readError{err}
			}
			d.full <- chunk[:n]
			return io.EOF
		}
		d.full <- chunk[:n]
	}
}

// readChunk is io.ReadFull, except that it tells the end of the stream from a
// connection that broke with io.ErrUnexpectedEOF.
func readChunk(r io.Reader, chunk []byte) (n int, err error) {
	for n < len(chunk) && err == nil {
		var more int
		more, err = r.Read(chunk[n:])
		n += more
	}
	return n, err
}

// Next returns the next chunk, which is valid until the next call.
func (d *download) Next() ([]byte, error) {
	if d.lent != nil {
		d.empty <- d.lent
	}
	var ok bool
	if d.lent, ok = <-d.full; !ok {
		return nil, d.err
	}
	return d.lent, nil
}

// stop ends the download and waits for it. Next then fails instead of blocking.
func (d *download) stop() {
	d.cancel()
	for range d.full { //nolint:revive // the channel closes when the goroutine is done
	}
}

func (src Source) verify(size int64, hasher hash.Hash) error {
	if size != src.Size {
		return fmt.Errorf("%w: it is cut short at %d of %d bytes", ErrCorrupt, size, src.Size)
	}
	if got := fmt.Sprintf("%x", hasher.Sum(nil)); src.Found != nil {
		*src.Found = v1.Hash{Algorithm: src.Digest.Algorithm, Hex: got}
	} else if got != src.Digest.Hex {
		return fmt.Errorf("%w: its content has the digest %s:%s", ErrCorrupt, src.Digest.Algorithm, got)
	}
	return nil
}

package layer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A Blob is a layer as it is stored. Every v1.Layer is one.
type Blob interface {
	Digest() (v1.Hash, error)
	Size() (int64, error)
	Compressed() (io.ReadCloser, error)
}

// ErrCorrupt means that a layer is not what its digest says, or is no layer.
var ErrCorrupt = errors.New("corrupt")

const (
	chunkSize   = 256 << 10
	chunksAhead = 8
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

func startDownload(ctx context.Context, blob Blob, id identity, c *challenge) (*download, error) {
	hasher, err := v1.Hasher(id.digest.Algorithm)
	if err != nil {
		return nil, err
	}
	body, err := blob.Compressed()
	if err != nil {
		return nil, err
	}
	d := &download{full: make(chan []byte, chunksAhead), empty: make(chan []byte, chunksAhead)}
	d.ctx, d.cancel = context.WithCancel(ctx)
	for range chunksAhead {
		d.empty <- nil // allocated when first needed
	}
	go func() {
		defer close(d.full)
		interrupt := context.AfterFunc(d.ctx, func() { body.Close() })
		d.err = d.fill(body, hasher, id, c)
		if interrupt() {
			body.Close()
		}
	}()
	return d, nil
}

func (d *download) fill(body io.Reader, hasher hash.Hash, id identity, c *challenge) error {
	var total int64
	for {
		var chunk []byte
		select {
		case chunk = <-d.empty:
		case <-d.ctx.Done():
			return readError{context.Cause(d.ctx)}
		}
		if chunk == nil {
			chunk = make([]byte, min(chunkSize-1, id.size)+1)
		}
		n, err := readChunk(body, chunk[:cap(chunk)])
		if total += int64(n); total > id.size {
			return readError{fmt.Errorf("%w: it is longer than the %d bytes that the manifest says", ErrCorrupt, id.size)}
		}
		if err != nil && err != io.EOF { //nolint:errorlint // an error that wraps io.EOF is a broken connection
			return readError{cmp.Or(context.Cause(d.ctx), err)} // cancelling closes the body
		}
		hasher.Write(chunk[:n])
		c.observe(chunk[:n], total-int64(n))
		if err != nil {
			// The last chunk is held back until the digest is checked, so that a small blob with a
			// wrong digest is reported as that, and not as bad gzip.
			if err := id.verify(total, hasher); err != nil {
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

// An identity is what a manifest says about a blob.
type identity struct {
	digest v1.Hash
	size   int64
	// found, if not nil, says that the digest is not known. A download then stores it there.
	found *v1.Hash
}

func identify(blob Blob) (identity, error) {
	digest, err := blob.Digest()
	if err != nil {
		return identity{}, err
	}
	// The digest names a file in the cache, so it must be nothing but a digest.
	if _, err := v1.NewHash(digest.String()); err != nil {
		return identity{}, err
	}
	size, err := blob.Size()
	if err == nil && size < 0 {
		err = fmt.Errorf("layer %s: %w: its size is negative", digest, ErrCorrupt)
	}
	return identity{digest: digest, size: size}, err
}

func (id identity) verify(size int64, hasher hash.Hash) error {
	if size != id.size {
		return fmt.Errorf("%w: it is cut short at %d of %d bytes", ErrCorrupt, size, id.size)
	}
	if got := fmt.Sprintf("%x", hasher.Sum(nil)); id.found != nil {
		*id.found = v1.Hash{Algorithm: id.digest.Algorithm, Hex: got}
	} else if got != id.digest.Hex {
		return fmt.Errorf("%w: its content has the digest %s:%s", ErrCorrupt, id.digest.Algorithm, got)
	}
	return nil
}

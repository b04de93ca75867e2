package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/flate"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/deflate"
	"github.com/layerpatch/layerpatch/internal/spool"
)

const (
	// minDeflated is the size from which a file's own deflate stream goes into the layer. Smaller
	// files compress better together with their neighbours. Changing it changes layers' digests.
	minDeflated = 16 << 10
	// maxLayerInMemory is the size of content up to which a new layer needs no file.
	maxLayerInMemory = 16 << 20
)

func (r record) keepsItsCompression() bool {
	return r.content.Deflated != nil && r.content.Size >= minDeflated
}

// A compressor turns records into a gzipped tar, and hashes both.
type compressor struct {
	ctx      context.Context
	gzip     *deflate.Writer
	plain    io.Writer // where the tar goes besides diffID: gzip, or the CRC of a file that is compressed already
	diffID   hash.Hash
	buffer   *bufio.Reader
	inflater io.ReadCloser
}

func compress(ctx context.Context, records []record, cache Cache) (*Layer, error) {
	out, digest := spoolFor(records, cache), sha256.New()
	c := &compressor{ctx: ctx, gzip: deflate.NewWriter(io.MultiWriter(digest, out)), diffID: sha256.New()}
	c.plain = c.gzip
	if err := cmp.Or(c.writeTar(records), c.gzip.Close(), out.Flush()); err != nil {
		out.Close()
		return nil, err
	}
	return &Layer{digest: hashOf(digest), diffID: hashOf(c.diffID), gzip: out}, nil
}

func spoolFor(records []record, cache Cache) *spool.Spool {
	var size int64
	for _, r := range records {
		size += r.content.Size
	}
	if size <= maxLayerInMemory {
		return &spool.Spool{DiskErr: errNoCache}
	}
	d := cache.draft()
	d.abandon()
	return d.Spool
}

func hashOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}

// Write takes the bytes of the tar.
func (c *compressor) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	c.diffID.Write(p)
	return c.plain.Write(p)
}

func (c *compressor) writeTar(records []record) error {
	tw := tar.NewWriter(c)
	for _, r := range records {
		err := tw.WriteHeader(r.header)
		switch {
		case err != nil || r.content.Open == nil:
		case r.keepsItsCompression():
			err = c.gzip.Member(func(w io.Writer) (uint32, int64, error) { return c.copyDeflated(w, tw, r.content) })
		default:
			_, err = r.content.WriteTo(tw)
		}
		if err != nil {
			return fmt.Errorf("write /%s: %w", r.header.Name, err)
		}
	}
	return tw.Close()
}

// copyDeflated copies content's deflate stream to w, and what that stream holds to tw.
// The very bytes that go into the layer are thus the ones that are verified.
func (c *compressor) copyDeflated(w io.Writer, tw *tar.Writer, content change.Content) (crc uint32, size int64, err error) {
	stream, err := content.Deflated()
	if err != nil {
		return 0, 0, err
	}
	defer stream.Close()
	if c.inflater == nil {
		c.buffer, c.inflater = bufio.NewReaderSize(nil, 64<<10), flate.NewReader(bytes.NewReader(nil))
	}
	c.buffer.Reset(io.TeeReader(stream, w))
	if err := c.inflater.(flate.Resetter).Reset(c.buffer, nil); err != nil {
		return 0, 0, err
	}
	sum := crc32.NewIEEE()
	c.plain = sum
	content.Open = func() (io.ReadCloser, error) { return io.NopCloser(c.inflater), nil }
	size, err = content.WriteTo(tw)
	if c.plain = c.gzip; err != nil {
		return 0, 0, err
	}
	if _, err := c.buffer.ReadByte(); !errors.Is(err, io.EOF) {
		return 0, 0, cmp.Or(err, fmt.Errorf("%w: more bytes follow its deflate stream", change.ErrAltered))
	}
	return sum.Sum32(), size, nil
}

package layer

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/blobtar"
)

// These methods, with its notes, make a Scanner a store.Scanner. They serve "docker save", which
// sends an image's layers in an order of its own, and says only afterwards which they were.

// ScanAhead scans a blob of size bytes whose digest is not known yet, for a later
// Open of a [Prover] with that origin. If the cache cannot take the scan, the
// Scanner keeps it for as long as it lives.
func (s *Scanner) ScanAhead(ctx context.Context, r io.Reader, size int64, origin string) error {
	open := func() (io.ReadCloser, error) { return io.NopCloser(r), nil }
	blob := blobtar.Source{Open: open, Digest: v1.Hash{Algorithm: "sha256"}, Size: size, Found: new(v1.Hash), Alone: true}
	d := s.cache.draft()
	defer d.abandon()
	scanned, err := scanBlob(ctx, blob, origin, selection{}, d.Spool, &s.keptAhead)
	if err != nil {
		d.Close()
		return err
	}
	scanned.id.digest = *blob.Found
	if d.publish(scanned) == nil && s.grew(d.End+int64(scanned.headerBytes)) == nil && s.HasScan(scanned.id.digest) {
		s.keptAhead.refund(len(scanned.entries), scanned.headerBytes)
		d.Close()
		return nil
	}
	shared := s.acquire(scanned.id) // and never released
	if err := shared.lock.Acquire(ctx, 1); err != nil {
		d.Close()
		return err
	}
	defer shared.lock.Release(1)
	if shared.scan == nil {
		shared.scan = scanned
	} else {
		d.Close()
	}
	return nil
}

// HasScan reports whether the cache has a scan of a layer.
func (s *Scanner) HasScan(digest v1.Hash) bool {
	root, err := s.cache.open()
	if err != nil {
		return false
	}
	defer root.Close()
	_, err = root.Stat(entryName(identity{digest: digest}))
	return err == nil
}

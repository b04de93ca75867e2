package layer

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/semaphore"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/spool"
)

// A Layer is a finished layer, in gzip. With a MediaType method it is a v1.Layer.
// It needs no closing: a large one lies in a file without a name, which goes
// when the Layer is garbage collected.
type Layer struct {
	digest, diffID v1.Hash
	gzip           *spool.Spool
}

// Digest returns the hash of the compressed bytes.
func (l *Layer) Digest() (v1.Hash, error) { return l.digest, nil }

// DiffID returns the hash of the tar.
func (l *Layer) DiffID() (v1.Hash, error) { return l.diffID, nil }

// Size returns the number of compressed bytes.
func (l *Layer) Size() (int64, error) { return l.gzip.Size, nil }

// Compressed opens the layer as it is stored.
func (l *Layer) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(l.gzip, 0, l.gzip.Size)), nil
}

// Uncompressed opens the tar.
func (l *Layer) Uncompressed() (io.ReadCloser, error) {
	return gzip.NewReader(io.NewSectionReader(l.gzip, 0, l.gzip.Size))
}

// Layer returns the layer that makes the changes when it is put on top of the
// image. Its bytes depend on the image and the changes alone. All content is
// read and verified here, so the layer outlives both the FS and the content.
//
// A file keeps its owner, mode and extended attributes, and becomes one second
// newer, so that whatever was derived from it is seen to be out of date. A new
// file, link or directory has the owner and the time of the directory that it is in.
// A file or link can replace a directory only after the directory's removal.
func (f *FS) Layer(ctx context.Context, changes []change.Change) (*Layer, error) {
	records, err := f.records(changes)
	if err != nil {
		return nil, err
	}
	key, err := fingerprint(records)
	if err != nil {
		return nil, err
	}
	recent := f.scanner.written.find(key)
	if err := recent.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer recent.lock.Release(1)
	if recent.layer == nil {
		recent.layer, err = compress(ctx, records, f.scanner.cache)
	}
	return recent.layer, err
}

// fingerprint hashes all that a layer's bytes depend on, without decompressing any content.
func fingerprint(records []record) ([sha256.Size]byte, error) {
	sum := sha256.New()
	for _, r := range records {
		if err := tar.NewWriter(sum).WriteHeader(r.header); err != nil {
			return [sha256.Size]byte{}, fmt.Errorf("write /%s: %w", r.header.Name, err)
		}
		sum.Write(r.content.SHA256[:])
		if !r.keepsItsCompression() {
			continue
		}
		// Two wheels can hold the same file in different deflate streams. Either is right, so a weak hash will do.
		crc := crc32.NewIEEE()
		stream, err := r.content.Deflated()
		if err == nil {
			_, err = io.Copy(crc, stream)
			stream.Close()
		}
		if err != nil {
			return [sha256.Size]byte{}, fmt.Errorf("write /%s: %w", r.header.Name, err)
		}
		sum.Write(crc.Sum(nil))
	}
	return [sha256.Size]byte(sum.Sum(nil)), nil
}

// layersKept is enough for the platforms and variants that are patched side by side.
const layersKept = 8

// recentLayers are the last layers written, since most tags of a repository get the same one.
type recentLayers struct {
	mu   sync.Mutex
	kept []*recentLayer // the last used first
}

type recentLayer struct {
	key   [sha256.Size]byte
	lock  *semaphore.Weighted // guards layer
	layer *Layer              // nil until a caller has succeeded in writing it
}

func (r *recentLayers) find(key [sha256.Size]byte) *recentLayer {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := &recentLayer{key: key, lock: semaphore.NewWeighted(1)}
	if i := slices.IndexFunc(r.kept, func(kept *recentLayer) bool { return kept.key == key }); i >= 0 {
		found = r.kept[i]
		r.kept = slices.Delete(r.kept, i, i+1)
	}
	r.kept = slices.Insert(r.kept[:min(len(r.kept), layersKept-1)], 0, found)
	return found
}

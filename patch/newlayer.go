package patch

import (
	"bytes"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/deflate"
)

// A newLayer is the v1.Layer that holds the changes.
type newLayer struct {
	*compressedTar
	tar       []byte
	mediaType types.MediaType
}

func (l *newLayer) Digest() (v1.Hash, error)            { return l.digest, nil }
func (l *newLayer) DiffID() (v1.Hash, error)            { return l.diffID, nil }
func (l *newLayer) Size() (int64, error)                { return int64(len(l.gzip)), nil }
func (l *newLayer) MediaType() (types.MediaType, error) { return l.mediaType, nil }

func (l *newLayer) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(l.gzip)), nil
}

func (l *newLayer) Uncompressed() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(l.tar)), nil
}

// layersKept is enough for the variants that are patched side by side.
const layersKept = 8

// A layerCache keeps the last tars compressed, since most tags of a repository get the same one.
type layerCache struct {
	mu   sync.Mutex
	kept []*compressedTar // the last used first
}

type compressedTar struct {
	diffID v1.Hash

	once   sync.Once // sets the rest
	gzip   []byte
	digest v1.Hash
}

func (c *layerCache) compress(tar []byte) *compressedTar {
	t := c.entry(digestOf(tar))
	t.once.Do(func() {
		t.gzip = deflate.Gzip(tar)
		t.digest = digestOf(t.gzip)
	})
	return t
}

func (c *layerCache) entry(diffID v1.Hash) *compressedTar {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &compressedTar{diffID: diffID}
	if i := slices.IndexFunc(c.kept, func(kept *compressedTar) bool { return kept.diffID == diffID }); i >= 0 {
		t = c.kept[i]
		c.kept = slices.Delete(c.kept, i, i+1)
	}
	c.kept = slices.Insert(c.kept[:min(len(c.kept), layersKept-1)], 0, t)
	return t
}

package layer

import (
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/blobtar"
)

// A Blob is a layer as it is stored. Every v1.Layer is one.
type Blob interface {
	Digest() (v1.Hash, error)
	Size() (int64, error)
	Compressed() (io.ReadCloser, error)
}

// ErrCorrupt means that a layer is not what its digest says, or is no layer.
var ErrCorrupt = blobtar.ErrCorrupt

// An identity is what a manifest says about a blob.
type identity struct {
	digest v1.Hash
	size   int64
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

// source returns how to read and verify a blob that has this identity.
func (id identity) source(blob Blob) blobtar.Source {
	return blobtar.Source{Open: blob.Compressed, Digest: id.digest, Size: id.size}
}

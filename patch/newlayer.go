package patch

import (
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/layer"
)

// A newLayer is the v1.Layer that holds the changes.
type newLayer struct {
	*layer.Layer
	digest, diffID v1.Hash
	size           int64
	mediaType      types.MediaType
}

func describe(l *layer.Layer) *newLayer {
	top := &newLayer{Layer: l}
	top.digest, _ = l.Digest()
	top.diffID, _ = l.DiffID()
	top.size, _ = l.Size()
	return top
}

func (l *newLayer) MediaType() (types.MediaType, error) { return l.mediaType, nil }

package patch

import (
	"bytes"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A patchedImage is a v1.Image that hands out its base's own layers, so that
// whoever writes it can mount them.
type patchedImage struct {
	base             v1.Image
	top              *newLayer
	manifest, config []byte
}

func (i *patchedImage) MediaType() (types.MediaType, error) { return i.base.MediaType() }
func (i *patchedImage) RawManifest() ([]byte, error)        { return i.manifest, nil }
func (i *patchedImage) RawConfigFile() ([]byte, error)      { return i.config, nil }
func (i *patchedImage) Manifest() (*v1.Manifest, error)     { return partial.Manifest(i) }
func (i *patchedImage) ConfigFile() (*v1.ConfigFile, error) { return partial.ConfigFile(i) }
func (i *patchedImage) Digest() (v1.Hash, error)            { return digestOf(i.manifest), nil }
func (i *patchedImage) ConfigName() (v1.Hash, error)        { return digestOf(i.config), nil }
func (i *patchedImage) Size() (int64, error)                { return int64(len(i.manifest)), nil }

func (i *patchedImage) Layers() ([]v1.Layer, error) {
	layers, err := i.base.Layers()
	return append(layers[:len(layers):len(layers)], i.top), err
}

func (i *patchedImage) LayerByDigest(digest v1.Hash) (v1.Layer, error) {
	switch digest {
	case i.top.digest:
		return i.top, nil
	case digestOf(i.config):
		return partial.ConfigLayer(i)
	}
	return i.base.LayerByDigest(digest)
}

func (i *patchedImage) LayerByDiffID(diffID v1.Hash) (v1.Layer, error) {
	if diffID == i.top.diffID {
		return i.top, nil
	}
	return i.base.LayerByDiffID(diffID)
}

// A patchedIndex is a v1.ImageIndex that leaves to its base all that has not changed.
type patchedIndex struct {
	base     v1.ImageIndex
	manifest []byte
	images   map[v1.Hash]v1.Image
	indexes  map[v1.Hash]v1.ImageIndex
}

func (x *patchedIndex) MediaType() (types.MediaType, error) { return x.base.MediaType() }
func (x *patchedIndex) RawManifest() ([]byte, error)        { return x.manifest, nil }
func (x *patchedIndex) Digest() (v1.Hash, error)            { return digestOf(x.manifest), nil }
func (x *patchedIndex) Size() (int64, error)                { return int64(len(x.manifest)), nil }

func (x *patchedIndex) IndexManifest() (*v1.IndexManifest, error) {
	return v1.ParseIndexManifest(bytes.NewReader(x.manifest))
}

func (x *patchedIndex) Image(digest v1.Hash) (v1.Image, error) {
	if img, ok := x.images[digest]; ok {
		return img, nil
	}
	return x.base.Image(digest)
}

func (x *patchedIndex) ImageIndex(digest v1.Hash) (v1.ImageIndex, error) {
	if idx, ok := x.indexes[digest]; ok {
		return idx, nil
	}
	return x.base.ImageIndex(digest)
}

// Layer is how go-containerregistry asks an index for an entry that is neither image nor index.
func (x *patchedIndex) Layer(digest v1.Hash) (v1.Layer, error) {
	base, ok := x.base.(interface {
		Layer(v1.Hash) (v1.Layer, error)
	})
	if !ok {
		return nil, fmt.Errorf("the index cannot give its entry %s", digest)
	}
	return base.Layer(digest)
}

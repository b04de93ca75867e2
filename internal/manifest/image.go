package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An Image is a v1.Image with an edited manifest and config. It hands out its
// base's own layers, so that whoever writes it can mount them.
type Image struct {
	base             v1.Image
	kept             int      // how many of the base's layers it has
	top              v1.Layer // or nil
	manifest, config []byte
}

// Edit returns img as it is, ready for [Image.Push] and [Image.Pop].
func Edit(img v1.Image) (_ *Image, err error) {
	i := &Image{base: img}
	if i.manifest, err = img.RawManifest(); err != nil {
		return nil, err
	}
	if i.config, err = img.RawConfigFile(); err != nil {
		return nil, err
	}
	i.kept = len(members(newDocument(i.manifest).get("layers")))
	return i, nil
}

// Depth is the number of layers.
func (i *Image) Depth() int {
	if i.top != nil {
		return i.kept + 1
	}
	return i.kept
}

// Settings parses the config.
func (i *Image) Settings() (config Config, err error) {
	if err = json.Unmarshal(i.config, &config); err != nil {
		err = fmt.Errorf("config of %s: %w", Digest(i.manifest), err)
	}
	return config, err
}

// withManifest returns a copy with another spelling of the manifest.
func (i *Image) withManifest(raw []byte) *Image {
	edited := *i
	edited.manifest = raw
	return &edited
}

// The rest implements v1.Image.

//revive:disable:exported The interface documents these.

func (i *Image) MediaType() (types.MediaType, error) { return i.base.MediaType() }
func (i *Image) RawManifest() ([]byte, error)        { return i.manifest, nil }
func (i *Image) RawConfigFile() ([]byte, error)      { return i.config, nil }
func (i *Image) Manifest() (*v1.Manifest, error)     { return partial.Manifest(i) }
func (i *Image) ConfigFile() (*v1.ConfigFile, error) { return partial.ConfigFile(i) }
func (i *Image) Digest() (v1.Hash, error)            { return Digest(i.manifest), nil }
func (i *Image) ConfigName() (v1.Hash, error)        { return Digest(i.config), nil }
func (i *Image) Size() (int64, error)                { return int64(len(i.manifest)), nil }

func (i *Image) Layers() ([]v1.Layer, error) {
	layers, err := i.base.Layers()
	layers = slices.Clip(layers[:min(i.kept, len(layers))])
	if i.top != nil {
		layers = append(layers, i.top)
	}
	return layers, err
}

func (i *Image) LayerByDigest(digest v1.Hash) (v1.Layer, error) {
	switch {
	case i.topHas(v1.Layer.Digest, digest):
		return i.top, nil
	case digest == Digest(i.config):
		return partial.ConfigLayer(i)
	}
	return i.base.LayerByDigest(digest)
}

func (i *Image) LayerByDiffID(diffID v1.Hash) (v1.Layer, error) {
	if i.topHas(v1.Layer.DiffID, diffID) {
		return i.top, nil
	}
	return i.base.LayerByDiffID(diffID)
}

func (i *Image) topHas(hash func(v1.Layer) (v1.Hash, error), want v1.Hash) bool {
	if i.top == nil {
		return false
	}
	got, err := hash(i.top)
	return err == nil && got == want
}

package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/manifest"
)

// An Artifact is what a tag points at: a v1.Image or a v1.ImageIndex.
type Artifact = manifest.Artifact

// AsOCI returns an image or index with OCI media types in place of Docker's, for
// registries and tools that take no others. Only manifests change: layers and
// configs keep their digests. An artifact without Docker types is returned as it is.
func AsOCI(a Artifact) (Artifact, error) {
	converted, err := manifest.ToOCI(a)
	if converted == nil {
		return a, err
	}
	return converted, nil
}

// A view presents a source as go-containerregistry's types.
type view struct {
	source *Source
	relay  *Destination // where layers are also stored as they are read, if anywhere
}

func (v view) artifact(n node) Artifact {
	if n.desc.MediaType.IsIndex() {
		return &sourceIndex{v, n}
	}
	return &sourceImage{v, n}
}

// wholeSource returns the source whose top manifest a is, or nil if a is a part of one or was made here.
func wholeSource(a Artifact) *Source {
	switch a := a.(type) {
	case *sourceImage:
		return a.sourceOf(a.node)
	case *sourceIndex:
		return a.sourceOf(a.node)
	}
	return nil
}

func (v view) sourceOf(n node) *Source {
	if n.desc.Digest != v.source.Digest() {
		return nil
	}
	return v.source
}

// otherEntry returns an entry of an index that is neither an image nor an index.
func otherEntry(index v1.ImageIndex, digest v1.Hash) (v1.Layer, error) {
	layers, ok := index.(interface {
		Layer(v1.Hash) (v1.Layer, error)
	})
	if !ok {
		return nil, errors.New("an index with entries of other types needs a Layer method")
	}
	return layers.Layer(digest)
}

func (n node) Digest() (v1.Hash, error)            { return n.desc.Digest, nil }
func (n node) MediaType() (types.MediaType, error) { return n.desc.MediaType, nil }
func (n node) Size() (int64, error)                { return n.desc.Size, nil }
func (n node) RawManifest() ([]byte, error)        { return bytes.Clone(n.raw), nil }

func (n node) find(among []v1.Descriptor, digest v1.Hash) (v1.Descriptor, error) {
	i := slices.IndexFunc(among, func(desc v1.Descriptor) bool { return desc.Digest == digest })
	if i < 0 {
		return v1.Descriptor{}, fmt.Errorf("%s in manifest %s: %w", digest, n.desc.Digest, ErrNotFound)
	}
	return among[i], nil
}

// A sourceImage is an image, or any other artifact with an image's manifest.
type sourceImage struct {
	view
	node
}

func (i *sourceImage) Manifest() (*v1.Manifest, error)     { return partial.Manifest(i) }
func (i *sourceImage) ConfigFile() (*v1.ConfigFile, error) { return partial.ConfigFile(i) }

func (i *sourceImage) RawConfigFile() ([]byte, error) {
	raw, err := i.config()
	return bytes.Clone(raw), err
}

func (i *sourceImage) ConfigName() (v1.Hash, error) {
	if i.links.Config == nil {
		_, err := i.config()
		return v1.Hash{}, err
	}
	return i.links.Config.Digest, nil
}

func (i *sourceImage) Layers() ([]v1.Layer, error) {
	layers := make([]v1.Layer, len(i.links.Layers))
	for n, desc := range i.links.Layers {
		layers[n] = &sourceLayer{i.view, desc}
	}
	return layers, nil
}

func (i *sourceImage) LayerByDigest(digest v1.Hash) (v1.Layer, error) {
	desc, err := i.find(i.links.AllBlobs(), digest)
	if err != nil {
		return nil, err
	}
	return &sourceLayer{i.view, desc}, nil
}

func (i *sourceImage) LayerByDiffID(diffID v1.Hash) (v1.Layer, error) {
	digest, err := partial.DiffIDToBlob(i, diffID)
	if err != nil {
		return nil, err
	}
	return i.LayerByDigest(digest)
}

type sourceIndex struct {
	view
	node
}

func (x *sourceIndex) IndexManifest() (*v1.IndexManifest, error) {
	return v1.ParseIndexManifest(bytes.NewReader(x.raw))
}

func (x *sourceIndex) Image(digest v1.Hash) (v1.Image, error) {
	n, err := x.child(digest, false)
	if err != nil {
		return nil, err
	}
	return &sourceImage{x.view, n}, nil
}

func (x *sourceIndex) ImageIndex(digest v1.Hash) (v1.ImageIndex, error) {
	n, err := x.child(digest, true)
	if err != nil {
		return nil, err
	}
	return &sourceIndex{x.view, n}, nil
}

// Layer returns an entry that is neither an image nor an index.
func (x *sourceIndex) Layer(digest v1.Hash) (v1.Layer, error) {
	desc, err := x.find(x.links.Manifests, digest)
	if err != nil {
		return nil, err
	}
	return &sourceLayer{x.view, desc}, nil
}

func (x *sourceIndex) child(digest v1.Hash, wantIndex bool) (node, error) {
	desc, err := x.find(x.links.Manifests, digest)
	if err != nil {
		return node{}, err
	}
	if !descriptor.IsManifest(desc.MediaType) || desc.MediaType.IsIndex() != wantIndex {
		return node{}, fmt.Errorf("%s has the unexpected type %q", digest, desc.MediaType)
	}
	return x.source.child(desc)
}

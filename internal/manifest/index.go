package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An Index is a v1.ImageIndex that leaves to its base all that has not changed.
type Index struct {
	base     v1.ImageIndex
	manifest []byte
	images   map[v1.Hash]v1.Image
	indexes  map[v1.Hash]v1.ImageIndex
}

// An Entry says what becomes of one entry of an index. The zero Entry stays as it is.
type Entry struct {
	Drop bool
	New  Artifact // an image or an index
}

// EditIndex returns base with an Entry for each of its own, or nil if they change nothing.
func EditIndex(base v1.ImageIndex, entries []Entry) (*Index, error) {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Drop || e.New != nil }) {
		return nil, nil
	}
	raw, err := base.RawManifest()
	if err != nil {
		return nil, err
	}
	d := newDocument(raw)
	list := d.get("manifests")
	old := members(list)
	if len(old) != len(entries) {
		return nil, fmt.Errorf("index %s: its list of manifests is ambiguous", Digest(raw))
	}
	x := &Index{base: base, images: map[v1.Hash]v1.Image{}, indexes: map[v1.Hash]v1.ImageIndex{}}
	var kept strings.Builder
	for i, e := range entries {
		if e.Drop {
			continue
		}
		descriptor := newDocument([]byte(old[i].value.Raw))
		if e.New != nil {
			content, err := x.adopt(e.New)
			if err != nil {
				return nil, err
			}
			descriptor.forget()
			descriptor.redescribe(content)
		}
		if kept.Len() > 0 {
			kept.WriteString(d.text[end(old[i-1].value):old[i].start]) // the comma, and the space around it
		}
		kept.WriteString(descriptor.text)
	}
	d.replace(old[0].start, end(old[len(old)-1].value), kept.String())
	d.deleteWithHolder("annotations", MirrorKey) // it vouches for the old entries
	if x.manifest, err = d.bytes(); err != nil {
		return nil, fmt.Errorf("index %s: %w", Digest(raw), err)
	}
	return x, nil
}

func (x *Index) adopt(artifact Artifact) ([]byte, error) {
	content, err := artifact.RawManifest()
	switch artifact := artifact.(type) {
	case v1.Image:
		x.images[Digest(content)] = artifact
	case v1.ImageIndex:
		x.indexes[Digest(content)] = artifact
	}
	return content, err
}

// Layer is how go-containerregistry asks an index for an entry that is neither image nor index.
func (x *Index) Layer(digest v1.Hash) (v1.Layer, error) {
	base, ok := x.base.(interface {
		Layer(v1.Hash) (v1.Layer, error)
	})
	if !ok {
		return nil, fmt.Errorf("the index cannot give its entry %s", digest)
	}
	return base.Layer(digest)
}

// The rest implements v1.ImageIndex.

//revive:disable:exported The interface documents these.

func (x *Index) MediaType() (types.MediaType, error) { return x.base.MediaType() }
func (x *Index) RawManifest() ([]byte, error)        { return x.manifest, nil }
func (x *Index) Digest() (v1.Hash, error)            { return Digest(x.manifest), nil }
func (x *Index) Size() (int64, error)                { return int64(len(x.manifest)), nil }

func (x *Index) IndexManifest() (*v1.IndexManifest, error) {
	return v1.ParseIndexManifest(bytes.NewReader(x.manifest))
}

func (x *Index) Image(digest v1.Hash) (v1.Image, error) {
	if img, ok := x.images[digest]; ok {
		return img, nil
	}
	return x.base.Image(digest)
}

func (x *Index) ImageIndex(digest v1.Hash) (v1.ImageIndex, error) {
	if idx, ok := x.indexes[digest]; ok {
		return idx, nil
	}
	return x.base.ImageIndex(digest)
}

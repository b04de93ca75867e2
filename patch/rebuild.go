package patch

import (
	"bytes"
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// rebuild returns the index with its members' results, or the index itself if none has changed.
func (t *indexTree) rebuild(annotations map[string]string) (v1.ImageIndex, error) {
	raw, err := t.source.RawManifest()
	if err != nil {
		return nil, err
	}
	manifest := parseObject(raw)
	entries := manifest.list("manifests")
	if len(entries) != len(t.members) {
		return nil, fmt.Errorf("index %s: its list of manifests is ambiguous", digestOf(raw))
	}
	rebuilt := &patchedIndex{base: t.source, images: map[v1.Hash]v1.Image{}, indexes: map[v1.Hash]v1.ImageIndex{}}
	kept := []json.RawMessage{}
	for i, m := range t.members {
		if m.index == nil && m.report.Status == Dropped {
			continue
		}
		content, err := rebuilt.adopt(m)
		if err != nil {
			return nil, err
		}
		if content != nil {
			desc := manifest.parse(entries[i])
			redescribe(desc, content)
			entries[i] = desc.encode(desc.fields)
		}
		kept = append(kept, entries[i])
	}
	if len(kept) == len(entries) && len(rebuilt.images)+len(rebuilt.indexes) == 0 {
		return t.source, nil
	}
	manifest.set("manifests", kept)
	annotate(manifest, annotations)
	if rebuilt.manifest, err = manifest.bytes(); err != nil {
		return nil, fmt.Errorf("index %s: %w", digestOf(raw), err)
	}
	return rebuilt, nil
}

// A patchedIndex is a v1.ImageIndex that leaves to its base all that has not changed.
type patchedIndex struct {
	base     v1.ImageIndex
	manifest []byte
	images   map[v1.Hash]v1.Image
	indexes  map[v1.Hash]v1.ImageIndex
}

// adopt takes in a member's result and returns its manifest, or nil if it has not changed.
func (x *patchedIndex) adopt(m *member) ([]byte, error) {
	if m.index != nil {
		result, err := m.index.rebuild(nil)
		if err != nil {
			return nil, err
		}
		raw, err := result.RawManifest()
		if err != nil || result == m.index.source {
			return nil, err
		}
		x.indexes[digestOf(raw)] = result
		return raw, nil
	}
	if m.report.Status != Patched {
		return nil, nil
	}
	raw, err := m.job.result.RawManifest()
	x.images[digestOf(raw)] = m.job.result
	return raw, err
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

package patch

import (
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// rebuild returns the index with its members' results, or nil if none has changed.
func (t *indexTree) rebuild() (*patchedIndex, error) {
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
		if m.dropped() {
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
		return nil, nil
	}
	manifest.set("manifests", kept)
	if rebuilt.manifest, err = manifest.bytes(); err != nil {
		return nil, fmt.Errorf("index %s: %w", digestOf(raw), err)
	}
	return rebuilt, nil
}

// adopt takes in a member's result and returns its manifest, or nil if it has not changed.
func (x *patchedIndex) adopt(m *member) ([]byte, error) {
	if m.index != nil {
		result, err := m.index.rebuild()
		if result == nil {
			return nil, err
		}
		x.indexes[digestOf(result.manifest)] = result
		return result.manifest, nil
	}
	if m.report.Status != Patched {
		return nil, nil
	}
	x.images[digestOf(m.job.result.manifest)] = m.job.result
	return m.job.result.manifest, nil
}

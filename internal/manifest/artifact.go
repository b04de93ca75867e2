package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
)

// An Artifact is what a tag points at: a v1.Image or a v1.ImageIndex.
type Artifact interface {
	partial.Describable
	RawManifest() ([]byte, error)
}

// Digest returns the SHA-256 digest of content.
func Digest(content []byte) v1.Hash {
	sum := sha256.Sum256(content)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}

// MirrorKey is the annotation in which a mirror says what a result was made from.
const MirrorKey = "layerpatch.mirror"

// sociIndexKey ties an image to a lazy-pull index of its layers, which knows nothing of a new one.
const sociIndexKey = "com.amazon.soci.index-digest"

// Annotate returns a copy of an [Image] or [Index] with more annotations.
func Annotate(artifact Artifact, annotations map[string]string) (Artifact, error) {
	raw, err := artifact.RawManifest()
	if err != nil {
		return nil, err
	}
	d := newDocument(raw)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		d.set(annotations[key], "annotations", key)
	}
	raw, err = d.bytes()
	switch artifact := artifact.(type) {
	case *Image:
		return artifact.withManifest(raw), err
	case *Index:
		annotated := *artifact
		annotated.manifest = raw
		return &annotated, err
	}
	return nil, fmt.Errorf("a %T cannot be annotated, since it was not edited", artifact)
}

// redescribe points the descriptor at a path to new content. Doing it again with the old content takes it back.
func (d *document) redescribe(content []byte, path ...string) {
	field := func(name string) []string { return append(slices.Clip(path), name) }
	d.set(Digest(content), field("digest")...)
	d.set(len(content), field("size")...)
	if d.get(field("data")...).Exists() {
		d.set(content, field("data")...) // the content, inline
	}
}

// forget removes from the descriptor at a path what holds only for its old content.
func (d *document) forget(path ...string) {
	d.delete(append(slices.Clip(path), "urls")...)
	d.deleteWithHolder(append(slices.Clip(path), "annotations", sociIndexKey)...)
}

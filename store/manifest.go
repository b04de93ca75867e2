package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// Limits on what a source may hold.
const (
	MaxManifestSize = reghttp.MaxManifestSize
	MaxConfigSize   = 16 << 20
	// MaxIndexDepth is how many indexes may stand above an image.
	MaxIndexDepth = 8
	// MaxChildren bounds the layers of a manifest, and the entries of an index with all that it nests.
	MaxChildren = 4096
	// MaxIndexSize bounds the sum of the manifests below an index.
	MaxIndexSize = 32 << 20
)

var errSchema1 = errors.New("this is a Docker schema 1 image, which is no longer supported: convert it with skopeo copy --format v2s2")

// links are what a manifest of any type refers to.
type links struct {
	SchemaVersion int
	MediaType     types.MediaType
	Config        *v1.Descriptor
	Layers        []v1.Descriptor
	Blobs         []v1.Descriptor // of the artifact manifest in drafts of OCI 1.1
	Manifests     []v1.Descriptor
}

// parseLinks reads a manifest's descriptors, and refuses those that cannot be followed.
func parseLinks(raw []byte) (*links, error) {
	// Count first, in no memory: a descriptor can be fifty times the size of its JSON.
	var count struct{ Layers, Blobs, Manifests []struct{} }
	if err := json.Unmarshal(raw, &count); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if n := len(count.Layers) + len(count.Blobs) + len(count.Manifests); n > MaxChildren {
		return nil, fmt.Errorf("%d entries are more than the limit of %d", n, MaxChildren)
	}
	var l links
	if err := json.Unmarshal(raw, &l); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if l.SchemaVersion == 1 {
		return nil, errSchema1
	}
	if l.Config != nil && l.Config.Digest == (v1.Hash{}) {
		l.Config = nil
	}
	for _, desc := range slices.Concat(l.blobs(), l.Manifests) {
		if desc.Digest == (v1.Hash{}) || desc.Size < 0 {
			return nil, errors.New("an entry has no digest or a negative size")
		}
	}
	return &l, nil
}

func (l *links) blobs() []v1.Descriptor {
	blobs := slices.Concat(l.Layers, l.Blobs)
	if l.Config != nil {
		blobs = append(blobs, *l.Config)
	}
	return blobs
}

// mediaType believes the manifest itself, which its digest covers, before its
// label. OCI lets a manifest leave its type out, and servers mislabel.
func (l *links) mediaType(label types.MediaType) types.MediaType {
	switch {
	case l.MediaType != "" || isManifest(label):
		return cmp.Or(l.MediaType, label)
	case l.Manifests != nil:
		return types.OCIImageIndex
	case l.Config != nil || l.Layers != nil:
		return types.OCIManifestSchema1
	}
	return label
}

// isManifest tells which entries of an index a registry keeps as manifests.
// The others are blobs, such as the layers that BuildKit's cache lists there.
func isManifest(t types.MediaType) bool {
	return t.IsImage() || t.IsIndex() || strings.Contains(string(t), ".manifest.")
}

// isForeign reports whether runtimes fetch a layer from elsewhere than its registry.
// A non-distributable type does not make it so: without URLs there is nowhere else.
func isForeign(desc v1.Descriptor) bool { return len(desc.URLs) > 0 }

package descriptor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Limits on what a source may hold.
const (
	// MaxManifestSize is what the distribution specification asks registries to accept.
	MaxManifestSize = 4 << 20
	// MaxIndexDepth is how many indexes may stand above an image.
	MaxIndexDepth = 8
	// MaxChildren bounds the layers of a manifest, and the entries of an index with all that it nests.
	MaxChildren = 4096
)

// ErrSchema1 refuses the manifests of Docker before 1.10.
var ErrSchema1 = errors.New("this is a Docker schema 1 image, which is no longer supported: convert it with skopeo copy --format v2s2")

// Links are what a manifest of any type refers to.
type Links struct {
	SchemaVersion int
	MediaType     types.MediaType
	Config        *v1.Descriptor
	Layers        []v1.Descriptor
	Blobs         []v1.Descriptor // of the artifact manifest in drafts of OCI 1.1
	Manifests     []v1.Descriptor
}

// ParseLinks reads a manifest's descriptors, and refuses those that cannot be followed.
func ParseLinks(raw []byte) (*Links, error) {
	// Count first, which takes no memory: a parsed descriptor can be fifty times the size of its JSON.
	var count struct{ Layers, Blobs, Manifests []struct{} }
	if err := json.Unmarshal(raw, &count); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if n := len(count.Layers) + len(count.Blobs) + len(count.Manifests); n > MaxChildren {
		return nil, fmt.Errorf("%d entries are more than the limit of %d", n, MaxChildren)
	}
	var l Links
	if err := json.Unmarshal(raw, &l); err != nil {
		return nil, fmt.Errorf("not a manifest: %w", err)
	}
	if l.SchemaVersion == 1 {
		return nil, ErrSchema1
	}
	if l.Config != nil && l.Config.Digest == (v1.Hash{}) {
		l.Config = nil
	}
	for _, desc := range slices.Concat(l.AllBlobs(), l.Manifests) {
		if desc.Digest == (v1.Hash{}) || desc.Size < 0 {
			return nil, errors.New("an entry has no digest or a negative size")
		}
	}
	return &l, nil
}

// AllBlobs returns the layers and the config.
func (l *Links) AllBlobs() []v1.Descriptor {
	blobs := slices.Concat(l.Layers, l.Blobs)
	if l.Config != nil {
		blobs = append(blobs, *l.Config)
	}
	return blobs
}

// Type returns the manifest's media type. Its own field, which its digest covers, counts
// before label, a server's Content-Type. With neither, the type follows from its other fields.
func (l *Links) Type(label types.MediaType) types.MediaType {
	switch {
	case l.MediaType != "" || IsManifest(label):
		return cmp.Or(l.MediaType, label)
	case l.Manifests != nil:
		return types.OCIImageIndex
	case l.Config != nil || l.Layers != nil:
		return types.OCIManifestSchema1
	}
	return label
}

// IsManifest tells which entries of an index a registry keeps as manifests.
// The others are blobs, such as the layers that BuildKit's cache lists there.
func IsManifest(t types.MediaType) bool {
	return t.IsImage() || t.IsIndex() || strings.Contains(string(t), ".manifest.")
}

// IsForeign reports whether runtimes fetch a layer from elsewhere than its registry.
// A non-distributable type does not make it so: without URLs there is nowhere else.
func IsForeign(desc v1.Descriptor) bool { return len(desc.URLs) > 0 }

package mirror

import (
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A record holds the stamp of an image that had to keep its digest. It is an OCI
// artifact without a tag, found by working out its digest, so its bytes are frozen.
// Its subject keeps it alive in registries that know referrers.
//
// An image has two: one with the recipe, which shows that it is up to date, and
// one without, which still shows that it is the mirror's once the recipe has changed.
type record []byte

const (
	emptyContent    = "{}"
	emptyType       = "application/vnd.oci.empty.v1+json"
	emptyDescriptor = `{"mediaType":"` + emptyType + `",` +
		`"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2}`
	recordFormat = `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",` +
		`"artifactType":"application/vnd.layerpatch.mirror.record.v1",` +
		`"config":` + emptyDescriptor + `,"layers":[` + emptyDescriptor + `],` +
		`"subject":{"mediaType":%q,"digest":%q,"size":%d},"annotations":%s}`
)

func newRecord(subject v1.Descriptor, s stamp) record {
	annotations, _ := json.Marshal(s.annotations()) // strings cannot fail
	return fmt.Appendf(nil, recordFormat, subject.MediaType, subject.Digest, subject.Size, annotations)
}

// The methods of a partial.CompressedImageCore.

func (r record) RawManifest() ([]byte, error)      { return r, nil }
func (record) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (record) RawConfigFile() ([]byte, error)      { return []byte(emptyContent), nil }

func (record) LayerByDigest(v1.Hash) (partial.CompressedLayer, error) {
	return static.NewLayer([]byte(emptyContent), emptyType), nil
}

package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/store"
)

// A record holds the stamps of an image that cannot carry its own: a copy must keep
// its digest, and a Docker manifest list has no annotations. It is an OCI artifact
// under the tag sha256-HEX.layerpatch. The tag keeps it from garbage collection. It
// has no subject, since Quay would then never collect the image.
type record []byte

const (
	recordKey = "layerpatch.mirror.stamps"
	// maxStamps bounds a record. It has several when entries with different patches or sources get one image.
	maxStamps = 16

	emptyContent    = "{}"
	emptyType       = "application/vnd.oci.empty.v1+json"
	emptyDescriptor = `{"mediaType":"` + emptyType + `",` +
		`"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2}`
	// recordFormat takes the version, more fields, and the annotations.
	recordFormat = `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",` +
		`"artifactType":"application/vnd.layerpatch.mirror.record.v%d",` +
		`"config":` + emptyDescriptor + `,"layers":[` + emptyDescriptor + `],%s"annotations":%s}`
)

func newRecord(stamps []stamp) record {
	list, _ := json.Marshal(stamps) // strings and numbers cannot fail
	annotations, _ := json.Marshal(map[string]string{recordKey: string(list)})
	return fmt.Appendf(nil, recordFormat, 2, "", annotations)
}

// stamps returns none if the manifest is not a record.
func (r record) stamps() (stamps []stamp) {
	if json.Unmarshal([]byte(annotationOf(r, recordKey)), &stamps) != nil {
		return nil
	}
	return stamps
}

// RawManifest and the next three methods make a record a partial.CompressedImageCore.
func (r record) RawManifest() ([]byte, error)      { return r, nil }
func (record) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (record) RawConfigFile() ([]byte, error)      { return []byte(emptyContent), nil }

func (record) LayerByDigest(v1.Hash) (partial.CompressedLayer, error) {
	return static.NewLayer([]byte(emptyContent), emptyType), nil
}

func recordRef(repo repository, image v1.Hash) store.Ref {
	return repo.tag(image.Algorithm + "-" + image.Hex + ".layerpatch")
}

// isMissing is for what a destination may well lack. Artifactory then answers 403.
func isMissing(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied)
}

// readRecord returns the stamps in an image's record, newest first.
func (r *run) readRecord(ctx context.Context, repo repository, image v1.Hash) ([]stamp, error) {
	source, err := r.Destination.Open(ctx, recordRef(repo, image))
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer source.Close()
	raw, err := source.Artifact().RawManifest()
	return record(raw).stamps(), err
}

// addToRecord only warns if it fails. Without a record a tag costs a scan or needs overwrite: true, but is never wrong.
func (r *run) addToRecord(ctx context.Context, t *Tag, image v1.Hash, s stamp) {
	ref := recordRef(t.entry.To, image)
	lock, _ := r.recordLocks.LoadOrStore(ref.String(), new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	s.Version, s.From, s.Seal = stampVersion, t.entry.origin(), ""
	stamps, err := r.readRecord(ctx, t.entry.To, image)
	if err == nil && !slices.Contains(stamps, s) {
		var artifact v1.Image
		if artifact, err = partial.CompressedToImage(newRecord(append([]stamp{s}, stamps[:min(len(stamps), maxStamps-1)]...))); err == nil {
			err = r.commit(ctx, ref, artifact, nil)
		}
	}
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Str("image", t.Destination()).Err(err).
			Msg("cannot store the mirror's record: the next run may scan this image again, and replacing it may take overwrite: true")
	}
}

package mirror

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/manifest"
)

// Records of version 1 are read, and no longer written. Each has one stamp and no
// tag, so it is found by working out its digest. A copied image has two: one with
// the recipe, which shows that it is up to date, and one without, which shows that a mirror wrote it.

func recordV1(subject v1.Descriptor, s stamp) record {
	annotations, _ := json.Marshal(s.annotations()) // strings cannot fail
	field := fmt.Sprintf(`"subject":{"mediaType":%q,"digest":%q,"size":%d},`, subject.MediaType, subject.Digest, subject.Size)
	return fmt.Appendf(nil, recordFormat, 1, field, annotations)
}

// readRecordsV1 returns the most telling stamp that an image has a record of, if any.
func (r *run) readRecordsV1(ctx context.Context, t *Tag, subject v1.Descriptor) ([]stamp, error) {
	var guesses []stamp
	if subject.Digest == t.SourceDigest {
		guesses = append(guesses, stamp{Recipe: t.entry.recipe})
		if t.entry.CopyIfMissing {
			guesses = append(guesses, stamp{Recipe: t.entry.recipe, Missing: true})
		}
	}
	for _, guess := range append(guesses, stamp{}) {
		guess.Source = subject.Digest
		if _, err := r.Destination.Head(ctx, t.entry.To.digest(manifest.Digest(recordV1(subject, guess)))); !isMissing(err) {
			return []stamp{guess}, err
		}
	}
	return nil, nil
}

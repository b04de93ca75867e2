package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/partial"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/store"
)

// A destination tag belongs to the mirror of one source repository, which its stamp
// names. A mirror of another repository may take it over only while the tag is exactly
// what that mirror would write. So "from" can move to a copy of the same images.

// ErrForeign means that a destination tag holds something that this mirror did not put there.
var ErrForeign = errors.New("the mirror did not write this tag")

func errForeign(t *Tag) error {
	var whose string
	if t.Reason == reasonOtherMirror {
		whose = fmt.Sprintf(": it was mirrored from an image that is not known to come from %s", t.entry.From.Name())
	}
	return fmt.Errorf("%w%s; delete it, or add overwrite: true to the entry on line %d", ErrForeign, whose, t.entry.Line())
}

// origin stands for the entry's source repository in stamps. It is a hash, so that no image tells an internal host's name.
func (e *entry) origin() string { return manifest.Digest([]byte(e.From.Name())).Hex[:32] }

// wrote reports whether a stamp is from a mirror of the entry's source repository.
func (e *entry) wrote(s stamp) bool { return s.From == e.origin() }

// wants reports whether a stamp describes the result that the tag should have now.
func (t *Tag) wants(s stamp) bool {
	return s.Source == t.SourceDigest && s.Recipe == t.entry.recipe && (!s.Missing || t.entry.CopyIfMissing)
}

// stampsOf returns what mirrors have said of the image that the destination tag has now.
func (r *run) stampsOf(ctx context.Context, t *Tag, current store.Artifact) ([]stamp, error) {
	raw, err := current.RawManifest()
	if err != nil {
		return nil, err
	}
	var stamps []stamp
	// A copy has its source's stamp, if the source is another mirror's result.
	if s, ok := readStamp(raw); ok && t.Digest != t.SourceDigest {
		if stamps = []stamp{s}; t.entry.wrote(s) {
			return stamps, nil
		}
	}
	recorded, err := r.readRecord(ctx, t.entry.To, t.Digest)
	if err != nil || len(recorded) > 0 || slices.ContainsFunc(stamps, t.wants) {
		return append(recorded, stamps...), err
	}
	subject, err := partial.Descriptor(current)
	if err != nil {
		return nil, err
	}
	recorded, err = r.readRecordsV1(ctx, t, *subject)
	return append(recorded, stamps...), err
}

// ownStamp picks the stamp that shows an image to be this mirror's, or returns nil.
func (r *run) ownStamp(ctx context.Context, t *Tag, stamps []stamp) (*stamp, error) {
	if i := slices.IndexFunc(stamps, t.entry.wrote); i >= 0 {
		return &stamps[i], nil
	}
	// The first layerpatch named no repository. Its stamp is ours if our source has the image that it was made from.
	for _, s := range stamps {
		if s.From != "" && s.Seal == "" {
			break // another mirror has claimed the image in its record
		}
		if s.From != "" {
			continue
		}
		if _, err := r.Source.Head(ctx, t.entry.From.digest(s.Source)); !isMissing(err) {
			return &s, err
		}
	}
	return nil, nil
}

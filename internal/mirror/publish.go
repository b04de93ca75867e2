package mirror

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/store"
)

// publish points a tag at a result, unless someone has moved the tag since it was checked.
func (r *run) publish(ctx context.Context, t *Tag, res result) error {
	desc, err := partial.Descriptor(res.artifact)
	if err != nil {
		return err
	}
	if t.foreign && desc.Digest != t.Digest {
		return errForeign(t)
	}
	if desc.Digest == t.SourceDigest {
		// The image goes first, since some registries refuse a record whose subject they lack.
		if err := r.commit(ctx, t.entry.To.digest(desc.Digest), res.artifact, nil); err != nil {
			return err
		}
		r.writeRecords(ctx, t, *desc, res.stamp)
	}
	if desc.Digest == t.Digest && t.Reason != reasonDamaged {
		t.Status, t.Reason = UpToDate, ""
		return nil
	}
	if err := r.commit(ctx, t.entry.To.tag(t.to), res.artifact, &t.Digest); err != nil {
		return err
	}
	t.Status, t.Digest = res.status, desc.Digest
	zerolog.Ctx(ctx).Info().Str("image", t.Destination()).Msg(string(t.Status))
	return nil
}

// writeRecords only warns if it fails: without records a tag costs time or needs consent, but is never wrong.
func (r *run) writeRecords(ctx context.Context, t *Tag, subject v1.Descriptor, s stamp) {
	for _, s := range []stamp{{Source: s.Source}, {Source: s.Source, Recipe: s.Recipe, Missing: s.Missing}} {
		rec := newRecord(subject, s)
		artifact, err := partial.CompressedToImage(rec)
		if err == nil {
			err = r.commit(ctx, t.entry.To.digest(digestOf(rec)), artifact, nil)
		}
		if err != nil {
			zerolog.Ctx(ctx).Warn().Str("image", t.Destination()).Err(err).
				Msg("cannot store a record: the next run scans this image again, and replacing it may take overwrite: true")
			return
		}
	}
}

func (r *run) commit(ctx context.Context, ref store.Ref, artifact store.Artifact, expect *v1.Hash) error {
	dest, err := r.Destination.Create(ctx, ref, store.CreateOptions{Expect: expect})
	if err != nil {
		return err
	}
	defer dest.Close()
	_, err = dest.Commit(ctx, artifact)
	return err
}

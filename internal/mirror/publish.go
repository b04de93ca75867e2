package mirror

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/store"
)

// publish points a tag at a result, unless someone has moved the tag since it was checked.
func (r *run) publish(ctx context.Context, t *Tag, res result) error {
	raw, err := res.artifact.RawManifest()
	if err != nil {
		return err
	}
	digest, err := res.artifact.Digest()
	if err != nil {
		return err
	}
	if t.foreign && digest != t.Digest {
		return errForeign(t)
	}
	// The record goes first, so that a run that is killed leaves no tag without one.
	if s, ok := readStamp(raw); !ok || !t.entry.wrote(s) || digest == t.SourceDigest {
		r.addToRecord(ctx, t, digest, res.stamp)
	}
	if digest == t.Digest && t.Reason != reasonDamaged {
		t.Status, t.Reason = UpToDate, ""
		return nil
	}
	if err := r.commit(ctx, t.entry.To.tag(t.to), res.artifact, &t.Digest); err != nil {
		return err
	}
	t.Status, t.Digest = res.status, digest
	zerolog.Ctx(ctx).Info().Str("image", t.Destination()).Msg(string(t.Status))
	return nil
}

// tend does what is left for the tags of a group that are up to date. It claims those
// that another mirror has stamped, and copies signatures that the source has gained.
func (r *run) tend(ctx context.Context, tags []*Tag) {
	copied := map[string]error{} // by destination repository
	for _, t := range tags {
		if t.unclaimed {
			r.addToRecord(ctx, t, t.Digest, t.stamp)
		}
		if t.Digest != t.SourceDigest || t.entry.inPlace() {
			continue
		}
		to := t.entry.To.Repository
		if _, done := copied[to.Name()]; !done {
			copied[to.Name()] = r.Destination.CopyAttachments(ctx, r.Source, t.entry.From.Digest(t.Digest.String()), to)
		}
		if err := copied[to.Name()]; err != nil {
			t.fail(ctx, err)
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

package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/store"
)

// The reasons for which a tag has work left.
const (
	reasonNew         = "new tag"
	reasonMoved       = "the source has moved"
	reasonPatches     = "the patches or platforms have changed"
	reasonForeign     = "not written by the mirror"
	reasonOtherMirror = "written by a mirror of another source"
	reasonUnrecorded  = "not recorded as the mirror's: if it is not the result, it fails without overwrite: true"
	reasonPlainCopy   = "a plain copy: if it needs a patch, it fails without overwrite: true"
	reasonDenied      = "new tag, or access is denied: some registries deny a repository until it exists"
	reasonDamaged     = "an image of its index is gone"
)

// check finds out whether a tag is up to date, from a HEAD of the source and the destination's manifest.
func (r *run) check(ctx context.Context, t *Tag) error {
	var head sync.WaitGroup
	var headErr error
	head.Go(func() { t.SourceDigest, headErr = r.Source.Head(ctx, t.entry.From.tag(t.from)) })
	current, err := r.Destination.Open(ctx, t.entry.To.tag(t.to))
	head.Wait()
	if err == nil {
		defer current.Close()
		t.Digest = current.Digest()
	}
	switch {
	case headErr != nil:
		return headErr
	// Many registries deny a repository or tag that does not exist yet. If the tag does exist, the write refuses to replace it.
	case errors.Is(err, store.ErrDenied) && r.DryRun:
		t.Reason = reasonDenied
		return nil
	case isMissing(err):
		t.Reason = reasonNew
		return nil
	case err != nil:
		return err
	}
	return r.judge(ctx, t, current.Artifact())
}

// judge compares what the destination has with what it should have.
func (r *run) judge(ctx context.Context, t *Tag, current store.Artifact) error {
	stamps, err := r.stampsOf(ctx, t, current)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(stamps, t.wants); i >= 0 {
		if err := r.findChildren(ctx, t.entry.To, current); isMissing(err) {
			t.Reason = reasonDamaged
			return nil
		} else if err != nil {
			return err
		}
		t.Status, t.stamp, t.unclaimed = UpToDate, stamps[i], !slices.ContainsFunc(stamps, t.entry.wrote)
		return nil
	}
	own, err := r.ownStamp(ctx, t, stamps)
	if err != nil {
		return err
	}
	t.foreign = own == nil && !t.entry.Overwrite
	switch {
	case own != nil && own.Source != t.SourceDigest:
		t.Reason = reasonMoved
	case own != nil:
		t.Reason = reasonPatches
	case t.foreign && t.Digest == t.SourceDigest:
		t.Reason = reasonPlainCopy
	case len(stamps) > 0:
		t.Reason = reasonOtherMirror
	case t.foreign && (!takesAnnotations(current) || t.entry.Format.oci): // such a result has only its record, which may be lost
		t.Reason = reasonUnrecorded
	default:
		t.Reason = reasonForeign
	}
	return nil
}

// childrenAtOnce takes a usual index, with its attestations, in one round trip.
const childrenAtOnce = 16

// findChildren fails if a manifest below an index is gone.
// Those have no tags, so a registry's clean-up may take them.
func (r *run) findChildren(ctx context.Context, repo repository, artifact store.Artifact) error {
	idx, ok := artifact.(v1.ImageIndex)
	if !ok {
		return nil
	}
	manifest, err := idx.IndexManifest()
	if err != nil {
		return err
	}
	var heads errgroup.Group
	heads.SetLimit(childrenAtOnce)
	for _, desc := range manifest.Manifests {
		heads.Go(func() (err error) {
			switch {
			case desc.MediaType.IsImage():
				_, err = r.Destination.Head(ctx, repo.digest(desc.Digest))
			case desc.MediaType.IsIndex():
				var nested v1.ImageIndex
				if nested, err = idx.ImageIndex(desc.Digest); err == nil {
					err = r.findChildren(ctx, repo, nested)
				}
			}
			return err
		})
	}
	return heads.Wait()
}

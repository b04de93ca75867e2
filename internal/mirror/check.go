package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/store"
)

// ErrForeign means that a destination tag holds something that no mirror put there.
var ErrForeign = errors.New("the mirror did not write this tag")

func errForeign(t *Tag) error {
	return fmt.Errorf("%w; delete it, or add overwrite: true to the entry on line %d", ErrForeign, t.entry.Line())
}

// The reasons for which a tag has work left.
const (
	reasonNew       = "new tag"
	reasonMoved     = "the source has moved"
	reasonPatches   = "the patches or platforms have changed"
	reasonForeign   = "not written by the mirror"
	reasonPlainCopy = "a plain copy: if it needs a patch, it fails without overwrite: true"
	reasonDenied    = "new tag, or access is denied: some registries deny a repository until it exists"
	reasonDamaged   = "an image of its index is gone"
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
	// Many registries deny a repository that does not exist yet. If it does, only the write finds out.
	case errors.Is(err, store.ErrDenied) && r.DryRun:
		t.Reason = reasonDenied
		return nil
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrDenied):
		t.Reason = reasonNew
		return nil
	case err != nil:
		return err
	}
	return r.judge(ctx, t, current.Artifact())
}

// judge compares what the destination has with what it should have.
func (r *run) judge(ctx context.Context, t *Tag, current store.Artifact) error {
	raw, err := current.RawManifest()
	if err != nil {
		return err
	}
	found, ours := readStamp(raw)
	if !ours || t.Digest == t.SourceDigest { // a source may have another mirror's stamp
		subject, err := partial.Descriptor(current)
		if err != nil {
			return err
		}
		if found, ours, err = r.readRecords(ctx, t, *subject); err != nil {
			return err
		}
	}
	t.foreign = !ours && !t.entry.Overwrite
	switch {
	case t.foreign && t.Digest == t.SourceDigest:
		t.Reason = reasonPlainCopy
	case !ours:
		t.Reason = reasonForeign
	case found.Source != t.SourceDigest:
		t.Reason = reasonMoved
	case found.Recipe != t.entry.recipe, found.Missing && !t.entry.CopyIfMissing:
		t.Reason = reasonPatches
	default:
		err := r.findChildren(ctx, t.entry.To, current)
		if errors.Is(err, store.ErrNotFound) {
			t.Reason = reasonDamaged
			return nil
		} else if err != nil {
			return err
		}
		t.Status, t.stamp = UpToDate, found
	}
	return nil
}

// childrenAtOnce takes a usual index, with its attestations, in one round trip.
const childrenAtOnce = 16

// findChildren fails with store.ErrNotFound if a manifest below an index is gone.
// They have no tags, so a registry's clean-up may take them.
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

// readRecords returns what the records of an image say of it, if it has any.
func (r *run) readRecords(ctx context.Context, t *Tag, subject v1.Descriptor) (_ stamp, ours bool, _ error) {
	// A record can only be found by guessing it. The last guess just shows whose the image is.
	var guesses []stamp
	if subject.Digest == t.SourceDigest {
		guesses = append(guesses, stamp{Recipe: t.entry.recipe})
		if t.entry.CopyIfMissing {
			guesses = append(guesses, stamp{Recipe: t.entry.recipe, Missing: true})
		}
	}
	for _, guess := range append(guesses, stamp{}) {
		guess.Source = subject.Digest
		_, err := r.Destination.Head(ctx, t.entry.To.digest(digestOf(newRecord(subject, guess))))
		if !errors.Is(err, store.ErrNotFound) {
			return guess, err == nil, err
		}
	}
	return stamp{}, false, nil
}

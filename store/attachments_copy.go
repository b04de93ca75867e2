package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// maxAttachmentDepth is two more than the signature of an image's SBOM needs.
const maxAttachmentDepth = 4

// CopyAttachments copies the signatures, attestations and SBOMs of a manifest,
// which it reads with the client from, to a repository that has the same manifest.
// What is attached there already stays. An attachment that the destination's
// registry rejects, or that the source lists but has lost, is logged as a warning.
//
// [Destination.Commit] does this itself. Call it for what is attached later.
func (c *Client) CopyAttachments(ctx context.Context, from *Client, subject name.Digest, to name.Repository) error {
	return attachmentCopier{from: from, to: c, repo: to}.copyBelow(ctx, subject)
}

// An attachmentCopier copies attachments into one repository.
type attachmentCopier struct {
	from, to *Client
	repo     name.Repository
	depth    int
}

// copyBelow copies the attachments of subject.
func (c attachmentCopier) copyBelow(ctx context.Context, subject name.Digest) error {
	if c.depth++; c.depth > maxAttachmentDepth {
		return fmt.Errorf("the attachments of %s are nested deeper than the limit of %d", subject, maxAttachmentDepth)
	}
	wanted, err := c.from.attachments(ctx, subject)
	if err != nil || wanted.empty() {
		return err
	}
	return c.copy(ctx, wanted)
}

func (c attachmentCopier) copy(ctx context.Context, wanted *attachments) error {
	held, err := c.to.attachments(ctx, c.repo.Digest(wanted.subject.DigestStr()))
	if err != nil {
		return err
	}
	for i, suffix := range cosignSuffixes {
		// An image has one SBOM tag, whose layers are not a list to add to.
		if digest := wanted.cosign[i]; digest != (v1.Hash{}) && digest != held.cosign[i] && (suffix != ".sbom" || held.cosign[i] == v1.Hash{}) {
			source := wanted.subject.Context().Digest(digest.String())
			if err := passOver(ctx, wanted.tag(suffix), c.copyCosignTag(ctx, source, held.tag(suffix), held.cosign[i])); err != nil {
				return err
			}
		}
	}
	var added []v1.Descriptor
	for _, desc := range wanted.referrers {
		if slices.ContainsFunc(held.referrers, func(d v1.Descriptor) bool { return d.Digest == desc.Digest }) {
			continue
		}
		source := wanted.subject.Context().Digest(desc.Digest.String())
		err := c.copyReferrer(ctx, source)
		if err == nil {
			added = append(added, desc)
		} else if err = passOver(ctx, source, err); err != nil {
			return err
		}
	}
	if !held.noAPI || len(added) == 0 {
		return nil
	}
	return passOver(ctx, held.tag(""), c.putReferrers(ctx, held.tag(""), slices.Concat(held.referrers, added)))
}

// passOver turns the failures that no later run would mend into warnings.
func passOver(ctx context.Context, attachment name.Reference, err error) error {
	if errors.Is(err, ErrNotFound) || reghttp.IsRejection(err) {
		zerolog.Ctx(ctx).Warn().Stringer("image", attachment).Err(err).Msg("a signature or attestation of the source is left behind")
		return nil
	}
	return err
}

func (c attachmentCopier) copyReferrer(ctx context.Context, referrer name.Digest) error {
	source, err := c.from.Open(ctx, Ref{Transport: Registry, Name: referrer})
	if err != nil {
		return err
	}
	defer source.Close()
	if err := c.put(ctx, c.repo.Digest(referrer.DigestStr()), source.Artifact(), nil); err != nil {
		return err
	}
	return c.copyBelow(ctx, referrer)
}

// copyCosignTag adds the signatures in source to those that the tag has now, in the manifest held.
func (c attachmentCopier) copyCosignTag(ctx context.Context, source name.Digest, tag name.Tag, held v1.Hash) error {
	theirs, err := c.from.Open(ctx, Ref{Transport: Registry, Name: source})
	if err != nil {
		return err
	}
	defer theirs.Close()
	if held == (v1.Hash{}) {
		return c.put(ctx, tag, theirs.Artifact(), &held)
	}
	ours, err := c.to.Open(ctx, Ref{Transport: Registry, Name: c.repo.Digest(held.String())})
	if err != nil {
		return err
	}
	defer ours.Close()
	// Each layer is one signature or attestation, with the signature's bytes in an annotation.
	var lacking []mutate.Addendum
	for _, desc := range theirs.top.links.Layers {
		same := func(d v1.Descriptor) bool {
			return d.Digest == desc.Digest && maps.Equal(d.Annotations, desc.Annotations)
		}
		if !slices.ContainsFunc(ours.top.links.Layers, same) {
			lacking = append(lacking, mutate.Addendum{Layer: &sourceLayer{view{source: theirs}, desc}})
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	merged, err := mutate.Append(&sourceImage{view{source: ours}, ours.top}, lacking...)
	if err != nil {
		return err
	}
	return c.put(ctx, tag, merged, &held)
}

func (c attachmentCopier) put(ctx context.Context, ref name.Reference, a Artifact, expect *v1.Hash) error {
	dest, err := c.to.Create(ctx, Ref{Transport: Registry, Name: ref}, CreateOptions{Expect: expect})
	if err != nil {
		return err
	}
	defer dest.Close()
	top, err := nodeOf(a)
	if err != nil {
		return err
	}
	return (&commit{Destination: dest}).run(ctx, a, top)
}

// putReferrers writes the index that stands in for the referrers API.
func (c attachmentCopier) putReferrers(ctx context.Context, tag name.Tag, referrers []v1.Descriptor) error {
	raw, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: referrers})
	if err != nil {
		return err
	}
	desc := v1.Descriptor{MediaType: types.OCIImageIndex, Digest: manifest.Digest(raw), Size: int64(len(raw))}
	return c.to.registries.Push(c.repo).PutManifest(ctx, tag.TagStr(), desc, raw)
}

// attachmentsToCopy returns the attachments of a source and of the manifests below it, if they are to follow it here.
func (d *Destination) attachmentsToCopy(ctx context.Context, s *Source) ([]*attachments, error) {
	if s == nil || s.ref.Transport != Registry || d.ref.Transport != Registry || s.ref.samePlace(d.ref) {
		return nil, nil
	}
	var mu sync.Mutex
	var all []*attachments
	err := forEach(ctx, slices.Collect(maps.Keys(s.digests)), func(ctx context.Context, digest v1.Hash) error {
		found, err := s.client.attachments(ctx, s.ref.Name.Context().Digest(digest.String()))
		if err == nil && !found.empty() {
			mu.Lock()
			defer mu.Unlock()
			all = append(all, found)
		}
		return err
	})
	return all, err
}

package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// attachmentTimeout keeps a question that is only worth a warning from holding up the job.
const attachmentTimeout = 2 * time.Second

// cosignSuffixes end the tags under which cosign keeps an image's signatures, attestations and SBOM.
var cosignSuffixes = []string{".sig", ".att", ".sbom"}

// The attachments of a manifest are the artifacts that describe it, such as signatures.
type attachments struct {
	subject name.Digest
	// cosign has the digest of the tag with each of cosignSuffixes, or zero.
	cosign    [3]v1.Hash
	referrers []v1.Descriptor
	// noAPI says that the registry does not list referrers, so that clients keep an index of them under a tag.
	noAPI bool
	// index is the digest of that index, or zero.
	index v1.Hash
}

// Attachments names the signatures, attestations and other artifacts that refer
// to the source in its registry, as far as the registry tells within two seconds.
func (s *Source) Attachments(ctx context.Context) []string {
	if s.ref.Transport != Registry {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attachmentTimeout)
	defer cancel()
	found, _ := s.client.attachments(ctx, s.ref.Name.Context().Digest(s.Digest().String()))
	var names []string
	for i, digest := range found.cosign {
		if digest != (v1.Hash{}) {
			names = append(names, found.tag(cosignSuffixes[i]).String())
		}
	}
	for _, desc := range found.referrers {
		names = append(names, found.subject.Context().Digest(desc.Digest.String()).String())
	}
	return names
}

// tag returns the tag that is named after the subject, such as sha256-1234….sig.
func (a *attachments) tag(suffix string) name.Tag {
	return a.subject.Context().Tag(strings.Replace(a.subject.DigestStr(), ":", "-", 1) + suffix)
}

func (a *attachments) empty() bool { return a.cosign == [3]v1.Hash{} && len(a.referrers) == 0 }

// attachments finds the attachments of a manifest. With an error it returns those that it did find.
func (c *Client) attachments(ctx context.Context, subject name.Digest) (*attachments, error) {
	found, repo := &attachments{subject: subject}, c.registries.Pull(subject.Context())
	digest, err := v1.NewHash(subject.DigestStr())
	if err != nil {
		return found, err
	}
	var asking errgroup.Group
	head := func(suffix string, into *v1.Hash) {
		asking.Go(func() (err error) {
			*into, err = repo.Head(ctx, found.tag(suffix).TagStr())
			if errors.Is(err, ErrNotFound) || reghttp.IsRejection(err) { // Artifactory answers 403 for a missing tag
				return nil
			}
			return err
		})
	}
	for i, suffix := range cosignSuffixes {
		head(suffix, &found.cosign[i])
	}
	head("", &found.index)
	asking.Go(func() (err error) {
		found.referrers, err = repo.Referrers(ctx, digest)
		if found.noAPI = errors.Is(err, reghttp.ErrNoReferrersAPI); found.noAPI {
			return nil
		}
		return err
	})
	if err = asking.Wait(); err == nil && found.noAPI && found.index != (v1.Hash{}) {
		found.referrers, err = c.listedReferrers(ctx, subject.Context().Digest(found.index.String()))
	}
	// Earlier mirrors kept their records as referrers. These belong to their repository, and not to the image.
	found.referrers = slices.DeleteFunc(found.referrers, func(desc v1.Descriptor) bool {
		return strings.HasPrefix(desc.ArtifactType, "application/vnd.layerpatch.")
	})
	if err != nil {
		return found, fmt.Errorf("look for signatures: %w", err)
	}
	return found, nil
}

// listedReferrers reads the index that stands in for the referrers API.
func (c *Client) listedReferrers(ctx context.Context, index name.Digest) ([]v1.Descriptor, error) {
	source, err := c.Open(ctx, Ref{Transport: Registry, Name: index})
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return source.top.links.Manifests, nil
}

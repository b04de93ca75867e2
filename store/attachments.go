package store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// attachmentTimeout keeps a question that is only worth a warning from holding up the job.
const attachmentTimeout = 2 * time.Second

// Attachments names the signatures, attestations and other artifacts that refer
// to the source in its registry, as far as the registry tells at once.
func (s *Source) Attachments(ctx context.Context) []string {
	return s.reader.attachments(ctx, s.Digest())
}

func (r *registry) attachments(ctx context.Context, digest v1.Hash) []string {
	ctx, cancel := context.WithTimeout(ctx, attachmentTimeout)
	defer cancel()
	repo := r.image.Context()

	// Without the referrers API there is a tag named after the digest, and cosign has three more.
	suffixes := []string{"", ".sig", ".att", ".sbom"}
	names := make([]string, len(suffixes))
	var wg sync.WaitGroup
	for i, suffix := range suffixes {
		wg.Go(func() {
			tag := strings.Replace(digest.String(), ":", "-", 1) + suffix
			if _, err := r.repo.Head(ctx, tag); err == nil {
				names[i] = repo.Tag(tag).String()
			}
		})
	}
	referrers, _ := r.repo.Referrers(ctx, digest)
	wg.Wait()
	for _, desc := range referrers {
		names = append(names, repo.Digest(desc.Digest.String()).String())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

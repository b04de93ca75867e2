package store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// attachmentTimeout keeps a question that is only worth a warning from holding up the job.
const attachmentTimeout = 2 * time.Second

// Attachments names the signatures, attestations and other artifacts that refer
// to the source in its registry, as far as the registry tells at once.
func (s *Source) Attachments(ctx context.Context) []string {
	r, ok := s.reader.(*registry)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attachmentTimeout)
	defer cancel()
	repo := s.ref.Name.Context()

	// Without the referrers API there is a tag named after the digest, and cosign has three more.
	suffixes := []string{"", ".sig", ".att", ".sbom"}
	names := make([]string, len(suffixes))
	var wg sync.WaitGroup
	for i, suffix := range suffixes {
		wg.Go(func() {
			tag := strings.Replace(s.Digest().String(), ":", "-", 1) + suffix
			if _, err := r.repo.Head(ctx, tag); err == nil {
				names[i] = repo.Tag(tag).String()
			}
		})
	}
	referrers, _ := r.repo.Referrers(ctx, s.Digest())
	wg.Wait()
	for _, desc := range referrers {
		names = append(names, repo.Digest(desc.Digest.String()).String())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

package reghttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

const maxReferrerPages = 100

// ErrNoReferrersAPI means that a registry is older than OCI 1.1, as Distribution, GitLab's and GHCR are.
var ErrNoReferrersAPI = errors.New("the registry has no referrers API")

// Referrers returns the manifests that have digest as their subject, or fails with ErrNoReferrersAPI.
func (r *Repository) Referrers(ctx context.Context, digest v1.Hash) ([]v1.Descriptor, error) {
	var found []v1.Descriptor
	page := r.url("referrers/"+digest.String(), nil)
	for count := 0; page != nil; count++ {
		if count == maxReferrerPages {
			return nil, fmt.Errorf("%s has more than the limit of %d pages of referrers", r.describe(digest.String()), maxReferrerPages)
		}
		err := r.do(ctx, request{method: http.MethodGet, url: page, want: []int{http.StatusOK}}, func(resp *http.Response) error {
			data, err := readAll(resp, descriptor.MaxManifestSize)
			if err != nil {
				return err
			}
			var index v1.IndexManifest
			if err := json.Unmarshal(data, &index); err != nil {
				return transient(fmt.Errorf("not a list of referrers: %w", err), triesCorrupt)
			}
			found = append(found, index.Manifests...)
			page, err = nextPage(resp)
			return err
		})
		if count == 0 && IsRejection(err) { // the specification says 404, but a gateway may have its own answer for an unknown path
			return nil, ErrNoReferrersAPI
		} else if err != nil {
			return nil, about(err, "referrers of "+r.describe(digest.String()))
		}
	}
	return found, nil
}

package reghttp

import (
	"context"
	"encoding/json"
	"net/http"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Referrers returns the first page of the manifests that have digest as their
// subject, or none if the registry is older than OCI 1.1.
func (r *Repository) Referrers(ctx context.Context, digest v1.Hash) ([]v1.Descriptor, error) {
	var index v1.IndexManifest
	req := request{method: http.MethodGet, url: r.url("referrers/"+digest.String(), nil), want: []int{http.StatusOK}}
	err := r.do(ctx, req, func(resp *http.Response) error {
		data, err := readAll(resp, MaxManifestSize)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, &index)
	})
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	return index.Manifests, about(err, "referrers of "+r.describe(digest.String()))
}

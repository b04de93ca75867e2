package reghttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// cancelTimeout lets an interrupted program tidy up and still end within a second.
const cancelTimeout = 700 * time.Millisecond

// HasBlob reports whether the repository holds a blob.
func (r *Repository) HasBlob(ctx context.Context, digest v1.Hash) (bool, error) {
	err := r.do(ctx, request{method: http.MethodHead, url: r.url("blobs/"+digest.String(), nil), want: []int{http.StatusOK}}, nil)
	// Artifactory answers 403 for what a virtual repository lacks. If access is denied, the upload says so.
	if hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusForbidden) {
		return false, nil
	}
	return err == nil, about(err, r.describe(digest.String()))
}

// CheckPush finds out, once, whether the repository may be written to. Only
// starting an upload tells: token servers grant less than was asked without saying so.
// The call that cancels that upload goes to background, so that the caller need not wait for it.
func (r *Repository) CheckPush(ctx context.Context, background func(func())) error {
	denial, err := r.pushDenial.get(ctx, nil, func() (*error, error) {
		err := r.do(ctx, r.uploadRequest(nil), func(resp *http.Response) error {
			background(func() { r.declineUpload(ctx, resp) })
			return nil
		})
		if err != nil && !errors.Is(err, ErrDenied) {
			return nil, err // not remembered, as it may be transient
		}
		return &err, nil
	})
	if err == nil {
		err = *denial
	}
	if err != nil {
		return fmt.Errorf("push to %s: %w", r.name, err)
	}
	return nil
}

// Mount links a blob from another repository of the registry, and reports
// whether that worked. It returns no error: after any failure the caller uploads the blob.
func (r *Repository) Mount(ctx context.Context, digest v1.Hash, from name.Repository) bool {
	req := r.uploadRequest(url.Values{"mount": {digest.String()}, "from": {from.RepositoryStr()}})
	req.scopes = []string{from.Scope("pull")}
	req.want = append(req.want, http.StatusCreated)
	mounted := false
	_ = r.do(ctx, req, func(resp *http.Response) error {
		if mounted = resp.StatusCode == http.StatusCreated; !mounted {
			r.declineUpload(ctx, resp)
		}
		return nil
	})
	return mounted
}

func (r *Repository) uploadRequest(query url.Values) request {
	return request{method: http.MethodPost, url: r.url("blobs/uploads/", query), want: []int{http.StatusAccepted}}
}

// declineUpload cancels the upload that a response has opened.
func (r *Repository) declineUpload(ctx context.Context, resp *http.Response) {
	if address, err := location(resp); err == nil {
		r.cancelUpload(ctx, address)
	}
}

// cancelUpload tries once, also after ctx has ended. If it fails, the registry will purge the upload in time.
func (r *Repository) cancelUpload(ctx context.Context, address *url.URL) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	if resp, err := r.send(ctx, request{method: http.MethodDelete, url: address, want: []int{http.StatusNoContent}}); err == nil {
		discard(resp)
	}
}

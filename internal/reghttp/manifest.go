package reghttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/manifest"
)

// accepted names every type of manifest. Without the type of an index, for example,
// a registry may answer with one of its images instead.
const accepted = string(types.OCIImageIndex + ", " + types.OCIManifestSchema1 + ", " +
	types.DockerManifestList + ", " + types.DockerManifestSchema2 + ", */*")

func (r *Repository) manifestRequest(method, reference string) request {
	return request{
		method: method,
		url:    r.url("manifests/"+reference, nil),
		header: http.Header{"Accept": {accepted}},
		want:   []int{http.StatusOK},
	}
}

// describe spells a tag or a digest as a whole name.
func (r *Repository) describe(reference string) string {
	if strings.Contains(reference, ":") {
		return r.name.Name() + "@" + reference
	}
	return r.name.Name() + ":" + reference
}

// Manifest gets a manifest by tag or digest. The descriptor has the bytes as
// Data, and the digest that was asked for or else that the registry claims.
func (r *Repository) Manifest(ctx context.Context, reference string) (v1.Descriptor, error) {
	var desc v1.Descriptor
	err := r.do(ctx, r.manifestRequest(http.MethodGet, reference), func(resp *http.Response) error {
		data, err := readAll(resp, descriptor.MaxManifestSize)
		if err != nil {
			return err
		}
		mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
		desc = v1.Descriptor{MediaType: types.MediaType(mediaType), Size: int64(len(data)), Data: data}
		if desc.Digest, err = v1.NewHash(reference); err != nil {
			desc.Digest, err = claimedDigest(resp)
		}
		if err != nil {
			desc.Digest = manifest.Digest(data)
		}
		return nil
	})
	return desc, about(err, r.describe(reference))
}

func claimedDigest(resp *http.Response) (v1.Hash, error) {
	return v1.NewHash(resp.Header.Get("Docker-Content-Digest"))
}

// Head returns the digest of a manifest, with a request that does not count as a pull.
func (r *Repository) Head(ctx context.Context, reference string) (v1.Hash, error) {
	var digest v1.Hash
	err := r.do(ctx, r.manifestRequest(http.MethodHead, reference), func(resp *http.Response) error {
		digest, _ = claimedDigest(resp)
		return nil
	})
	if err == nil && digest == (v1.Hash{}) { // older registries may leave the header out
		desc, err := r.Manifest(ctx, reference)
		return desc.Digest, err
	}
	return digest, about(err, r.describe(reference))
}

// Current is Head for a tag that is about to be written, and so may well be missing.
// Artifactory answers 403 for a missing tag. That counts as descriptor.ErrNotFound if the list of tags agrees.
func (r *Repository) Current(ctx context.Context, tag string) (v1.Hash, error) {
	digest, err := r.Head(ctx, tag)
	if !hasStatus(err, http.StatusForbidden) {
		return digest, err
	}
	switch tags, listErr := r.Tags(ctx); {
	case errors.Is(listErr, ErrDenied), slices.Contains(tags, tag):
		return digest, err
	case listErr == nil, errors.Is(listErr, descriptor.ErrNotFound):
		return digest, fmt.Errorf("%s: %w", r.describe(tag), descriptor.ErrNotFound)
	default:
		return digest, fmt.Errorf("cannot tell whether %s exists, as the registry answers 403 for it: %w", r.describe(tag), listErr)
	}
}

// PutManifest stores a manifest under a tag or its digest.
func (r *Repository) PutManifest(ctx context.Context, reference string, desc v1.Descriptor, raw []byte) error {
	req := request{
		method: http.MethodPut,
		url:    r.url("manifests/"+reference, nil),
		header: http.Header{"Content-Type": {string(desc.MediaType)}},
		body:   func() io.ReadCloser { return io.NopCloser(bytes.NewReader(raw)) },
		length: int64(len(raw)),
		want:   []int{http.StatusCreated, http.StatusOK, http.StatusAccepted},
	}
	// A registry checks no digest when it is given a tag, so the tag can take bytes that
	// were damaged on the way. Once that has happened, every failure is tried again
	// as often as any is, so that the tag is not left with the damaged manifest.
	var damaged v1.Hash
	b := r.host.backoff()
	err := b.retry(ctx, func() error {
		resp, err := r.send(ctx, req)
		if err == nil {
			discard(resp)
			stored, _ := claimedDigest(resp)
			if stored.Algorithm != desc.Digest.Algorithm || stored == desc.Digest {
				return nil
			}
			damaged = stored
			return transient(fmt.Errorf("the registry stored %s instead of %s", stored, desc.Digest), triesFlaky)
		}
		if damaged != (v1.Hash{}) {
			return transient(fmt.Errorf("the registry holds the damaged manifest %s, so run again: %w", damaged, err), patience)
		}
		return manifestRefusal(err)
	})
	if hasStatus(err, http.StatusUnsupportedMediaType) && strings.HasPrefix(string(desc.MediaType), "application/vnd.docker.") {
		err = fmt.Errorf("the registry refuses Docker media types (%w); convert the image with --format oci, or with format: oci in a mirror config", err)
	}
	if err != nil {
		return fmt.Errorf("push %s: %w", r.describe(reference), err)
	}
	return nil
}

// manifestRefusal marks as transient the refusals that a sound manifest can meet. The manifest
// may have been damaged on the way. And Distribution on a file system rewrites its link to a
// blob in place, so it misses the blob while another client pushes the same one.
func manifestRefusal(err error) error {
	if answer, ok := errors.AsType[*statusError](err); ok && answer.status == http.StatusBadRequest {
		switch answer.code {
		case transport.DigestInvalidErrorCode, transport.ManifestBlobUnknownErrorCode:
			return transient(err, triesRaced)
		case transport.ManifestInvalidErrorCode:
			return transient(err, triesCorrupt)
		default:
		}
	}
	return err
}

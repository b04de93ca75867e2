package store

import (
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// A registry is the reader and the writer of one repository.
type registry struct {
	repo *reghttp.Repository
	// image is what to resolve. A writer has none.
	image name.Reference
}

func (r *registry) Resolve(ctx context.Context) (v1.Descriptor, error) {
	return r.repo.Manifest(ctx, r.image.Identifier())
}

func (r *registry) Manifest(ctx context.Context, desc v1.Descriptor) ([]byte, error) {
	fetched, err := r.repo.Manifest(ctx, desc.Digest.String())
	return fetched.Data, err
}

func (r *registry) Blob(ctx context.Context, desc v1.Descriptor, offset int64) (io.ReadCloser, error) {
	return r.repo.Blob(ctx, desc, offset), nil
}

func (r *registry) Current(ctx context.Context, tag string) (v1.Hash, error) {
	return r.repo.Current(ctx, tag)
}

func (r *registry) HasBlob(ctx context.Context, desc v1.Descriptor) (bool, error) {
	return r.repo.HasBlob(ctx, desc.Digest)
}

func (r *registry) PutBlob(ctx context.Context, desc v1.Descriptor, open descriptor.Opener) error {
	return r.repo.PutBlob(ctx, desc, open)
}

func (r *registry) PutManifest(ctx context.Context, desc v1.Descriptor, raw []byte) error {
	return r.repo.PutManifest(ctx, desc.Digest.String(), desc, raw)
}

// Publish has no lock to take, so a tag can still move between the guard and the write.
func (r *registry) Publish(ctx context.Context, desc v1.Descriptor, raw []byte, tags []string, guard ocifile.Guard) error {
	if len(tags) == 0 {
		return r.PutManifest(ctx, desc, raw)
	}
	if err := guard.Ask(ctx, r, tags); err != nil {
		return err
	}
	// The reference's own tag, tags[0], moves last, so that any failure leaves it alone.
	put := func(ctx context.Context, tag string) error { return r.repo.PutManifest(ctx, tag, desc, raw) }
	if err := forEach(ctx, tags[1:], put); err != nil {
		return err
	}
	return put(ctx, tags[0])
}

func (r *registry) Close() error { return nil }

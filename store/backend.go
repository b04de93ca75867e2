package store

import (
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A reader is one registry repository, layout or archive, opened for reading.
// It is safe for concurrent use.
type reader interface {
	// resolve finds the manifest that the reference names, or fails with ErrNotFound.
	resolve(ctx context.Context) (v1.Descriptor, error)
	// manifest returns a manifest's bytes. The caller verifies them.
	manifest(ctx context.Context, desc v1.Descriptor) ([]byte, error)
	// blob streams a blob from offset on. The caller verifies it: a scan and a
	// destination each hash what they get, and to hash it here would do so twice.
	blob(ctx context.Context, desc v1.Descriptor, offset int64) (io.ReadCloser, error)
	io.Closer
}

// An opener streams a blob from offset on, so that a write can be resumed.
type opener func(offset int64) (io.ReadCloser, error)

// A writer is one registry repository, layout or archive, opened for writing.
// It is safe for concurrent use. No tag and no file changes before publish,
// and Close removes whatever was staged on this machine.
type writer interface {
	// current returns the digest that tag has now, or fails with ErrNotFound.
	current(ctx context.Context, tag string) (v1.Hash, error)
	// hasManifest reports whether a tag or digest is known to lead to a manifest, so that it need not be written.
	hasManifest(ctx context.Context, reference string, digest v1.Hash) bool
	hasBlob(ctx context.Context, desc v1.Descriptor) (bool, error)
	// mount takes a blob from another repository without moving its bytes, and reports whether it could.
	mount(ctx context.Context, digest v1.Hash, from name.Repository) bool
	// putBlob stores a blob, unless its bytes disagree with desc.
	putBlob(ctx context.Context, desc v1.Descriptor, open opener) error
	// putManifest stores a manifest under its digest, after all that it refers to.
	putManifest(ctx context.Context, desc v1.Descriptor, raw []byte) error
	// publish stores the top manifest and points the tags at it. A guard that
	// is not nil is first asked about each tag's digest (zero if there is no
	// such tag), under the destination's lock where it has one.
	publish(ctx context.Context, desc v1.Descriptor, raw []byte, tags []string, guard tagGuard) error
	io.Closer
}

// A tagGuard refuses, with an error, to let a tag be moved from its current digest.
type tagGuard func(tag string, current v1.Hash) error

package store

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// A reader is one registry repository, layout, archive or image in an engine, opened for reading.
// It is safe for concurrent use.
type reader interface {
	// Resolve finds the manifest that the reference names, or fails with ErrNotFound.
	Resolve(ctx context.Context) (v1.Descriptor, error)
	// Manifest returns a manifest's bytes. The caller verifies them.
	Manifest(ctx context.Context, desc v1.Descriptor) ([]byte, error)
	// Blob streams a blob from offset on. The caller verifies it: a scan and a
	// destination each hash what they get, and to hash it here would do so twice.
	Blob(ctx context.Context, desc v1.Descriptor, offset int64) (io.ReadCloser, error)
	io.Closer
}

// A writer is one such place, opened for writing. Registries are written by the same steps as files.
type writer = ocifile.Writer

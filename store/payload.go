package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A payload is a blob on its way to a destination.
type payload struct {
	desc v1.Descriptor
	open func(ctx context.Context, offset int64) (io.ReadCloser, error)
	from *Source // nil for a blob that was made here
}

func payloadOf(desc v1.Descriptor, layer v1.Layer) payload {
	if l, ok := layer.(*sourceLayer); ok {
		if descriptor.IsInline(l.desc) { // the source may have it only in the manifest, so it cannot be mounted
			return payload{desc: desc, open: l.open}
		}
		return payload{desc, l.open, l.source}
	}
	return payload{desc: desc, open: func(_ context.Context, offset int64) (io.ReadCloser, error) {
		r, err := layer.Compressed()
		if err != nil {
			return nil, err
		}
		if _, err := io.CopyN(io.Discard, r, offset); err != nil {
			return nil, errors.Join(fmt.Errorf("layer %s: %w", desc.Digest, err), r.Close())
		}
		return r, nil
	}}
}

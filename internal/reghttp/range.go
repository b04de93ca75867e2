package reghttp

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ReadRange fills p with a blob's bytes from offset on, and asks for no others.
// It fails if the server ignores ranges.
func (r *Repository) ReadRange(ctx context.Context, desc v1.Descriptor, p []byte, offset int64) error {
	s := (&remoteBlob{repo: r, desc: desc}).span(offset, offset+int64(len(p)))
	defer s.close()
	for len(p) > 0 {
		n, err := s.read(ctx, p)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

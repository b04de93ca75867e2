package store

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// These methods make a sourceLayer a layer.Prover: they let it use an earlier
// scan of its digest without being read whole.

// Origin is the host of the registry or engine, or else the identity of an archive's file.
func (l *sourceLayer) Origin() string {
	switch ref := l.source.ref; {
	case descriptor.IsInline(l.desc) || len(l.desc.URLs) > 0:
		return "" // the bytes may come from the manifest or from any host
	case ref.Transport == Registry:
		return registryOrigin(ref)
	case ref.Transport == Engine:
		return l.source.engineOrigin
	case (ref.Transport == OCIArchive || ref.Transport == DockerArchive) && ref.Path != Pipe:
		return fileIdentity(ref.Path)
	}
	return ""
}

func registryOrigin(ref Ref) string { return "registry " + ref.Name.Context().RegistryStr() }

// Vouched asks the registry whether this repository has the blob. An engine that has
// the image, or an archive that has not changed, has its layers.
func (l *sourceLayer) Vouched(ctx context.Context) bool {
	vouched := l.source.has(ctx, l.desc)
	if vouched && l.relay != nil {
		l.relay.mountAhead(l) // since no read will follow
	}
	return vouched
}

func (s *Source) has(ctx context.Context, desc v1.Descriptor) bool {
	r, ok := s.reader.(*registry)
	if !ok {
		return true
	}
	// The key is not that of an upload, which may take a manifest's word for a blob.
	repo, ledger := s.ref.Name.Context(), s.client.ledger
	key := blobKey{"vouched " + repo.RegistryStr(), repo.RepositoryStr(), desc.Digest}
	if _, known := ledger.holder(key); known {
		return true
	}
	has, err := r.HasBlob(ctx, desc)
	if has && err == nil {
		ledger.record(repo, key)
	}
	return has && err == nil
}

// ReadRange fills p with the blob's bytes from offset on.
func (l *sourceLayer) ReadRange(ctx context.Context, p []byte, offset int64) error {
	if r, ok := l.source.reader.(*registry); ok {
		return r.repo.ReadRange(ctx, l.desc, p, offset)
	}
	content, err := l.content(ctx, offset)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.ReadFull(content, p)
	return err
}

// supplier names where a blob comes from. An upload is mounted into another repository
// only for the same supplier, so that an image gets no blob merely by naming its digest.
func (p payload) supplier() string {
	switch {
	case p.from == nil:
		return "from this program"
	case p.from.ref.Transport == Registry:
		return "from " + p.from.ref.Name.Context().RegistryStr()
	}
	return "from file " + p.from.ref.Path
}

func (p payload) isVouched(ctx context.Context) bool {
	return p.from == nil || p.from.has(ctx, p.desc)
}

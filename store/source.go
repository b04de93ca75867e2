package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// Limits on what a source may hold, besides those of package descriptor.
const (
	maxConfigSize = 16 << 20
	maxIndexSize  = 32 << 20 // the sum of the manifests below an index
)

// A Source is an image or an index, opened for reading. It is safe for concurrent use.
type Source struct {
	ctx    context.Context // kept, since the methods of v1.Image take none
	cancel context.CancelFunc
	client *Client
	ref    Ref
	reader reader
	top    node
	// digests are those of top and of all manifests below it.
	digests map[v1.Hash]bool
	// These are set for an image in an engine.
	imageID      v1.Hash
	engineOrigin string

	manifests sync.Map // v1.Hash to func() (node, error)
}

// A node is a verified manifest.
type node struct {
	desc  v1.Descriptor
	raw   []byte
	links *descriptor.Links
	// config reads an image's config, once. Only a source's node has it.
	config func() ([]byte, error)
}

// Open resolves ref. All else is read by digest, when it is asked for, and under ctx.
func (c *Client) Open(ctx context.Context, ref Ref) (*Source, error) {
	s := &Source{client: c, ref: ref}
	s.ctx, s.cancel = context.WithCancel(ctx)
	var err error
	switch ref.Transport {
	case Registry:
		s.reader = &registry{c.registries.Pull(ref.Name.Context()), ref.Name}
	case Engine:
		err = s.openEngine()
	default:
		s.reader, err = ocifile.Open(s.ctx, ref.file(), c.opts.Stdin)
	}
	if err != nil {
		s.cancel()
		return nil, err
	}
	if err := s.resolve(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Source) resolve() error {
	desc, err := s.reader.Resolve(s.ctx)
	if err != nil {
		return err
	}
	if s.top, err = s.load(desc); err != nil {
		return fmt.Errorf("%s: %w", s.ref, err)
	}
	if t := s.top.desc.MediaType; !t.IsImage() && !t.IsIndex() {
		return fmt.Errorf("%s is neither an image nor an index, but %q", s.ref, t)
	}
	s.digests = map[v1.Hash]bool{s.top.desc.Digest: true}
	if err := s.measure(s.top, 1, new(extent)); err != nil {
		return fmt.Errorf("%s: %w", s.ref, err)
	}
	return nil
}

// Artifact returns the image or the index.
func (s *Source) Artifact() Artifact { return view{source: s}.artifact(s.top) }

// Digest returns the digest that the reference had when it was opened.
func (s *Source) Digest() v1.Hash { return s.top.desc.Digest }

// Close stops all reads.
func (s *Source) Close() error {
	s.cancel()
	return s.reader.Close()
}

// An extent is how much stands below an index.
type extent struct {
	children int
	size     int64
}

// measure checks a tree of indexes against the limits once, so that no later walk has to.
// An entry counts each time that a walk would meet it.
func (s *Source) measure(index node, depth int, total *extent) error {
	for _, child := range index.links.Manifests {
		total.children++
		if descriptor.IsManifest(child.MediaType) {
			s.digests[child.Digest] = true
			total.size += min(child.Size, descriptor.MaxManifestSize)
		}
		switch {
		case total.children > descriptor.MaxChildren:
			return fmt.Errorf("its indexes have more than the limit of %d entries", descriptor.MaxChildren)
		case total.size > maxIndexSize:
			return fmt.Errorf("its manifests together are larger than the limit of %d MiB", maxIndexSize>>20)
		case !child.MediaType.IsIndex():
			continue
		case depth == descriptor.MaxIndexDepth:
			return fmt.Errorf("its indexes are nested deeper than the limit of %d", descriptor.MaxIndexDepth)
		}
		nested, err := s.child(child)
		if err != nil {
			return err
		}
		if err := s.measure(nested, depth+1, total); err != nil {
			return err
		}
	}
	return nil
}

// child returns an entry of an index, which is read only once.
func (s *Source) child(desc v1.Descriptor) (node, error) {
	load, _ := s.manifests.LoadOrStore(desc.Digest, sync.OnceValues(func() (node, error) { return s.load(desc) }))
	n, err := load.(func() (node, error))()
	if err != nil {
		return node{}, err
	}
	if n.desc.Size != desc.Size || n.desc.MediaType.IsIndex() != desc.MediaType.IsIndex() {
		return node{}, fmt.Errorf("manifest %s is not of the type or size that its index says", desc.Digest)
	}
	return n, nil
}

func (s *Source) load(desc v1.Descriptor) (node, error) {
	if desc.MediaType.IsSchema1() { // whose digest is not that of its bytes
		return node{}, descriptor.ErrSchema1
	}
	raw, err := fetchVerified("manifest", desc, descriptor.MaxManifestSize, func() ([]byte, error) { return s.reader.Manifest(s.ctx, desc) })
	if err != nil {
		return node{}, err
	}
	links, err := descriptor.ParseLinks(raw)
	if err != nil {
		return node{}, fmt.Errorf("manifest %s: %w", desc.Digest, err)
	}
	config := sync.OnceValues(func() ([]byte, error) { return s.config(links) })
	return node{v1.Descriptor{MediaType: links.Type(desc.MediaType), Digest: desc.Digest, Size: desc.Size}, raw, links, config}, nil
}

func (s *Source) config(links *descriptor.Links) ([]byte, error) {
	if links.Config == nil {
		return nil, errors.New("the manifest has no config")
	}
	desc := *links.Config
	return fetchVerified("config", desc, maxConfigSize, func() ([]byte, error) {
		r, err := s.reader.Blob(s.ctx, desc, 0)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		raw, err := io.ReadAll(io.LimitReader(r, desc.Size+1))
		if err != nil {
			return nil, fmt.Errorf("config %s: %w", desc.Digest, err)
		}
		return raw, nil
	})
}

// fetchVerified returns content that agrees with desc. Since damage on the way is
// likelier than damage at rest, it is fetched a second time before it is called corrupt.
func fetchVerified(kind string, desc v1.Descriptor, limit int64, fetch func() ([]byte, error)) (content []byte, err error) {
	if desc.Size > limit {
		return nil, fmt.Errorf("%s %s is larger than the limit of %d MiB", kind, desc.Digest, limit>>20)
	}
	if descriptor.IsInline(desc) {
		return desc.Data, nil
	}
	for range 2 {
		if content, err = fetch(); err != nil {
			return nil, err
		}
		if err = descriptor.Check(desc, content); err == nil {
			return content, nil
		}
	}
	return nil, fmt.Errorf("%s %w", kind, err)
}

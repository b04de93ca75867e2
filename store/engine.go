package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/engine"
	"github.com/layerpatch/layerpatch/internal/manifest"
)

// A Scanner takes in the layers of an image in a Docker engine, and is in practice the
// *layer.Scanner that the patcher has. An engine sends an image only whole, with its config
// among the layers. With a Scanner, one pass serves for both, and an image that its cache
// knows is not sent at all. Without one, the engine sends the image at least twice.
type Scanner = engine.Scanner

// parseEngineRef reads NAME[:TAG], NAME@DIGEST or an image ID, which looks like the tag of a repository called sha256.
func parseEngineRef(s string) (Ref, error) {
	parsed, err := name.ParseReference(s)
	if err != nil {
		return Ref{}, errors.New("not an image name: want docker-daemon:NAME[:TAG], with NAME in lower case")
	}
	if path, digest, ok := strings.Cut(s, "@"); ok {
		return Ref{Transport: Engine, Path: path, Tag: "@" + digest}, nil
	}
	return Ref{Transport: Engine, Path: strings.TrimSuffix(s, ":"+parsed.Identifier()), Tag: parsed.Identifier()}, nil
}

// connectEngine connects once. After a failure the next call tries again.
func (c *Client) connectEngine(ctx context.Context) (_ *engine.Engine, err error) {
	c.engineMu.Lock()
	defer c.engineMu.Unlock()
	if c.engine == nil {
		c.engine, err = engine.Connect(ctx, c.opts.UserAgent)
	}
	return c.engine, err
}

func (s *Source) openEngine() error {
	e, err := s.client.connectEngine(s.ctx)
	if err != nil {
		return err
	}
	scanner := s.client.opts.Scanner
	if scanner != nil && s.client.opts.Watch != nil {
		scanner = watchedScanner{scanner, s.client}
	}
	r, err := e.Open(s.ctx, strings.TrimPrefix(s.ref.String(), engine.Prefix+":"), scanner)
	if err != nil {
		return err
	}
	s.reader, s.imageID, s.engineOrigin = r, r.ID, e.Origin()
	return nil
}

// A watchedScanner shows Options.Watch the layers that are scanned ahead.
type watchedScanner struct {
	Scanner
	client *Client
}

func (w watchedScanner) ScanAhead(ctx context.Context, layer io.Reader, size int64, origin string) error {
	r := w.client.opts.Watch(v1.Descriptor{Size: size}, 0, io.NopCloser(layer))
	defer r.Close()
	return w.Scanner.ScanAhead(ctx, r, size, origin)
}

func (d *Destination) createInEngine() error {
	if _, pinned := d.ref.identifier(); pinned || d.ref.Path == "sha256" {
		return fmt.Errorf("%s: an image in an engine needs a tag: write to docker-daemon:NAME:TAG", d.ref)
	}
	e, err := d.client.connectEngine(d.ctx)
	if err != nil {
		return err
	}
	d.loader, err = e.Create(d.ref.Path)
	d.writer = d.loader
	return err
}

// load is Commit for an engine.
func (d *Destination) load(ctx context.Context, a Artifact) ([]string, error) {
	try := func() error {
		image, top, err := d.announce(ctx, a)
		if err != nil {
			return fmt.Errorf("%s: %w", d.ref, err)
		}
		return (&commit{Destination: d, trust: trustNothing}).run(ctx, image, top)
	}
	err := try()
	if errors.Is(err, engine.ErrWantsAll) {
		err = try()
	}
	if err != nil {
		return nil, err
	}
	names := []string{d.loader.ID().String()}
	for _, tag := range d.tags {
		names = append(names, d.ref.Path+":"+tag)
	}
	return names, nil
}

// announce picks the image that the engine is to get, and tells the loader of it.
func (d *Destination) announce(ctx context.Context, a Artifact) (v1.Image, node, error) {
	image, err := d.imageForEngine(ctx, a)
	if err != nil {
		return nil, node{}, err
	}
	top, err := nodeOf(image)
	if err != nil {
		return nil, node{}, err
	}
	config, err := image.RawConfigFile()
	if err != nil {
		return nil, node{}, err
	}
	return image, top, d.loader.Expect(ctx, top.links, config)
}

// imageForEngine takes from an index its only image, or else the one for the engine's platform.
func (d *Destination) imageForEngine(ctx context.Context, a Artifact) (v1.Image, error) {
	index, ok := a.(v1.ImageIndex)
	if !ok {
		if image, ok := a.(v1.Image); ok {
			return image, nil
		}
		return nil, errors.New("there is no image that an engine could load")
	}
	n, err := nodeOf(index)
	if err != nil {
		return nil, err
	}
	// BuildKit's attestations pose as images for an unknown platform.
	entries := slices.DeleteFunc(n.links.Manifests, func(desc v1.Descriptor) bool { return desc.Platform != nil && desc.Platform.OS == "unknown" })
	if len(entries) != 1 {
		platform, err := d.client.engine.Platform(ctx)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(desc v1.Descriptor) bool {
			return desc.Platform == nil || !manifest.Satisfies(*desc.Platform, platform)
		})
		if len(entries) == 0 {
			return nil, fmt.Errorf("the index has no image for the engine's platform, %s; choose one with --platform", platform)
		}
	}
	child, err := manifest.Child(index, entries[0])
	if err != nil {
		return nil, err
	}
	return d.imageForEngine(ctx, child)
}

// A heldLayer keeps a layer of an engine open for all requests of one upload. The engine
// may take minutes to get to that layer, and would start over for each chunk.
type heldLayer struct {
	open func(offset int64) (io.ReadCloser, error)

	mu       sync.Mutex
	r        io.ReadCloser
	position int64
	request  int // counts the readers, of which only the last may read
}

// seek is a descriptor.Opener.
func (h *heldLayer) seek(offset int64) (_ io.ReadCloser, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.request++; h.r == nil || h.position != offset {
		h.release()
		if h.r, err = h.open(offset); err != nil {
			return nil, err
		}
		h.position = offset
	}
	return io.NopCloser(heldReader{h, h.request}), nil
}

func (h *heldLayer) release() {
	if h.r != nil {
		_ = h.r.Close() // it was only read
		h.r = nil
	}
}

func (h *heldLayer) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.request++
	h.release()
}

type heldReader struct {
	*heldLayer
	own int
}

func (r heldReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own != r.request {
		return 0, io.ErrClosedPipe
	}
	n, err := r.r.Read(p)
	r.position += int64(n)
	return n, err
}

package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/engine"
	"github.com/layerpatch/layerpatch/internal/ocifile"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// CreateOptions say which tags a destination writes, and when it may.
type CreateOptions struct {
	// Tags are written besides the reference's own.
	Tags []string
	// NoClobber refuses with ErrClobber if any of the tags exists.
	NoClobber bool
	// Expect refuses with ErrTagMoved unless the reference's tag still has
	// this digest at the commit. The zero Hash means that it must not exist.
	Expect *v1.Hash
}

// A Destination is a place for one image or index. It is safe for concurrent use.
type Destination struct {
	ctx       context.Context
	cancel    context.CancelFunc
	client    *Client
	ref       Ref
	writer    writer
	repo      *reghttp.Repository // nil unless the destination is in a registry
	loader    *engine.Writer      // nil unless it is in an engine
	ledger    *ledger
	tags      []string // the reference's own first
	noClobber bool

	background sync.WaitGroup // the relays, and the end of the check for permission
	// reading ends when Commit begins. From then on no upload waits for a layer's reader.
	reading    context.Context
	endReading context.CancelFunc

	mu     sync.Mutex
	expect map[string]v1.Hash // by tag
}

// Create opens ref for writing, and fails now if it can tell that the commit would.
func (c *Client) Create(ctx context.Context, ref Ref, opts CreateOptions) (*Destination, error) {
	d := &Destination{client: c, ref: ref, noClobber: opts.NoClobber, expect: map[string]v1.Hash{}}
	own, pinned := ref.identifier()
	// A file may hold an image without a name, which has the tag "".
	if !pinned && (own != "" || len(opts.Tags) == 0) {
		d.tags = []string{own}
		if opts.Expect != nil {
			d.expect[own] = *opts.Expect
		}
	}
	for _, tag := range opts.Tags {
		// In a file, any name but the empty one will do.
		if err := descriptor.CheckTag(tag); err != nil && (tag == "" || ref.Transport == Registry || ref.Transport == Engine) {
			return nil, err
		}
		if !slices.Contains(d.tags, tag) {
			d.tags = append(d.tags, tag)
		}
	}
	d.ctx, d.cancel = context.WithCancel(ctx)
	d.reading, d.endReading = context.WithCancel(d.ctx)
	if err := d.connect(); err != nil {
		d.cancel()
		return nil, err
	}
	if err := d.firstGuard().Ask(ctx, d.writer, d.tags); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// firstGuard returns the conditions that are worth checking before any work, or nil.
func (d *Destination) firstGuard() ocifile.Guard {
	switch {
	case d.noClobber:
		return d.guard(v1.Hash{})
	case d.ref.Transport != Registry:
		// A guard makes Create look the tags up, which fails if a file cannot take one of them.
		return func(string, v1.Hash) error { return nil }
	}
	return nil
}

func (d *Destination) connect() (err error) {
	if d.ref.Transport != Registry {
		d.ledger = newLedger() // what one writer has staged is of no use to another
		if d.ref.Transport == Engine {
			return d.createInEngine()
		}
		ref := d.ref
		if _, pinned := ref.identifier(); pinned {
			ref.Tag = "" // Commit checks the digest
		}
		d.writer, err = ocifile.Create(d.ctx, ref.file(), d.client.opts.Stdout)
		return err
	}
	d.repo = d.client.registries.Push(d.ref.Name.Context())
	d.writer, d.ledger = &registry{repo: d.repo}, d.client.ledger
	return d.repo.CheckPush(d.ctx, d.background.Go)
}

// hasManifest reports whether a tag or digest is known to lead to a manifest, so that it need not
// be written. A file is always written, which mends it and may give it another form.
func (d *Destination) hasManifest(ctx context.Context, reference string, digest v1.Hash) bool {
	if d.repo == nil {
		return false
	}
	current, err := d.repo.Head(ctx, reference)
	return err == nil && current == digest
}

// Relay returns the source's artifact, with layers that are also stored here as they are read.
// If the source's own tag is among those to write, it must not move before the commit.
func (d *Destination) Relay(s *Source) Artifact {
	if d.loader != nil {
		_, _, _ = d.announce(d.ctx, s.Artifact()) // after a failure nothing is relayed, and Commit reports it
	}
	if tag, pinned := s.ref.identifier(); !pinned && s.ref.samePlace(d.ref) && slices.Contains(d.tags, tag) {
		d.mu.Lock()
		defer d.mu.Unlock()
		// "oci:dir" reads the only image, whatever its name, so nothing is known of the tag "".
		if _, ok := d.expect[tag]; !ok && tag != "" {
			d.expect[tag] = cmp.Or(s.imageID, s.Digest())
		}
	}
	return view{s, d}.artifact(s.top)
}

// guard returns the conditions for pointing tags at result, or nil if there are none.
func (d *Destination) guard(result v1.Hash) ocifile.Guard {
	d.mu.Lock()
	expect := maps.Clone(d.expect)
	d.mu.Unlock()
	if !d.noClobber && len(expect) == 0 {
		return nil
	}
	return func(tag string, current v1.Hash) error {
		want, expected := expect[tag]
		switch {
		case current == result: // nothing can be lost
		case d.noClobber && current != v1.Hash{}:
			return fmt.Errorf("%s: %w, as %s", d.ref.withTag(tag), ErrClobber, current)
		case expected && current != want:
			return fmt.Errorf("%s: %w from %s to %s meanwhile; run again", d.ref.withTag(tag), ErrTagMoved, orNothing(want), orNothing(current))
		}
		return nil
	}
}

func orNothing(digest v1.Hash) string {
	if digest == (v1.Hash{}) {
		return "nothing"
	}
	return digest.String()
}

// Close cancels open uploads, and removes what was staged on this machine.
func (d *Destination) Close() error {
	d.mu.Lock() // so that no relay starts from here on
	d.cancel()
	d.mu.Unlock()
	d.background.Wait()
	return d.writer.Close()
}

package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

// fanOut is how many entries of one manifest are worked on at once.
const fanOut = 16

// Commit stores an artifact: blobs, then the manifests below it, and the tags last.
// It returns NAME@DIGEST, followed by NAME:TAG@DIGEST for each tag. A Docker engine keeps
// no digest and takes one image of an index: there Commit returns the image's ID, followed by NAME:TAG.
//
// If the artifact is a source's own, unchanged, and goes from one registry or repository
// to another, its signatures go with it: see [Client.CopyAttachments].
func (d *Destination) Commit(ctx context.Context, a Artifact) ([]string, error) {
	d.endReading()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()

	if d.loader != nil {
		return d.load(ctx, a)
	}
	top, err := nodeOf(a)
	if err != nil {
		return nil, err
	}
	digest := top.desc.Digest
	if want, pinned := d.ref.identifier(); pinned && want != digest.String() {
		return nil, fmt.Errorf("%s: the result has another digest, %s", d.ref, digest)
	}
	err = (&commit{Destination: d, signed: wholeSource(a)}).run(ctx, a, top)
	if reghttp.IsIncomplete(err) { // a garbage collector has taken what we believed to be there
		err = (&commit{Destination: d, signed: wholeSource(a), trust: trustNothing}).run(ctx, a, top)
	}
	if err != nil {
		return nil, err
	}
	names := []string{d.ref.withTag("") + "@" + digest.String()}
	for _, tag := range d.tags {
		if tag != "" {
			names = append(names, d.ref.withTag(tag)+"@"+digest.String())
		}
	}
	return names, nil
}

// nodeOf takes an artifact's manifest as it is, and checks it against what the artifact says of it.
func nodeOf(a Artifact) (node, error) {
	raw, errRaw := a.RawManifest()
	digest, errDigest := a.Digest()
	mediaType, errType := a.MediaType()
	if err := cmp.Or(errRaw, errDigest, errType); err != nil {
		return node{}, err
	}
	desc := v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(raw))}
	if err := descriptor.Check(desc, raw); err != nil {
		return node{}, fmt.Errorf("manifest %w", err)
	}
	links, err := descriptor.ParseLinks(raw)
	return node{desc: desc, raw: raw, links: links}, err
}

// A commit is one walk over an artifact.
type commit struct {
	*Destination
	signed   *Source // whose attachments are copied too, or nil
	trust    trust
	children sync.Map // v1.Hash to func() error, since an index may list one manifest many times
}

// run stores the contents, and then writes the tags that do not have the digest yet: a
// registry with immutable tags refuses a second write. The contents are checked even if
// all tags are right, since a clean-up may have removed something below them.
func (c *commit) run(ctx context.Context, a Artifact, top node) error {
	var settled sync.Map
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.putContents(groupCtx, a, top) })
	group.Go(func() error {
		return forEach(groupCtx, c.tags, func(ctx context.Context, tag string) error {
			if c.hasManifest(ctx, tag, top.desc.Digest) {
				settled.Store(tag, nil)
			}
			return nil
		})
	})
	var attached []*attachments
	group.Go(func() (err error) {
		attached, err = c.attachmentsToCopy(groupCtx, c.signed)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := c.putAttachments(ctx, top, attached); err != nil {
		return err
	}
	tags := slices.DeleteFunc(slices.Clone(c.tags), func(tag string) bool {
		_, ok := settled.Load(tag)
		return ok
	})
	if len(tags) == 0 && len(c.tags) > 0 {
		return nil
	}
	return top.explain(c.writer.Publish(ctx, top.desc, top.raw, tags, c.guard(top.desc.Digest)))
}

// putAttachments comes before the tags move, so that no tag is ever without its signatures.
func (c *commit) putAttachments(ctx context.Context, top node, attached []*attachments) error {
	if len(attached) == 0 {
		return nil
	}
	// The subject goes first, since GitLab refuses a referrer whose subject it lacks.
	if !c.hasManifest(ctx, top.desc.Digest.String(), top.desc.Digest) {
		if err := c.writer.PutManifest(ctx, top.desc, top.raw); err != nil {
			return top.explain(err)
		}
	}
	return forEach(ctx, attached, attachmentCopier{from: c.signed.client, to: c.client, repo: c.ref.Name.Context(), depth: 1}.copy)
}

// explain names a manifest's foreign layer in a registry's refusal of that manifest.
// Distribution, for one, answers only "500 Internal Server Error".
func (n node) explain(err error) error {
	if i := slices.IndexFunc(n.links.Layers, descriptor.IsForeign); i >= 0 && reghttp.IsAnswer(err) && !errors.Is(err, ErrDenied) {
		return fmt.Errorf("%w; the image has the %s, and the registry may be set to refuse those", err, foreignName(n.links.Layers[i]))
	}
	return err
}

// putContents stores all that a manifest refers to.
func (c *commit) putContents(ctx context.Context, a Artifact, n node) error {
	switch a := a.(type) {
	case v1.ImageIndex:
		return forEach(ctx, n.links.Manifests, func(ctx context.Context, desc v1.Descriptor) error {
			put, _ := c.children.LoadOrStore(desc.Digest, sync.OnceValue(func() error { return c.putChild(ctx, a, desc) }))
			return put.(func() error)()
		})
	case v1.Image:
		return forEach(ctx, n.links.AllBlobs(), func(ctx context.Context, desc v1.Descriptor) error {
			if descriptor.IsForeign(desc) && !c.ref.holdsForeignLayers() {
				return nil
			}
			blob, err := blobOf(a, n, desc)
			if err != nil {
				return err
			}
			return aboutLayer(desc, c.store(ctx, blob, c.trust))
		})
	}
	return fmt.Errorf("%s is neither an image nor an index", n.desc.Digest)
}

func blobOf(img v1.Image, n node, desc v1.Descriptor) (payload, error) {
	_, carried := img.(*sourceImage)
	if !carried && n.links.Config != nil && desc.Digest == n.links.Config.Digest {
		raw, err := img.RawConfigFile()
		open := func(_ context.Context, offset int64) (io.ReadCloser, error) { return openBytes(raw)(offset) }
		return payload{desc: desc, open: open}, cmp.Or(err, descriptor.Check(desc, raw))
	}
	layer, err := img.LayerByDigest(desc.Digest)
	return payloadOf(desc, layer), err
}

func (c *commit) putChild(ctx context.Context, index v1.ImageIndex, desc v1.Descriptor) error {
	child, err := manifest.Child(index, desc)
	if err != nil {
		return err
	} else if child == nil {
		return c.putOther(ctx, index, desc)
	}
	return c.putManifest(ctx, child, desc)
}

// putOther stores an entry of an index that is of a type unknown to us.
func (c *commit) putOther(ctx context.Context, index v1.ImageIndex, desc v1.Descriptor) error {
	if descriptor.IsForeign(desc) {
		return nil
	}
	layer, err := otherEntry(index, desc.Digest)
	if err != nil {
		return err
	}
	carried, ok := layer.(*sourceLayer)
	if !ok || !descriptor.IsManifest(desc.MediaType) {
		return c.store(ctx, payloadOf(desc, layer), c.trust)
	}
	n, err := carried.source.child(desc)
	if err != nil {
		return err
	}
	return c.putManifest(ctx, carried.artifact(n), desc)
}

func (c *commit) putManifest(ctx context.Context, a Artifact, desc v1.Descriptor) error {
	n, err := nodeOf(a)
	if err != nil {
		return err
	}
	if n.desc.Digest != desc.Digest || n.desc.Size != desc.Size {
		return fmt.Errorf("the index lists %s, but holds %s", desc.Digest, n.desc.Digest)
	}
	// An image that is there has its blobs. An index that is there may have lost its untagged images to a clean-up.
	if c.trust == trustRecords && !n.desc.MediaType.IsIndex() && c.hasManifest(ctx, desc.Digest.String(), desc.Digest) {
		return nil
	}
	if err := c.putContents(ctx, a, n); err != nil {
		return err
	}
	return n.explain(c.writer.PutManifest(ctx, n.desc, n.raw))
}

// forEach calls f for several items at once, and stops at the first error.
func forEach[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fanOut)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return f(ctx, item)
		})
	}
	return group.Wait()
}

package patch

import (
	"context"
	"fmt"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/layer"
)

// Index returns idx with the rules applied to each of its images. What is not
// an image to patch is carried over, and what describes an image that has
// changed, such as an attestation, is dropped. The report lists both.
func (p *Patcher) Index(ctx context.Context, idx v1.ImageIndex) (v1.ImageIndex, *Report, error) {
	top, err := p.readIndex(ctx, idx, new(atomic.Int64))
	if err != nil {
		return nil, nil, err
	}
	leaves := top.leaves()
	if err := p.patchAll(ctx, candidatesOf(leaves)); err != nil {
		return nil, nil, err
	}
	p.dropStale(leaves)
	report := &Report{Images: reportsOf(leaves)}
	if err := p.conclude(report); err != nil {
		return nil, report, err
	}
	if p.opts.DryRun {
		return idx, report, nil
	}
	result, err := top.rebuild()
	switch {
	case err != nil:
		return nil, nil, err
	case result == nil:
		return idx, report, nil
	}
	return result, report, nil
}

// rebuild returns the index with its members' results, or nil if none has changed.
func (t *indexTree) rebuild() (*manifest.Index, error) {
	entries := make([]manifest.Entry, len(t.members))
	for i, m := range t.members {
		switch {
		case m.dropped():
			entries[i].Drop = true
		case m.index != nil:
			nested, err := m.index.rebuild()
			if err != nil {
				return nil, err
			}
			if nested != nil {
				entries[i].New = nested
			}
		case m.report.Status == Patched:
			entries[i].New = m.image.result
		}
	}
	return manifest.EditIndex(t.source, entries)
}

// An indexTree is an index and all below it.
type indexTree struct {
	source  v1.ImageIndex
	members []*member
}

// A member is one entry of an index: another index, or a leaf with a report.
type member struct {
	desc   v1.Descriptor
	index  *indexTree
	image  *candidate // if the leaf has an image's manifest, and that was read
	report *ImageReport
}

// maxMembers bounds an index with all that is nested in it.
const maxMembers = 4096

func (p *Patcher) readIndex(ctx context.Context, idx v1.ImageIndex, members *atomic.Int64) (*indexTree, error) {
	list, err := idx.IndexManifest()
	if err != nil {
		return nil, err
	}
	if members.Add(int64(len(list.Manifests))) > maxMembers {
		return nil, fmt.Errorf("%w of %d entries in an index", layer.ErrLimit, maxMembers)
	}
	t := &indexTree{source: idx}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(imagesAtOnce)
	for _, desc := range list.Manifests {
		m := &member{desc: desc}
		t.members = append(t.members, m)
		group.Go(func() error { return p.readMember(ctx, idx, m, members) })
	}
	return t, group.Wait()
}

func (p *Patcher) readMember(ctx context.Context, idx v1.ImageIndex, m *member, members *atomic.Int64) error {
	m.report = &ImageReport{Digest: m.desc.Digest.String(), Status: Carried, Reason: reasonNoImage}
	platform := m.platform()
	if platform != nil {
		m.report.Platform = platform.String()
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case m.desc.MediaType.IsIndex():
		nested, err := idx.ImageIndex(m.desc.Digest)
		if err == nil {
			m.index, err = p.readIndex(ctx, nested, members)
		}
		return err
	// What the index says is enough for these two, which a partial copy of it lacks.
	case platform != nil && platform.OS == unknownOS && len(m.describes()) > 0:
	case platform != nil && platform.OS != unknownOS && !manifest.IsChosen(*platform, p.opts.Platforms):
		m.report.Reason, m.report.platform = reasonUnchosen, platform
	case m.desc.MediaType.IsImage():
		img, err := idx.Image(m.desc.Digest)
		if err != nil {
			return err
		}
		if m.image, err = p.newCandidate(img, platform); err == nil {
			m.report = m.image.report
		}
		return err
	case m.desc.MediaType.IsSchema1():
		return fmt.Errorf("%s is in Docker's schema 1, which cannot be patched; convert it with skopeo copy --format v2s2", m.desc.Digest)
	}
	return nil
}

func (t *indexTree) leaves() []*member {
	var leaves []*member
	for _, m := range t.members {
		if m.index != nil {
			leaves = append(leaves, m.index.leaves()...)
		} else {
			leaves = append(leaves, m)
		}
	}
	return leaves
}

func candidatesOf(leaves []*member) []*candidate {
	var candidates []*candidate
	for _, leaf := range leaves {
		if leaf.image != nil {
			candidates = append(candidates, leaf.image)
		}
	}
	return candidates
}

func reportsOf(leaves []*member) []*ImageReport {
	var reports []*ImageReport
	for _, leaf := range leaves {
		reports = append(reports, leaf.report)
	}
	return reports
}

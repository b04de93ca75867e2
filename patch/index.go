package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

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
	if err := p.runJobs(ctx, jobsOf(leaves)); err != nil {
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
	if result.manifest, err = p.annotate(result.manifest, report); err != nil {
		return nil, nil, err
	}
	return result, report, nil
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
	job    *imageJob // if the leaf has an image's manifest, and that was read
	report *ImageReport
}

// maxMembers bounds an index with all that is nested in it.
const maxMembers = 4096

func (p *Patcher) readIndex(ctx context.Context, idx v1.ImageIndex, members *atomic.Int64) (*indexTree, error) {
	manifest, err := idx.IndexManifest()
	if err != nil {
		return nil, err
	}
	if members.Add(int64(len(manifest.Manifests))) > maxMembers {
		return nil, fmt.Errorf("%w of %d entries in an index", layer.ErrLimit, maxMembers)
	}
	t := &indexTree{source: idx}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(imagesAtOnce)
	for _, desc := range manifest.Manifests {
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
	case platform != nil && platform.OS != unknownOS && !p.Chooses(*platform):
		m.report.Reason, m.report.platform = reasonUnchosen, platform
	case m.desc.MediaType.IsImage():
		img, err := idx.Image(m.desc.Digest)
		if err != nil {
			return err
		}
		if m.job, err = p.newJob(img, platform); err == nil {
			m.report = m.job.report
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

func jobsOf(leaves []*member) []*imageJob {
	var jobs []*imageJob
	for _, leaf := range leaves {
		if leaf.job != nil {
			jobs = append(jobs, leaf.job)
		}
	}
	return jobs
}

func reportsOf(leaves []*member) []*ImageReport {
	var reports []*ImageReport
	for _, leaf := range leaves {
		reports = append(reports, leaf.report)
	}
	return reports
}

// dropStale marks the leaves that have no place in the new index.
func (p *Patcher) dropStale(leaves []*member) {
	gone := map[string]bool{} // digests, and the platforms of the patched images
	for _, leaf := range leaves {
		if p.opts.DropOthers && leaf.report.Reason == reasonUnchosen {
			leaf.report.Status = Dropped
		}
		if leaf.report.Status == Patched || leaf.report.Status == Dropped {
			gone[leaf.report.Digest], gone[leaf.architecture()] = true, true
		}
	}
	for _, leaf := range leaves {
		if leaf.report.Status != Carried {
			continue
		}
		subjects := leaf.describes()
		if i := slices.IndexFunc(subjects, func(digest string) bool { return gone[digest] }); i >= 0 {
			leaf.report.Status, leaf.report.Reason = Dropped, "it describes the unpatched image "+subjects[i]
		} else if leaf.isNydus() && gone[leaf.architecture()] {
			leaf.report.Status, leaf.report.Reason = Dropped, "it is a nydus copy of the unpatched image"
		}
	}
}

// subjectKeys are the annotations by which BuildKit, SOCI and nydus name the image that they describe.
var subjectKeys = []string{"vnd.docker.reference.digest", "com.amazon.soci.image-manifest-digest", "containerd.io/snapshot/nydus-source-digest"}

// describes returns the digests of the images that a leaf is about.
func (m *member) describes() []string {
	var digests []string
	annotations := []map[string]string{m.desc.Annotations}
	if m.job != nil {
		annotations = append(annotations, m.job.manifest.Annotations)
		if subject := m.job.manifest.Subject; subject != nil {
			digests = append(digests, subject.Digest.String())
		}
	}
	for _, set := range annotations {
		for _, key := range subjectKeys {
			if set[key] != "" {
				digests = append(digests, set[key])
			}
		}
	}
	return digests
}

func (m *member) isNydus() bool {
	return strings.Contains(m.desc.ArtifactType, "nydus") ||
		m.desc.Platform != nil && slices.Contains(m.desc.Platform.OSFeatures, "nydus.remoteimage.v1")
}

// platform returns the index's word for the member's platform, if it has one.
func (m *member) platform() *v1.Platform {
	if m.desc.Platform == nil || m.desc.Platform.OS == "" {
		return nil
	}
	return m.desc.Platform
}

// dropped reports whether a leaf is dropped, or all that an index had.
func (m *member) dropped() bool {
	if m.index == nil {
		return m.report.Status == Dropped
	}
	return len(m.index.members) > 0 && !slices.ContainsFunc(m.index.members, func(inner *member) bool { return !inner.dropped() })
}

func (m *member) architecture() string {
	if m.desc.Platform == nil {
		return ""
	}
	return m.desc.Platform.OS + "/" + m.desc.Platform.Architecture
}

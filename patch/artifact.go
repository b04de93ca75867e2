package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"

	"github.com/layerpatch/layerpatch/layer"
)

// An Artifact is what a tag points at: a v1.Image or a v1.ImageIndex.
type Artifact interface {
	partial.Describable
	RawManifest() ([]byte, error)
}

// Apply calls [Patcher.Image] or [Patcher.Index], whichever fits.
func (p *Patcher) Apply(ctx context.Context, artifact Artifact) (Artifact, *Report, error) {
	switch artifact := artifact.(type) {
	case v1.ImageIndex:
		return p.Index(ctx, artifact)
	case v1.Image:
		return p.Image(ctx, artifact)
	}
	return nil, nil, errNeither(artifact)
}

func errNeither(artifact Artifact) error {
	mediaType, err := artifact.MediaType()
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: %s is neither an image nor an index", ErrMissing, mediaType)
}

// Files opens an image's file system, unpatched. Of an index it takes the
// chosen platform: linux/amd64 if several are, and otherwise the first.
func (p *Patcher) Files(ctx context.Context, artifact Artifact) (*layer.FS, error) {
	var jobs []*imageJob
	var report Report
	switch artifact := artifact.(type) {
	case v1.ImageIndex:
		top, err := p.readIndex(ctx, artifact, new(atomic.Int64))
		if err != nil {
			return nil, err
		}
		leaves := top.leaves()
		jobs, report.Images = jobsOf(leaves), reportsOf(leaves)
	case v1.Image:
		job, err := p.newJob(artifact, nil)
		if err != nil {
			return nil, err
		}
		jobs, report.Images = []*imageJob{job}, []*ImageReport{job.report}
	default:
		return nil, errNeither(artifact)
	}

	jobs = slices.DeleteFunc(jobs, func(job *imageJob) bool { return job.report.Status == Carried })
	if len(jobs) == 0 {
		return nil, report.Missing()
	}
	if err := p.absentPlatforms(report.Images); err != nil && !p.opts.AllowAbsentPlatforms {
		return nil, err
	}
	usual := slices.IndexFunc(jobs, func(job *imageJob) bool { return strings.HasPrefix(job.report.Platform, "linux/amd64") })
	return p.open(ctx, jobs[max(usual, 0)])
}

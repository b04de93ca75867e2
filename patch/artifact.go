package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/layer"
)

// An Artifact is what a tag points at: a v1.Image or a v1.ImageIndex.
type Artifact = manifest.Artifact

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

// Files opens the file system, unpatched, of the image that [Patcher.Choose] takes.
func (p *Patcher) Files(ctx context.Context, artifact Artifact) (*layer.FS, error) {
	c, err := p.choose(ctx, artifact)
	if err != nil {
		return nil, err
	}
	return p.open(ctx, c.source, c.manifest.Layers)
}

// Choose returns an image as it is, and of an index the chosen platform:
// linux/amd64 if several are, and otherwise the first.
func (p *Patcher) Choose(ctx context.Context, artifact Artifact) (v1.Image, error) {
	c, err := p.choose(ctx, artifact)
	if err != nil {
		return nil, err
	}
	return c.source, nil
}

func (p *Patcher) choose(ctx context.Context, artifact Artifact) (*candidate, error) {
	var candidates []*candidate
	var report Report
	switch artifact := artifact.(type) {
	case v1.ImageIndex:
		top, err := p.readIndex(ctx, artifact, new(atomic.Int64))
		if err != nil {
			return nil, err
		}
		leaves := top.leaves()
		candidates, report.Images = candidatesOf(leaves), reportsOf(leaves)
	case v1.Image:
		c, err := p.newCandidate(artifact, nil)
		if err != nil {
			return nil, err
		}
		candidates, report.Images = []*candidate{c}, []*ImageReport{c.report}
	default:
		return nil, errNeither(artifact)
	}

	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool { return c.report.Status == Carried })
	if len(candidates) == 0 {
		return nil, report.Missing()
	}
	if err := p.absentPlatforms(report.Images); err != nil && !p.opts.AllowAbsentPlatforms {
		return nil, err
	}
	usual := slices.IndexFunc(candidates, func(c *candidate) bool { return strings.HasPrefix(c.report.Platform, "linux/amd64") })
	return candidates[max(usual, 0)], nil
}

package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

// A result is what a group's tags are to point at.
type result struct {
	artifact store.Artifact
	stamp    stamp
	status   Status
	report   *patch.Report
}

// result patches what the job has opened, unless that is a result already. The report comes with an error too.
func (j *job) result(ctx context.Context, opened store.Artifact) (res result, err error) {
	e := j.lead.entry
	res = result{artifact: opened, status: Copied, stamp: stamp{Source: j.lead.SourceDigest, From: e.origin(), Recipe: e.recipe}}
	if j.lead.Status == UpToDate { // such as the release that "latest" has moved to
		res.stamp = j.lead.stamp
		if j.lead.Digest != j.lead.SourceDigest {
			res.status = Patched
		}
		return res, nil
	}
	if res.stamp.Anchor, err = anchorOf(opened, e.options.Platforms); err != nil {
		return res, err
	}
	if e.Format.oci {
		if res.artifact, err = store.AsOCI(opened); err != nil {
			return res, err
		}
	}
	if err := j.patching.Acquire(ctx, 1); err != nil {
		return res, err
	}
	defer j.patching.Release(1)

	err = j.apply(ctx, &res)
	return res, err
}

// apply runs the entry's rules on res.artifact, and fills in the rest of res.
func (j *job) apply(ctx context.Context, res *result) error {
	e := j.lead.entry
	patched, report, err := j.patchers[e].Apply(ctx, res.artifact)
	if res.report = report; err != nil {
		if errors.Is(err, patch.ErrMissing) && report != nil && e.copyWouldHelp(report) {
			return fmt.Errorf("%w; to mirror such images too, add copy-if-missing: true", err)
		}
		return err
	}
	if err := report.AbsentPlatforms(); err != nil {
		zerolog.Ctx(ctx).Warn().Str("image", j.lead.Source()).Err(err).Msg("mirrored without some of its entry's platforms")
	}
	res.artifact, res.stamp.Missing = patched, report.Missing() != nil
	if report.Changed && takesAnnotations(patched) {
		if res.artifact, err = res.stamp.seal(patched); err != nil {
			return err
		}
		if image, ok := res.artifact.(*manifest.Image); ok {
			digest, _ := image.Digest() // it is in memory
			report.Images[0].NewDigest = digest.String()
		}
	}
	if slices.ContainsFunc(report.Images, func(image *patch.ImageReport) bool { return image.Status == patch.Patched }) {
		res.status = Patched
	}
	return nil
}

// copyWouldHelp reports whether what is missing is a package, and not the entry's platforms.
func (e *entry) copyWouldHelp(report *patch.Report) bool {
	return len(e.Platforms) == 0 || slices.ContainsFunc(report.Images, func(image *patch.ImageReport) bool { return len(image.Missing) > 0 })
}

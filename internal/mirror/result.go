package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/store"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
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
	res = result{artifact: opened, status: Copied, stamp: stamp{Source: j.lead.SourceDigest, Recipe: e.recipe}}
	if j.lead.Status == UpToDate { // such as the release that "latest" has moved to
		res.stamp = j.lead.stamp
		if j.lead.Digest != j.lead.SourceDigest {
			res.status = Patched
		}
		return res, nil
	}
	if res.stamp.Anchor, err = anchorOf(opened); err != nil {
		return res, err
	}
	if err := j.patching.Acquire(ctx, 1); err != nil {
		return res, err
	}
	defer j.patching.Release(1)

	err = j.apply(ctx, opened, &res, nil)
	if !errors.Is(err, patch.ErrMissing) || res.report == nil {
		return res, err
	}
	searched := slices.ContainsFunc(res.report.Images, func(image *patch.ImageReport) bool { return len(image.Missing) > 0 })
	switch {
	case !searched && len(e.Platforms) > 0:
		return res, err // the platforms that it does have may need the patch
	case !e.CopyIfMissing:
		return res, fmt.Errorf("%w; to mirror such images too, add copy-if-missing: true", err)
	}
	res.stamp.Missing, err = true, nil
	if searched { // the rules that did find their package still apply, and so do the platforms
		err = j.apply(ctx, opened, &res, idleRules(res.report))
	}
	return res, err
}

// apply runs the entry's rules, but for some, and fills in res.
func (j *job) apply(ctx context.Context, source store.Artifact, res *result, without []string) error {
	blank := res.stamp
	blank.Seal = blank.blankSeal()
	opts := j.lead.entry.options
	opts.Scanner, opts.Annotations, opts.Skip = j.scanner, blank.annotations(), slices.Concat(opts.Skip, without)
	patcher, err := patch.New(opts)
	if err != nil {
		return err
	}
	patched, report, err := patcher.Apply(ctx, source)
	if res.report = report; err != nil || !report.Changed {
		return err
	}
	if res.artifact, err = res.stamp.seal(patched); err != nil {
		return err
	}
	for _, image := range report.Images {
		if image.Status == patch.Patched {
			res.status = Patched
		}
	}
	if sealed, ok := res.artifact.(imageWith); ok {
		report.Images[0].NewDigest = sealed.digest().String()
	}
	return nil
}

// idleRules names the rules that missed their package in some image, and changed nothing in any.
func idleRules(report *patch.Report) []string {
	var idle []string
	applied := map[string]bool{}
	for _, image := range report.Images {
		for _, missing := range image.Missing {
			idle = append(idle, missing.Rule)
		}
		for _, o := range image.Outcomes {
			applied[o.Rule] = applied[o.Rule] || o.Outcome == rewrite.Applied
		}
	}
	return slices.DeleteFunc(idle, func(rule string) bool { return applied[rule] })
}

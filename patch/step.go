package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/takeoff"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/rewrite"
)

// patchImage takes off what is to go, plans the rules on what is left, and pushes the changes as one step.
func (p *Patcher) patchImage(ctx context.Context, c *candidate, fsys *layer.FS) error {
	image, err := manifest.Edit(c.source)
	if err != nil {
		return err
	}
	start := &takeoff.Result{Image: image, FS: fsys, Subject: plan.Subject{FS: fsys, Top: ".", Image: &c.config}}
	start, err = p.takeOff(ctx, start, c.report, func(choice takeoff.Choice) (*takeoff.Result, error) {
		return takeoff.FromImage(ctx, image, fsys, choice)
	})
	if start == nil {
		return err
	}
	made, err := p.plan(ctx, start, c.report, func(job plan.Job) (*plan.Plan, error) { return p.memo.plan(ctx, start, job) })
	if err != nil || c.report.Status != Patched || p.opts.DryRun {
		return err
	}
	result := start.Image
	if len(made.Changes)+len(made.Settings) > 0 {
		if result, err = p.push(ctx, start, made, c.report); err != nil {
			return err
		}
	}
	digest, _ := result.Digest()            // it is in memory
	if digest.String() == c.report.Digest { // a revert of a reverted image pops that step, and makes it again
		c.report.Status, c.report.Changes, c.report.TakenOff, c.report.LayerSize = Unchanged, nil, nil, 0
		return nil
	}
	c.result, c.report.NewDigest = result, digest.String()
	return nil
}

// maxLayers is the depth at which Docker refuses to run an image.
const maxLayers = 125

func (p *Patcher) push(ctx context.Context, start *takeoff.Result, made *plan.Plan, report *ImageReport) (*manifest.Image, error) {
	source, _ := start.Image.Digest() // it is in memory
	rules := slices.Clone(start.Kept)
	for _, o := range report.Outcomes {
		if o.Outcome == rewrite.Applied && !slices.Contains(rules, o.Rule) {
			rules = append(rules, o.Rule)
		}
	}
	summary := record.ReadSummary(start.Subject.Runtime().Labels).Without(start.Restored)
	what := "revert " + strings.Join(start.Taken, ", ")
	if len(rules) > 0 {
		summary, what = summary.With(source.String(), rules), strings.Join(rules, ", ")
	}
	label := manifest.Setting{Field: "Labels", Key: ProvenanceKey}
	if len(summary) > 0 {
		label.Value = manifest.Value(summary.String())
	}
	step := manifest.Step{
		Settings:    append(slices.Clone(made.Settings), label),
		Annotations: map[string]string{ProvenanceKey: summary.String()},
		CreatedBy:   "layerpatch: " + what,
		Comment:     record.Comment(source.String()),
		Created:     p.opts.Created,
		Final:       replacesSecret(start.Subject.Runtime(), made.Settings),
	}
	if len(made.Changes) == 0 {
		return start.Image.Push(step)
	}
	if n := start.Image.Depth(); n >= maxLayers {
		return nil, fmt.Errorf("%w of %d layers: the image has %d, and Docker cannot run one with more; squash some first", layer.ErrLimit, maxLayers, n)
	}
	top, err := start.FS.Layer(ctx, made.Changes)
	if err != nil {
		return nil, err
	}
	if report.LayerSize, err = top.Size(); err != nil {
		return nil, err
	}
	step.Layer = top
	return start.Image.Push(step)
}

// replacesSecret reports whether a setting overwrites a credential: one of the config's, or one that an earlier setting gave.
func replacesSecret(config manifest.Runtime, settings []manifest.Setting) bool {
	given := map[string]string{}
	for _, s := range settings {
		if record.IsSecret(s, config.Get(s)) || record.IsSecret(s, given[s.Name()]) {
			return true
		}
		given[s.Name()] = s.Value
	}
	return false
}

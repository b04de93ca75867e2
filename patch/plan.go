package patch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A subject is the files to patch, of an image or on disk.
type subject struct {
	fsys       rootpath.FS
	top        string // the directory to search
	importPath []string
	inPlace    bool // the files themselves will be changed, not a layer on top of them
}

// A plan is what the rules find, and the changes to make. Everything that a
// Patcher does is a view of one. It does not change once it is made.
type plan struct {
	found   ImageReport
	changes []change.Change
}

// plan fills in the report, and returns the changes to make.
func (p *Patcher) plan(ctx context.Context, sub subject, report *ImageReport) ([]change.Change, error) {
	survey, err := python.Find(ctx, sub.fsys, sub.top, sub.importPath)
	if err != nil {
		return nil, err
	}
	makePlan := func() (made *plan, err error) {
		made = &plan{}
		made.changes, err = p.runRules(ctx, sub, survey, &made.found)
		return made, err
	}
	var made *plan
	if image, ok := sub.fsys.(*layer.FS); ok {
		made, err = p.memo.planFor(image, survey, makePlan)
	} else {
		made, err = makePlan()
	}
	if err != nil {
		return nil, err
	}
	found := made.found
	report.Status, report.Reason, report.Environments = found.Status, found.Reason, found.Environments
	report.Outcomes, report.Missing, report.Changes = slices.Clone(found.Outcomes), slices.Clone(found.Missing), slices.Clone(found.Changes)
	return made.changes, nil
}

func (p *Patcher) runRules(ctx context.Context, sub subject, survey *python.Survey, report *ImageReport) (_ []change.Change, err error) {
	if p.opts.Inventory {
		if report.Environments, err = inventory(survey); err != nil {
			return nil, err
		}
	}
	pl := newPlanner(sub, survey)
	if pl.unwound, err = pl.unwind(ctx, p.rules); err != nil {
		return nil, err
	}
	for i, rule := range p.rules {
		if err := pl.run(ctx, i, rule, report); err != nil {
			return nil, fmt.Errorf("rule %s: %w", rule.Name, err)
		}
	}

	requireAnEffect(report)
	switch {
	case slices.ContainsFunc(report.Outcomes, func(o Outcome) bool { return o.Outcome == rewrite.Conflict }):
		report.Status = Failed
		return nil, nil
	case len(report.Outcomes) == 0 && len(report.Missing) > 0:
		report.Status, report.Reason = Carried, report.Missing[0].Detail
		return nil, nil
	}
	changes, err := pl.changes(report, p.opts.DryRun)
	report.Status = Unchanged
	if len(changes) > 0 {
		report.Status = Patched
	}
	return changes, err
}

// requireAnEffect lets a diff of tests and documents pass among others, but not alone.
func requireAnEffect(report *ImageReport) {
	if len(report.Missing) > 0 || slices.ContainsFunc(report.Outcomes, func(o Outcome) bool { return o.Detail != nothingShipped.Detail }) {
		return
	}
	for _, o := range report.Outcomes {
		report.Missing = append(report.Missing, Missing{Rule: o.Rule, Detail: o.Detail + ", only " + strings.Join(o.Skipped, ", ")})
	}
	report.Outcomes = nil
}

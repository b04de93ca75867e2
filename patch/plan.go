package patch

import (
	"context"
	"slices"

	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/takeoff"
)

// plan has the rules run by makePlan, and fills in the report.
func (p *Patcher) plan(ctx context.Context, start *takeoff.Result, report *ImageReport, makePlan func(plan.Job) (*plan.Plan, error)) (*plan.Plan, error) {
	survey, err := start.Subject.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if p.opts.Inventory {
		if err := inventory(survey, start.Subject.Runtime(), report); err != nil {
			return nil, err
		}
	}
	made, err := makePlan(plan.Job{Subject: start.Subject, Found: survey, Prelude: start.Prelude, Rules: p.rules, Diffs: p.opts.DryRun})
	if err != nil {
		return nil, err
	}
	for _, o := range made.Outcomes {
		rule := p.rules[o.Rule]
		report.Outcomes = append(report.Outcomes, Outcome{
			Rule: rule.Name, Reason: rule.Reason, Link: rule.Link, Package: o.Package, Version: o.Version, Location: rootpath.Absolute(o.Location),
			Outcome: o.Outcome, Detail: o.Detail, Upstream: o.Upstream, Skipped: slices.Clone(o.Skipped),
		})
	}
	for _, m := range made.Missing {
		report.Missing = append(report.Missing, Missing{Rule: p.rules[m.Rule].Name, Detail: m.Detail, index: m.Rule})
	}
	if p.opts.Revert != nil {
		for i, name := range p.opts.Revert.Rules {
			if !slices.Contains(start.Taken, name) {
				report.Missing = append(report.Missing, Missing{Rule: name, Detail: "there is no patch of that name; inspect lists them", index: i, toRevert: true})
			}
		}
	}
	for _, c := range made.LeftAlone(survey) {
		report.LeftAlone = append(report.LeftAlone, Copy{Path: rootpath.Absolute(c.Path), Reason: c.Reason})
	}
	for _, f := range made.Files {
		report.Changes = append(report.Changes, Change{Path: rootpath.Absolute(f.Path), Action: f.Action, Kind: f.Kind, Diff: f.Diff})
	}
	switch {
	case made.Failed():
		report.Status = Failed
	case len(report.Outcomes)+len(start.Taken) == 0 && len(report.Missing) > 0:
		report.Status, report.Reason = Carried, report.Missing[0].Detail
	case len(made.Changes)+len(made.Settings)+len(start.Taken) > 0:
		report.Status = Patched
	default:
		report.Status = Unchanged
	}
	return made, nil
}

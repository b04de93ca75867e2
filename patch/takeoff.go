package patch

import (
	"context"
	"slices"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/takeoff"
	"github.com/layerpatch/layerpatch/rewrite"
)

// takeOff returns where to start from: the subject as it is, or less the rules that
// are reverted or replaced. If those cannot come off it returns nil, and the report says why.
func (p *Patcher) takeOff(ctx context.Context, asItIs *takeoff.Result, report *ImageReport, take func(takeoff.Choice) (*takeoff.Result, error)) (*takeoff.Result, error) {
	var choice takeoff.Choice
	switch {
	case p.opts.Revert == nil:
		var err error
		if choice, err = p.revised(ctx, asItIs); choice == nil {
			return asItIs, err
		}
	case len(p.opts.Revert.Rules) > 0:
		choice = func(r *record.Record) bool { return slices.Contains(p.opts.Revert.Rules, r.Rule) }
	}
	start, err := take(choice)
	switch {
	case err == nil:
		report.TakenOff = start.Taken
		return start, nil
	case !action.IsConflict(err):
		return nil, err
	case p.opts.Revert == nil && !p.opts.Replace:
		return asItIs, nil // a rule that replaces by its nature, such as a checkout, is as right on top
	}
	report.Status, report.Reason = Failed, err.Error()
	return nil, nil
}

// revised chooses the earlier selves of the rules that replace. It returns nil if the image has no other revision of any.
//
// A rule that has not changed comes off with the others, so that a patch set
// whose rules share a file can be revised, and gives the digest of a first run.
func (p *Patcher) revised(ctx context.Context, start *takeoff.Result) (takeoff.Choice, error) {
	current := map[string][]string{} // fingerprints by name
	for _, rule := range p.rules {
		if p.opts.Replace || rule.OnRevision == rewrite.Replace {
			current[rule.Name] = append(current[rule.Name], rule.Action.Fingerprint())
		}
	}
	if len(current) == 0 {
		return nil, nil
	}
	records, _, err := takeoff.Records(ctx, start.Subject)
	named := func(r *record.Record) bool { return current[r.Rule] != nil }
	outdated := func(r *record.Record) bool { return named(r) && !slices.Contains(current[r.Rule], r.Fingerprint) }
	switch {
	case !slices.ContainsFunc(records, outdated):
		return nil, err
	case start.Image == nil: // a directory could not restore them
		return outdated, nil
	}
	return named, nil
}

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
	choices := []takeoff.Choice{nil} // a nil choice takes off all
	var err error
	switch {
	case p.opts.Revert == nil:
		if choices, err = p.revised(ctx, asItIs); len(choices) == 0 {
			return asItIs, err
		}
	case len(p.opts.Revert.Rules) > 0:
		choices[0] = func(r *record.Record) bool { return slices.Contains(p.opts.Revert.Rules, r.Rule) }
	}
	for _, choice := range choices {
		var start *takeoff.Result
		if start, err = take(choice); err == nil {
			report.TakenOff = start.Taken
			return start, nil
		} else if !action.IsConflict(err) {
			return nil, err
		}
	}
	if p.opts.Revert == nil && !p.opts.Replace {
		return asItIs, nil // a rule that always replaces, such as a sync, gives the right files on top of its earlier revision too
	}
	report.Status, report.Reason = Failed, err.Error()
	return nil, nil
}

// revised chooses the earlier revisions of the rules that replace, and returns the choices to try, the best first.
// There are none if the image has no other revision of any such rule.
//
// A rule that has not changed comes off with the others, so that a patch set
// whose rules share a file can be revised, and gives the digest of a first run.
func (p *Patcher) revised(ctx context.Context, start *takeoff.Result) ([]takeoff.Choice, error) {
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
		return []takeoff.Choice{outdated}, nil
	case p.opts.Replace:
		return []takeoff.Choice{named}, nil
	}
	// If an old sync cannot come off, the one on top of it still can, and so the layers do not pile up.
	newest := map[string]string{} // a fingerprint by name
	for _, r := range records {
		newest[r.Rule] = r.Fingerprint
	}
	return []takeoff.Choice{named, func(r *record.Record) bool { return named(r) && r.Fingerprint == newest[r.Rule] }}, nil
}

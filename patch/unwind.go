package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A ruleAt is one rule, by its index, in one installation.
type ruleAt struct {
	rule int
	in   *python.Installation
}

// unwind finds the rules that are in already, and the files that show it.
//
// A rule cannot tell by itself once a later one has changed its lines. So the
// rules are taken back out of a scratch draft, last first, and each is asked
// about the files as it would have left them.
func (pl *planner) unwind(ctx context.Context, rules []rewrite.Rule) (map[ruleAt][]string, error) {
	if len(rules) < 2 {
		return nil, nil
	}
	scratch := newPlanner(pl.subject, pl.survey)
	found := map[ruleAt][]string{}
	for index, rule := range slices.Backward(rules) {
		if _, ok := rule.Action.(rewrite.Reversible); !ok {
			continue
		}
		if err := scratch.takeOut(ctx, index, rule, found); err != nil {
			return nil, fmt.Errorf("rule %s: %w", rule.Name, err)
		}
	}
	return found, nil
}

func (pl *planner) takeOut(ctx context.Context, index int, rule rewrite.Rule, found map[ruleAt][]string) error {
	placements, _, err := pl.place(ctx, rule)
	if err != nil {
		return err
	}
	for _, at := range placements {
		result, err := pl.try(ctx, at)
		if err != nil {
			return err
		}
		action, ok := at.action.(rewrite.Reversible)
		if !ok || result.Outcome != rewrite.Already {
			continue
		}
		_, files, err := pl.apply(ctx, placement{in: at.in, action: action.Reverse()})
		if err != nil {
			return err
		}
		if len(files) > 0 {
			found[ruleAt{index, at.in}] = files
		}
	}
	return nil
}

package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
)

// A ruleAt is one rule, by its index, in one installation.
type ruleAt struct {
	rule       int
	name, root string
}

func placeKey(rule int, in *python.Installation) ruleAt {
	if in == nil {
		return ruleAt{rule: rule}
	}
	return ruleAt{rule, in.Name, in.Root()}
}

// unwind finds the rules that the image came with, and the files that show it.
//
// The first patch of a series cannot tell that it is in once the second has changed
// its lines, and upstream leaves no records. So the rules are taken back out of a
// scratch overlay, last first, and each is asked about the files as it would have left them.
func unwind(ctx context.Context, job Job) (map[ruleAt][]string, error) {
	scratch, err := newPlanner(ctx, job)
	if err != nil {
		return nil, err
	}
	found := map[ruleAt][]string{}
	for index, rule := range slices.Backward(job.Rules) {
		if err := scratch.takeOut(ctx, index, found); err != nil {
			return nil, fmt.Errorf("rule %s: %w", rule.Name, err)
		}
	}
	return found, nil
}

func (pl *planner) takeOut(ctx context.Context, rule int, found map[ruleAt][]string) error {
	answers, _, err := pl.ask(ctx, rule)
	if err != nil {
		return err
	}
	survey := pl.current
	var reversed []*answer
	for _, a := range answers {
		if reversible, ok := a.Action.(action.Reversible); ok && a.Outcome == action.Already {
			a.Action = reversible.Reverse()
			if a, err = pl.askAt(ctx, rule, survey, a.Placement); err != nil {
				return err
			}
			reversed = append(reversed, a)
		}
	}
	for _, a := range reversed {
		for _, edit := range a.Edits {
			edit.Path = a.locate(edit.Path)
			name, err := pl.write(edit, edited{}, nil)
			if err != nil {
				return err
			}
			found[placeKey(rule, a.In)] = append(found[placeKey(rule, a.In)], name)
		}
	}
	return nil
}

package patch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A placement is a rule's action in one installation.
type placement struct {
	in      *python.Installation // nil for the root directory
	action  rewrite.Action
	verdict *rewrite.Result // if the outcome is known without asking the action
	skipped []string
}

// AtRoot returns an action that takes a diff's paths from the root directory as they are.
func AtRoot(diff *unidiff.Diff) rewrite.Action { return diff }

// place decides where a rule applies. If that is nowhere, missing says why.
func (pl *planner) place(ctx context.Context, rule rewrite.Rule) (placements []placement, missing string, err error) {
	affected := []*python.Installation{nil}
	if rule.Package != "" {
		affected = nil
		for i, name := range slices.Concat([]string{rule.Package}, rule.Also) {
			found, err := pl.survey.Installations(name)
			if err != nil {
				return nil, "", err
			}
			if i == 0 && len(found) == 0 {
				missing = rule.Package + " is not installed"
			}
			for _, in := range found {
				if verdict := checkVersion(in, rule.Versions); i == 0 && verdict != nil {
					placements = append(placements, placement{in: in, verdict: verdict})
				} else {
					affected = append(affected, in)
				}
			}
		}
	}
	for _, in := range affected {
		at := placement{in: in, action: rule.Action}
		if _, isDiff := rule.Action.(*rewrite.Diff); !isDiff {
			placements = append(placements, at)
			continue
		}
		result, err := pl.try(ctx, at)
		if err != nil {
			return nil, "", err
		}
		missing = cmp.Or(missing, result.Missing)
		if result.Outcome != "" {
			placements = append(placements, placement{in: in, verdict: &result})
		}
		for _, p := range result.Placements {
			placements = append(placements, placement{in: p.In, action: p.Action, skipped: p.Skipped})
		}
	}
	return placements, missing, nil
}

// checkVersion returns nil if an installation is one that the range covers.
func checkVersion(in *python.Installation, versions rewrite.Range) *rewrite.Result {
	switch {
	case versions.Contains(in.Version):
		return nil
	case in.Version == "":
		return new(conflict("the rule is for %s, and nothing says which version this is", versions))
	}
	return &rewrite.Result{Outcome: rewrite.NotAffected, Detail: fmt.Sprintf("the rule is for %s", versions)}
}

// nothingShipped is the verdict on a diff of tests and documents, as a series of commits often has.
var nothingShipped = rewrite.Result{Outcome: rewrite.NotAffected, Detail: "the diff changes nothing that is installed"}

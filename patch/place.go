package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A placement is a rule's action in one installation.
type placement struct {
	in      *python.Installation // nil for the root directory
	action  rewrite.Action
	verdict *rewrite.Result // if the outcome is known without asking the action
	skipped []string
}

// place decides where a rule applies. If that is nowhere, missing says why.
func (pl *planner) place(ctx context.Context, rule rewrite.Rule) (placements []placement, missing string, err error) {
	diff, isDiff := rule.Action.(*rewrite.Diff)
	if rule.Package == "" {
		if !isDiff {
			return []placement{{action: rule.Action}}, "", nil
		}
		all, err := pl.survey.All()
		if err != nil {
			return nil, "", err
		}
		placements, err = pl.placeDiff(ctx, diff, all, true)
		if err == nil && len(placements) == 0 {
			missing = "no installed package has " + diffSubject(diff)
		}
		return placements, missing, err
	}

	var affected []*python.Installation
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
	if !isDiff {
		for _, in := range affected {
			placements = append(placements, placement{in: in, action: rule.Action})
		}
		return placements, missing, nil
	}
	placed, err := pl.placeDiff(ctx, diff, affected, false)
	for _, in := range affected {
		if !slices.ContainsFunc(placed, func(at placement) bool { return at.in == in }) {
			placed = append(placed, placement{in: in, verdict: new(conflict("it does not have %s", diffSubject(diff)))})
		}
	}
	return append(placements, placed...), missing, err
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

// diffSubject names what a diff is about, for a message.
func diffSubject(diff *rewrite.Diff) string {
	files := diff.Files()
	if len(files) == 0 {
		return "anything that the diff changes"
	}
	first := files[max(slices.IndexFunc(files, func(f rewrite.DiffFile) bool { return !looksUnshipped(f.Path) }), 0)].Path
	if len(files) == 1 {
		return first
	}
	return fmt.Sprintf("%s, or any other of the diff's %d files", first, len(files))
}

package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/internal/diffroot"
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

// AtRoot returns an action that takes a diff's paths from the root directory as
// they are, for a rule without a package. Otherwise the diff's root is searched for.
func AtRoot(diff *rewrite.Diff) rewrite.Action { return struct{ *rewrite.Diff }{diff} }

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
		if placements = pl.placeDiff(ctx, diff, all, []string{pl.top, "."}); len(placements) == 0 {
			missing = "no installed package has " + diffroot.Subject(diff)
		}
		return placements, missing, nil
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
	for _, in := range affected {
		at := placement{in: in, action: rule.Action}
		if isDiff {
			at = placement{verdict: new(conflict("it does not have %s", diffroot.Subject(diff)))}
			if placed := pl.placeDiff(ctx, diff, []*python.Installation{in}, nil); len(placed) > 0 {
				at = placed[0]
			}
			at.in = in
		}
		placements = append(placements, at)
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

func (pl *planner) placeDiff(ctx context.Context, diff *rewrite.Diff, installations []*python.Installation, tops []string) []placement {
	of := func(part diffroot.Part) placement {
		at := placement{in: part.In, skipped: part.Skipped}
		if len(part.Paths) == 0 {
			at.verdict = &nothingShipped
		}
		at.action = diff.Map(func(name string) (string, bool) {
			to, ok := part.Paths[name]
			return to, ok
		})
		return at
	}
	fits := func(part diffroot.Part) bool {
		result, err := pl.try(ctx, of(part))
		// A file that cannot be read rules nothing out.
		return err != nil || result.Outcome == rewrite.Applied || result.Outcome == rewrite.Already
	}
	parts, err := diffroot.Search{FS: pl.draft, Installations: installations, Tops: tops, Fits: fits}.Place(diff)
	if err != nil {
		return []placement{{verdict: new(conflict("%v", err))}}
	}
	if len(parts) == 0 && diffroot.Subject(diff) == "" {
		parts = []diffroot.Part{{}}
		for _, f := range diff.Files() {
			parts[0].Skipped = append(parts[0].Skipped, f.Path)
		}
	}
	placements := make([]placement, len(parts))
	for i, part := range parts {
		placements[i] = of(part)
	}
	return placements
}

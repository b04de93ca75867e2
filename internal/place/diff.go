package place

import (
	"context"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// nothingShipped is the verdict on a diff of tests and documents, as a series of commits often has.
var nothingShipped = action.Verdict(action.Result{Outcome: action.NotAffected, Detail: "the diff changes nothing that is installed", Idle: true})

// Diff splits a diff into placements: in the target's installation if it has one, and otherwise anywhere.
func Diff(ctx context.Context, diff *unidiff.Diff, target action.Target) (_ action.Result, err error) {
	survey := target.Survey
	placement := func(part Part) action.Placement {
		at := action.Placement{In: part.In, Skipped: part.Skipped, Action: nothingShipped}
		if len(part.Paths) > 0 {
			at.Action = diff.Map(func(name string) (string, bool) {
				to, ok := part.Paths[name]
				return to, ok
			})
		}
		return at
	}
	search := Search{FS: survey.FS, Installations: []*python.Installation{target.In}, Fits: func(part Part) bool {
		result, err := placement(part).Action.Apply(ctx, action.TargetIn(survey, part.In))
		// A file that cannot be read rules nothing out.
		return err != nil || result.Outcome == action.Applied || result.Outcome == action.Already
	}}
	if target.In == nil {
		search.Tops = []string{survey.Top, "."}
		if search.Installations, err = survey.All(); err != nil {
			return action.Result{}, err
		}
	}
	parts, err := search.Place(diff)
	switch {
	case err != nil:
		return action.Unchanged(action.Conflict, "%v", err)
	case len(parts) > 0:
	case Subject(diff) == "":
		parts = []Part{{In: target.In}}
		for _, f := range diff.Files() {
			parts[0].Skipped = append(parts[0].Skipped, f.Path)
		}
	case target.In != nil:
		return action.Unchanged(action.Conflict, "the package does not have %s", Subject(diff))
	default:
		return action.Result{Missing: "no installed package has " + Subject(diff)}, nil
	}
	result := action.Result{Indivisible: true}
	for _, part := range parts {
		result.Placements = append(result.Placements, placement(part))
	}
	return result, nil
}

package plan

import (
	"context"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
)

// vetOrder refuses a wheel or a checkout that needs an earlier rule of the job: that rule
// has seen only the files which they replace. The answers are the last of the plan's outcomes.
func (pl *planner) vetOrder(ctx context.Context, rule int, answers []*answer) error {
	replaces := func(a *answer) bool { return a.Outcome == action.Applied && (a.Prebuilt || a.Ongoing) && a.In != nil }
	if !slices.ContainsFunc(answers, replaces) {
		return nil
	}
	first := len(pl.plan.Outcomes) - len(answers)
	for earlier := range rule {
		again, _, err := pl.ask(ctx, earlier)
		if err != nil {
			return err
		}
		for _, lost := range again {
			if lost.Prebuilt || lost.Outcome != action.Applied && lost.Outcome != action.Conflict {
				continue
			}
			editors := pl.lastEditors(lost)
			for i, a := range answers {
				// A rule without a package may delete what is in a wheel's way.
				clearsTheWay := a.Prebuilt && len(lost.Edits) == 1 && lost.Edits[0].Kind == change.Removal
				if replaces(a) && (placeKey(rule, lost.In) == placeKey(rule, a.In) || editors[first+i] && !clearsTheWay) {
					o := &pl.plan.Outcomes[first+i]
					o.Outcome, o.Detail = action.Conflict, "it lacks the fix of the earlier rule "+pl.Rules[earlier].Name+"; put that rule after this one"
				}
			}
		}
	}
	return nil
}

// lastEditors returns the outcomes that were the last to change a file which an answer has read or would change.
func (pl *planner) lastEditors(a *answer) map[int]bool {
	editors := map[int]bool{}
	add := func(name string) {
		resolved, _ := pl.files.Resolve(a.locate(name)) // what does not resolve was not edited
		if about, ok := pl.edited[resolved]; ok {
			editors[about.outcome] = true
		}
	}
	for name := range a.opened.Range {
		add(name.(string))
	}
	for _, edit := range a.Edits {
		add(edit.Path)
	}
	return editors
}

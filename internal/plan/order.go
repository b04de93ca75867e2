package plan

import (
	"context"
	"io/fs"
	"path"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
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
				samePlace := placeKey(rule, lost.In) == placeKey(rule, a.In)
				overwrote := editors[first+i] && (!a.Prebuilt || !pl.clearedTheWay(earlier, lost))
				if replaces(a) && (samePlace || overwrote) {
					o := &pl.plan.Outcomes[first+i]
					o.Outcome, o.Detail = action.Conflict, "it lacks the fix of the earlier rule "+pl.Rules[earlier].Name+"; put that rule after this one"
				}
			}
		}
	}
	return nil
}

// clearedTheWay reports whether a rule has deleted something that no replaced package owned, such as a
// directory without metadata where a wheel goes. Otherwise the rule's record has gone with that package.
func (pl *planner) clearedTheWay(rule int, again *answer) bool {
	return len(again.Edits) == 1 && again.Edits[0].Kind == change.Removal &&
		slices.ContainsFunc(pl.ledger.WithFingerprint(pl.fingerprints[rule]), func(r *record.Record) bool {
			_, err := pl.files.Lstat(r.Path)
			return err == nil
		})
}

// isRefilled reports whether a record has removed a directory, and later rules of the job have made all that is in it now.
func (pl *planner) isRefilled(dir string, rule int, r *record.Record) bool {
	if !slices.ContainsFunc(r.Files, func(f record.File) bool { return f.Path == dir && f.After == record.Absent }) {
		return false
	}
	return fs.WalkDir(pl.files, dir, func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || path.Base(path.Dir(name)) == python.NoteDir {
			return err
		}
		if by := pl.ledger.Touching(name); len(by) == 0 || !pl.allFollow(rule, by[len(by)-1:]) {
			return fs.ErrExist
		}
		return nil
	}) == nil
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

package plan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// weigh corrects a rule's answers by what an action cannot see: the image's
// records, bytecode, and the other answers. It notes what the rule is missing.
func (pl *planner) weigh(ctx context.Context, rule int, answers []*answer, missing string) ([]*answer, error) {
	if missing != "" {
		// The rule itself, or a later one, may have removed what it was for.
		r, later, err := pl.recordOf(rule, nil, true)
		switch {
		case err != nil:
			return nil, err
		case r != nil && len(answers) == 0 && pl.allFollow(rule, later):
			return []*answer{{Result: action.Result{Outcome: action.Already}}}, nil
		}
		pl.plan.Missing = append(pl.plan.Missing, Missing{rule, missing})
	}
	survey, err := pl.survey(ctx)
	if err != nil {
		return nil, err
	}
	pl.sitesAsked[rule] = survey.Sites()
	shadows := &python.Shadows{FS: pl.files}
	for _, a := range answers {
		if err := a.failOn(pl.weighOne(rule, a, survey, shadows)); err != nil {
			return nil, err
		}
	}
	refuseHalves(answers)
	for _, a := range answers {
		if a.Outcome == action.Already {
			if err := pl.uncover(a, survey); err != nil {
				return nil, err
			}
		}
	}
	return answers, nil
}

func (pl *planner) weighOne(rule int, a *answer, survey *python.Survey, shadows *python.Shadows) error {
	if err := pl.dropSettled(a); err != nil {
		return err
	}
	if err := pl.dropOvertaken(rule, a); err != nil {
		return err
	}
	names, err := pl.itemsOf(a)
	if err != nil {
		return err
	}
	if files, ok := pl.unwound[placeKey(rule, a.In)]; ok && !slices.ContainsFunc(files, pl.isEdited) {
		a.Result, names = action.Result{Outcome: action.Already, Indivisible: a.Indivisible}, files
	}
	if names, err = pl.trustRecord(rule, a, names); err != nil {
		return err
	}
	if err := pl.refuseRevision(rule, a, names); err != nil {
		return err
	}
	if a.Outcome == action.Conflict {
		return nil
	}
	if a.Outcome == action.Already {
		a.Files = names // from here on they start at the root
	}
	pl.want(rule, a, names, survey)
	return pl.vet(a, names, survey, shadows)
}

func (pl *planner) isEdited(name string) bool {
	_, ok := pl.edited[name]
	return ok
}

// dropSettled takes from an answer the settings that the config has already.
func (pl *planner) dropSettled(a *answer) error {
	if len(a.Settings) == 0 {
		return nil
	}
	if pl.Image == nil {
		return action.Conflictf("a directory has no config to set %s in; turn the rule off with --skip", a.Settings[0].Name())
	}
	pl.plan.AskedConfig = true
	a.Settings = slices.DeleteFunc(slices.Clone(a.Settings), func(s manifest.Setting) bool { return pl.Image.Runtime.Get(s) == s.Value })
	if len(a.Settings)+len(a.Edits) == 0 {
		a.Result = action.Result{Outcome: action.Already, Detail: "the config has these values"}
	}
	return nil
}

// dropOvertaken takes from an ongoing rule's answer the edits that would only undo later rules of the job.
// In "--sync DIR -p fix.diff", a file that has the checkout's content and the fix needs no sync.
func (pl *planner) dropOvertaken(rule int, a *answer) error {
	if !a.Ongoing || a.Outcome != action.Applied {
		return nil
	}
	var kept []change.Change
	for _, edit := range a.Edits {
		name, err := rootpath.ResolveDir(pl.files, a.locate(edit.Path))
		if err != nil {
			return err
		}
		state, overtaken, err := pl.ledger.Before(name, func(r *record.Record) bool { return pl.allFollow(rule, []*record.Record{r}) })
		if err != nil {
			return err
		}
		if !overtaken || state != record.StateAfter(edit) {
			kept = append(kept, edit)
		}
	}
	if a.Edits = kept; len(kept) == 0 {
		a.Outcome = action.Already
	}
	return nil
}

// itemsOf returns what an answer changes, or what shows that it is in, as a record names it.
func (pl *planner) itemsOf(a *answer) ([]string, error) {
	inTree := slices.Clone(a.Files)
	for _, edit := range a.Edits {
		inTree = append(inTree, edit.Path)
	}
	var names []string
	for _, name := range inTree {
		if !rootpath.Valid(name) {
			return nil, action.Conflictf("%s leaves the root", name)
		}
		name, err := rootpath.ResolveDir(pl.files, a.locate(name))
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	for _, s := range a.Settings {
		names = append(names, record.SettingName(s))
	}
	return names, nil
}

// isAt reports whether a record is of an installation or, for nil, of files of no package.
func isAt(r *record.Record, in *python.Installation) bool {
	if in == nil {
		return r.Package == ""
	}
	return r.Package == in.Name && r.Site() == in.Root()
}

// recordOf returns the newest record of a rule's very action that holds, in an installation or
// anywhere, with the later records that have changed its files.
func (pl *planner) recordOf(rule int, in *python.Installation, anywhere bool) (*record.Record, []*record.Record, error) {
	for _, r := range slices.Backward(pl.ledger.WithFingerprint(pl.fingerprints[rule])) {
		if !anywhere && !isAt(r, in) {
			continue
		}
		if holds, later, err := pl.ledger.Holds(r); holds || err != nil {
			return r, later, err
		}
	}
	return nil, nil, nil
}

// allFollow reports whether these records are all of rules that come after this one in the job.
// What any other rule has done to the files may have undone the fix.
func (pl *planner) allFollow(rule int, records []*record.Record) bool {
	return !slices.ContainsFunc(records, func(r *record.Record) bool { return !slices.Contains(pl.fingerprints[rule+1:], r.Fingerprint) })
}

// trustRecord makes an answer Already if the record knows better than the action: where later rules
// of the job have changed its work, or a twin of the old code makes a diff doubt its own.
func (pl *planner) trustRecord(rule int, a *answer, names []string) ([]string, error) {
	if a.Outcome != action.Applied && a.Outcome != action.Conflict {
		return names, nil
	}
	r, later, err := pl.recordOf(rule, a.In, false)
	if r == nil || err != nil || !pl.allFollow(rule, later) {
		return names, err
	}
	concerned := slices.Clone(names)
	if a.Outcome == action.Conflict {
		for name := range a.opened.Range {
			resolved, _ := rootpath.ResolveDir(pl.files, a.locate(name.(string))) // it was read, so it resolves
			concerned = append(concerned, resolved)
		}
	}
	isUncovered := func(name string) bool {
		return !slices.Contains(pl.ledger.Touching(name), r) && !pl.isRefilled(name, rule, r)
	}
	if slices.ContainsFunc(concerned, isUncovered) {
		return names, nil // the answer may be about a file that the record does not cover
	}
	a.Result, names = action.Result{Outcome: action.Already, Indivisible: a.Indivisible}, nil
	for _, item := range r.Items() {
		names = append(names, item.Name)
	}
	return names, nil
}

// refuseRevision keeps a rule from going on top of an earlier one of its name, whose dropped hunks would stay in.
func (pl *planner) refuseRevision(index int, a *answer, names []string) error {
	rule := pl.Rules[index]
	if rule.OnRevision != rewrite.Refuse {
		return nil
	}
	var earlier []*record.Record
	for _, name := range names {
		earlier = append(earlier, pl.ledger.Touching(name)...)
	}
	if a.Outcome == action.Conflict {
		earlier = slices.DeleteFunc(slices.Clone(pl.ledger.Records), func(r *record.Record) bool { return a.In != nil && !isAt(r, a.In) })
	}
	for _, r := range slices.Compact(earlier) {
		if r.Rule != rule.Name || slices.Contains(pl.fingerprints, r.Fingerprint) {
			continue
		}
		inEffect, err := pl.ledger.InEffect(r)
		if err != nil {
			return err
		}
		if !inEffect {
			continue
		}
		advice := "to put this one in its place, add --replace"
		if pl.Image == nil {
			advice = "back it out first, with apply --reverse and the earlier diff"
		}
		if a.Outcome == action.Conflict {
			return action.Conflictf("another revision of %s is in; %s\n%s", rule.Name, advice, a.Detail)
		}
		return action.Conflictf("another revision of %s is in, and has changed the same files; %s; to keep both, rename this one", rule.Name, advice)
	}
	return nil
}

// refuseHalves makes a conflict of a fix that spans packages, and is in some of them but not in their neighbours.
func refuseHalves(answers []*answer) {
	done := map[string]string{} // a package that has its part, by site
	for _, a := range answers {
		if a.Indivisible && a.In != nil && a.Outcome == action.Already {
			done[a.In.Root()] = a.In.Name
		}
	}
	for _, a := range answers {
		if a.Indivisible && a.In != nil && a.Outcome == action.Applied && done[a.In.Root()] != "" {
			a.Result = action.Result{Outcome: action.Conflict, Detail: fmt.Sprintf("the diff is half applied: %s has its part, and %s has not", done[a.In.Root()], a.In.Name)}
		}
	}
}

// uncover looks behind an Already. If bytecode hides the fix, the sources are written
// again, which removes it. Otherwise it finds out whether the fix came with the package.
func (pl *planner) uncover(a *answer, survey *python.Survey) error {
	unedited := slices.DeleteFunc(slices.Clone(a.Files), pl.isEdited)
	hidden, err := survey.HiddenByBytecode(a.In, unedited)
	if err != nil {
		return err
	}
	if len(hidden) == 0 {
		a.upstream, err = pl.cameWithPackage(a, survey)
		return err
	}
	a.FromRoot, a.Result = true, action.Result{Outcome: action.Applied, Detail: "the source has the fix, but stale bytecode hides it in /" + strings.Join(hidden, ", /")}
	for _, name := range hidden {
		text, err := fs.ReadFile(pl.files, name)
		if err != nil {
			return err
		}
		a.Edits = append(a.Edits, change.Write(name, text))
		if err := pl.vetPlace(name, survey); err != nil {
			return a.failOn(err)
		}
	}
	return nil
}

// cameWithPackage reports whether there is evidence that nobody has patched the files that show a fix:
// the package's RECORD has their hashes, and no patch of ours can have put those there.
func (pl *planner) cameWithPackage(a *answer, survey *python.Survey) (bool, error) {
	if len(a.Files) == 0 || a.Ongoing || !record.ReadSummary(pl.Runtime().Labels).IsRecorded() ||
		slices.ContainsFunc(a.Files, func(name string) bool { return pl.ledger.Touching(name) != nil }) {
		return false, nil
	}
	shipped, err := survey.Shipped(a.In)
	if len(shipped) == 0 {
		return false, err
	}
	for _, name := range a.Files {
		text, err := fs.ReadFile(pl.files, name)
		switch row, listed := shipped[name]; {
		case errors.Is(err, fs.ErrNotExist) && !listed:
		case errors.Is(err, fs.ErrNotExist), err == nil && !row.Describes(text):
			return false, nil
		case err != nil:
			return false, err
		}
	}
	return true, nil
}

// requireAnEffect lets a diff of tests and documents pass among others, but not alone.
func (pl *planner) requireAnEffect() {
	p := pl.plan
	if len(p.Missing) > 0 || slices.ContainsFunc(p.Outcomes, func(o Outcome) bool { return !o.idle }) {
		return
	}
	for _, o := range p.Outcomes {
		p.Missing = append(p.Missing, Missing{o.Rule, o.Detail + ", only " + strings.Join(o.Skipped, ", ")})
	}
	p.Outcomes = nil
}

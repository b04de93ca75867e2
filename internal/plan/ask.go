package plan

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/rewrite"
)

// An answer is an action's result in one place.
type answer struct {
	action.Placement
	action.Result
	opened   *sync.Map // the paths in its tree that the action has read
	upstream bool
}

// locate returns the path from the root of one in the answer's tree.
func (a *answer) locate(name string) string {
	if a.In == nil || a.FromRoot {
		return name
	}
	return a.In.Locate(name)
}

// failOn makes the answer a conflict if err is one, and returns any other error.
func (a *answer) failOn(err error) error {
	if !action.IsConflict(err) {
		return err
	}
	a.Result = action.Result{Outcome: action.Conflict, Detail: err.Error(), Skipped: a.Result.Skipped}
	return nil
}

func (a *answer) outcome(rule int, top string) Outcome {
	o := Outcome{
		Rule: rule, Location: top, Outcome: a.Outcome, Detail: a.Detail, Upstream: a.upstream && a.Outcome == action.Already,
		Skipped: slices.Concat(a.Placement.Skipped, a.Result.Skipped), idle: a.Idle,
	}
	if a.In != nil {
		o.Package, o.Version, o.Location = a.In.Name, a.In.Version, a.In.Root()
	}
	return o
}

// ask returns a rule's answers, and what it looked for in vain.
func (pl *planner) ask(ctx context.Context, index int) (answers []*answer, missing string, err error) {
	survey, err := pl.survey(ctx)
	if err != nil {
		return nil, "", err
	}
	places, missing, err := placesOf(pl.Rules[index], survey)
	if err != nil {
		return nil, "", err
	}
	for _, at := range places {
		whole, err := pl.askAt(ctx, index, survey, at)
		if err != nil {
			return nil, "", err
		}
		missing = cmp.Or(missing, whole.Missing)
		if len(whole.Placements) == 0 && whole.Missing == "" {
			answers = append(answers, whole)
		}
		for _, at := range whole.Placements {
			part, err := pl.askAt(ctx, index, survey, at)
			if err != nil {
				return nil, "", err
			}
			part.Indivisible = whole.Indivisible
			answers = append(answers, part)
		}
	}
	for _, a := range answers {
		if !slices.Contains([]action.Outcome{action.Applied, action.Already, action.NotAffected, action.Conflict}, a.Outcome) ||
			a.Outcome == action.Applied && len(a.Edits)+len(a.Settings) == 0 {
			return nil, "", fmt.Errorf("its action gave the outcome %q with %d edits", a.Outcome, len(a.Edits))
		}
	}
	return answers, missing, nil
}

func (pl *planner) askAt(ctx context.Context, index int, survey *python.Survey, at action.Placement) (*answer, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	a := &answer{Placement: at, opened: new(sync.Map)}
	target := action.TargetIn(survey, at.In)
	if at.FromRoot {
		target.Tree = survey.FS
	}
	target.Tree = watched{target.Tree, a.opened}
	r, _, err := pl.recordOf(index, at.In, at.In == nil)
	if err != nil {
		return nil, err
	}
	if r != nil {
		target.Options = r.Options
	}
	a.Result, err = at.Action.Apply(ctx, target)
	return a, err
}

// placesOf returns where a rule's own action is asked: at the root, or in each installation of its packages.
func placesOf(rule rewrite.Rule, survey *python.Survey) (places []action.Placement, missing string, err error) {
	if rule.Package == "" {
		return []action.Placement{{Action: rule.Action}}, "", nil
	}
	for i, name := range slices.Concat([]string{rule.Package}, rule.Also) {
		found, err := survey.Installations(name)
		if err != nil {
			return nil, "", err
		}
		if i == 0 && len(found) == 0 {
			missing = rule.Package + " is not installed"
		}
		for _, in := range found {
			at := action.Placement{In: in, Action: rule.Action}
			if i == 0 && rule.Versions.String() != "" {
				if at.Action, err = byVersion(rule, in, survey); err != nil {
					return nil, "", err
				}
			}
			places = append(places, at)
		}
	}
	return places, missing, nil
}

// anyRelease contains every version that can be read.
var anyRelease, _ = rewrite.ParseRange(">=0")

// byVersion returns the rule's action if an installation is within its range, and otherwise the verdict.
func byVersion(rule rewrite.Rule, in *python.Installation, survey *python.Survey) (action.Action, error) {
	verdict := func(outcome action.Outcome, format string, args ...any) (action.Action, error) {
		return action.Verdict(action.Result{Outcome: outcome, Detail: "the rule is for " + rule.Versions.String() + fmt.Sprintf(format, args...)}), nil
	}
	claims := slices.Concat([]string{in.Version}, in.Rivals)
	outside := func(version string) bool { return !rule.Versions.Contains(version) }
	switch {
	case !slices.ContainsFunc(claims, outside):
		return rule.Action, nil
	case in.Version == "":
		return verdict(action.Conflict, `, and nothing says which version this is; without "versions" the code decides`)
	case len(claims) > 1:
		return verdict(action.Conflict, `, and the site has metadata for the versions %s; delete the stale one, or the rule's "versions"`, strings.Join(claims, " and "))
	case !anyRelease.Contains(in.Version):
		return verdict(action.Conflict, `, and the version %q cannot be compared with that; without "versions" the code decides`, in.Version)
	}
	hints, err := survey.VersionHints(in)
	if err != nil {
		return nil, err
	}
	for _, hint := range hints {
		// A word such as "unknown" says nothing, but 2.0.git1 may be within the range.
		if rule.Versions.Contains(hint) || !anyRelease.Contains(hint) && unicode.IsDigit(rune(hint[0])) {
			return verdict(action.Conflict, `, and the metadata says %s where the package's files say %s; without "versions" the code decides`, in.Version, hint)
		}
	}
	return verdict(action.NotAffected, "")
}

// A watched tree notes the files that are read.
type watched struct {
	tree   fs.FS
	opened *sync.Map
}

func (w watched) Open(name string) (fs.File, error) {
	w.opened.Store(name, true)
	return w.tree.Open(name)
}

func (w watched) ReadFile(name string) ([]byte, error) {
	w.opened.Store(name, true)
	return fs.ReadFile(w.tree, name)
}

func (w watched) Stat(name string) (fs.FileInfo, error)      { return fs.Stat(w.tree, name) }
func (w watched) Lstat(name string) (fs.FileInfo, error)     { return fs.Lstat(w.tree, name) }
func (w watched) ReadLink(name string) (string, error)       { return fs.ReadLink(w.tree, name) }
func (w watched) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(w.tree, name) }

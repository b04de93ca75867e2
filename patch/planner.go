package patch

import (
	"context"
	"fmt"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/unidiff"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A planner applies rules to a draft.
type planner struct {
	subject
	survey  *python.Survey
	draft   *draft
	origins map[string]origin // by edited file
	unwound map[ruleAt][]string
}

// An origin is where an edit came from.
type origin struct {
	in     *python.Installation
	isDiff bool
}

func newPlanner(sub subject, survey *python.Survey) *planner {
	return &planner{subject: sub, survey: survey, draft: newDraft(sub.fsys), origins: map[string]origin{}}
}

func (pl *planner) run(ctx context.Context, index int, rule rewrite.Rule, report *ImageReport) error {
	placements, missing, err := pl.place(ctx, rule)
	if err != nil {
		return err
	}
	if missing != "" {
		report.Missing = append(report.Missing, Missing{Rule: rule.Name, Detail: missing, index: index})
	}
	outcomes := make([]Outcome, len(placements))
	for i, at := range placements {
		if files, ok := pl.unwound[ruleAt{index, at.in}]; ok && !slices.ContainsFunc(files, pl.draft.edited) {
			at.verdict = &rewrite.Result{Outcome: rewrite.Already}
		}
		result, _, err := pl.apply(ctx, at)
		if err != nil {
			return err
		}
		outcomes[i] = Outcome{
			Rule: rule.Name, Reason: rule.Reason, Link: rule.Link,
			Location: absolute(pl.top), Outcome: result.Outcome, Detail: result.Detail, Skipped: at.skipped,
		}
		if at.in != nil {
			outcomes[i].Package, outcomes[i].Version, outcomes[i].Location = at.in.Name, at.in.Version, absolute(at.in.Root())
		}
	}
	if _, isDiff := rule.Action.(*rewrite.Diff); isDiff {
		refuseHalves(outcomes)
	}
	report.Outcomes = append(report.Outcomes, outcomes...)
	return nil
}

// refuseHalves makes a conflict of a diff that spans packages, and is in some
// of them but not in their neighbours.
func refuseHalves(outcomes []Outcome) {
	for i, o := range outcomes {
		for _, other := range outcomes {
			if o.Outcome == rewrite.Applied && other.Outcome == rewrite.Already && o.Location == other.Location {
				outcomes[i].Outcome = rewrite.Conflict
				outcomes[i].Detail = fmt.Sprintf("the diff is half applied: %s has its part, and %s has not", other.Package, o.Package)
			}
		}
	}
}

// try works out what an action would do, and leaves the draft as it is.
func (pl *planner) try(ctx context.Context, at placement) (rewrite.Result, error) {
	if at.verdict != nil {
		return *at.verdict, nil
	}
	if ctx.Err() != nil {
		return rewrite.Result{}, context.Cause(ctx)
	}
	survey := *pl.survey
	survey.FS = pl.draft
	return at.action.Apply(ctx, action.TargetIn(&survey, at.in))
}

// apply puts an action's edits in the draft, all or none, and returns their files.
func (pl *planner) apply(ctx context.Context, at placement) (rewrite.Result, []string, error) {
	result, err := pl.try(ctx, at)
	if err != nil {
		return result, nil, err
	}
	files := make([]string, len(result.Edits))
	for i, edit := range result.Edits {
		if !rootpath.Valid(edit.Path) {
			return conflict("%s leaves the root", edit.Path), nil, nil
		}
		if files[i], err = rootpath.ResolveDir(pl.fsys, tree{pl.draft, at.in}.locate(edit.Path)); err != nil {
			return result, nil, err
		}
		var old *rewrite.File
		if !(edit.Kind == change.Removal) {
			if old, err = readFile(pl.draft, files[i]); err != nil {
				return result, nil, err
			}
		}
		if problem := pl.vet(files[i], old, edit); problem != nil {
			return conflict("%v", problem), nil, nil
		}
	}
	_, isDiff := at.action.(*unidiff.Diff)
	for i, edit := range result.Edits {
		pl.draft.edit(files[i], edit)
		pl.origins[files[i]] = origin{at.in, isDiff}
		if at.in != nil && isDiff && !(edit.Kind == change.Removal) {
			at.in.Adopt(edit.Path) // so that the next diff of a series finds a new module
		}
	}
	return result, files, nil
}

// vet says why an edit would do harm, or nothing at all.
func (pl *planner) vet(name string, old *rewrite.File, edit rewrite.Edit) error {
	if _, inside := rootpath.Below(pl.top, name); !inside {
		return fmt.Errorf("/%s is outside the directory to patch; name one that holds it too", name)
	}
	if pl.inPlace && pl.survey.InCache(name) {
		return fmt.Errorf("/%s is in a package cache that other environments may share; install a copy of the package first", name)
	}
	if edit.Kind == change.Removal {
		return nil
	}
	if twin := python.CompiledTwin(pl.draft, name); twin != "" {
		return fmt.Errorf("%s is compiled into %s, which Python imports instead; to run the source, delete that file by an earlier rule of a patch set", edit.Path, twin)
	}
	content, err := edit.Content.ReadAll()
	if err != nil {
		return err
	}
	if old == nil {
		return rewrite.CheckSyntax(edit.Path, nil, content)
	}
	return rewrite.CheckSyntax(edit.Path, old.Content, content)
}

func conflict(format string, args ...any) rewrite.Result {
	return rewrite.Result{Outcome: rewrite.Conflict, Detail: fmt.Sprintf(format, args...)}
}

func absolute(name string) string {
	if name == "." {
		return "/"
	}
	return "/" + name
}

package plan

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/imports"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/pytoken"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// vet returns a conflict if an answer's edits would do harm, or Python would not run
// the files that it is about. Those are names, which start at the root.
func (pl *planner) vet(a *answer, names []string, survey *python.Survey, shadows *python.Shadows) error {
	if err := vetRivals(a, names, survey); err != nil {
		return err
	}
	if a.Outcome == action.Already && !a.Prebuilt {
		for _, name := range names {
			if _, err := fs.Stat(pl.files, name); err == nil {
				if err := shadows.Of(name); err != nil {
					return action.ConflictError(err.Error())
				}
			}
		}
	}
	if a.Outcome != action.Applied {
		return nil
	}
	names = names[len(a.Files):]
	removed := map[string]bool{}
	for i, edit := range a.Edits {
		removed[names[i]] = edit.Kind == change.Removal
	}
	for i, edit := range a.Edits {
		if err := pl.vetPlace(names[i], survey); err != nil {
			return err
		}
		if edit.Kind != change.File && edit.Kind != change.Removal || a.Prebuilt { // a removed source's extension module would go on running too
			continue
		}
		if err := shadows.Of(names[i]); err != nil && !shadows.Lifted(names[i], removed) && (edit.Kind == change.File || shadows.IsCompiled(names[i])) {
			return action.ConflictError(err.Error())
		}
		if edit.Kind == change.Removal {
			continue
		}
		if err := pl.vetSyntax(names[i], edit); err != nil {
			return err
		}
	}
	return nil
}

// vetRivals refuses an installation whose module Python may take from an archive, the standard library or the working directory instead.
func vetRivals(a *answer, names []string, survey *python.Survey) error {
	if a.In == nil || a.Idle {
		return nil
	}
	for i, m := range a.In.Modules {
		archive, err := survey.ZipWith(m.Name)
		if err != nil {
			return err
		}
		files := filesIn(m, names, survey)
		if archive != "" && (i == 0 && len(names) == 0 || len(files) > 0) {
			return action.Conflictf("/%s is on Python's path and has %s too, where it cannot be patched; unpack it, or delete it by an earlier rule of a patch set", archive, m.Name)
		}
		if a.Prebuilt || len(files) == 0 { // a backport that a lock lists is installed as pip would
			continue
		}
		if rival := survey.InImportDirs(a.In, m); rival != "" {
			return action.Conflictf("Python may import /%s instead of the %s in /%s; rename that file, or delete it by an earlier rule of a patch set", rival, m.Name, a.In.Root())
		}
		for _, file := range files {
			if rival := survey.InLibrary(a.In, file); rival != "" {
				return action.Conflictf("Python imports /%s instead of the %s in /%s; change that file by a replace rule of a patch set, or delete it by an earlier rule", rival, file, a.In.Root())
			}
		}
	}
	return nil
}

// vetPlace refuses a change to what is not the subject's own.
func (pl *planner) vetPlace(name string, survey *python.Survey) error {
	if _, inside := rootpath.Below(pl.Top, name); !inside {
		return action.Conflictf("/%s is outside the directory to patch; name one that holds it too", name)
	}
	if pl.Image == nil && survey.InCache(name) {
		return action.Conflictf("/%s is in a package cache that other environments may share; install a copy of the package first", name)
	}
	return nil
}

// vetSyntax refuses an edit that breaks a .py or .pyi file whose tokens and indentation
// were sound before, or that is new. It is no full parse, so it cannot catch every syntax error.
func (pl *planner) vetSyntax(name string, edit change.Change) error {
	if ext := path.Ext(name); ext != ".py" && ext != ".pyi" || edit.Content.Size > action.MaxFileSize {
		return nil
	}
	text, err := edit.Content.ReadAll()
	if err != nil {
		return err
	}
	_, broken := pytoken.Parse(text)
	if broken == nil {
		return nil
	}
	old, err := action.ReadFile(pl.files, name)
	if err != nil {
		return err
	}
	if _, brokenBefore := pytoken.Parse([]byte(old.Text())); brokenBefore != nil {
		return nil //nolint:nilerr // such as a template, or a test of a parser
	}
	return action.Conflictf("%s would no longer be valid Python: %v", edit.Path, broken)
}

// vetAll makes conflicts of what shows only after the last rule, since a later patch of a series may mend it.
// That is the sources that a later edit hides, and the imports that the rules break.
// Prebuilt files, such as a wheel's, are their publisher's to test.
func (pl *planner) vetAll(ctx context.Context) error {
	var changed []string
	for name, about := range pl.edited {
		if !about.prebuilt && about.outcome >= 0 {
			changed = append(changed, name)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	slices.Sort(changed)
	shadows := &python.Shadows{FS: pl.files}
	for _, name := range changed {
		if _, err := pl.files.Stat(name); err != nil {
			continue
		}
		if hidden := shadows.Of(name); hidden != nil {
			o := &pl.plan.Outcomes[pl.edited[name].outcome]
			o.Outcome, o.Detail = action.Conflict, hidden.Error()
		}
	}
	survey, err := pl.survey(ctx)
	if err != nil {
		return err
	}
	problems, err := imports.Check(ctx, pl.FS, pl.files, changed, survey.SiteOf)
	details := map[int][]string{}
	for _, p := range problems {
		at := pl.edited[p.Changed].outcome
		details[at] = append(details[at], p.Detail)
	}
	for at, lines := range details {
		const advice = "If the patch depends on another commit, add that commit's diff too."
		o := &pl.plan.Outcomes[at]
		o.Outcome, o.Detail = action.Conflict, strings.Join(append(lines, advice), "\n")
	}
	return err
}

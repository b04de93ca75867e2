package plan

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// wanted is a module that a rule has patched, or found patched, at a path.
type wanted struct {
	module, path string
	files        []string // as a site spells them
	rule         int
}

// want notes the modules that an answer is about. Its names start at the root.
func (pl *planner) want(rule int, a *answer, names []string, survey *python.Survey) {
	if a.In == nil {
		return
	}
	for _, m := range a.In.Modules {
		files := filesIn(m, names, survey)
		pl.plan.wanted = append(pl.plan.wanted, wanted{m.Name, survey.RealPath(m), files, rule}, wanted{m.Name, m.Path, nil, rule})
	}
}

// filesIn returns those of names that are in a module, as a site spells them.
func filesIn(m python.Module, names []string, survey *python.Survey) (files []string) {
	dir := survey.RealPath(m)
	for _, name := range names {
		if _, inside := rootpath.Below(dir, name); inside || name == dir {
			files = append(files, m.Name+strings.TrimPrefix(name, dir))
		}
	}
	return files
}

// vetLateCopies makes a conflict of a rule whose module a later rule brings onto Python's path
// once more, as by setting PYTHONPATH or adding a .pth file. The rule was never asked about that copy.
func (pl *planner) vetLateCopies(ctx context.Context) error {
	if len(pl.Rules) < 2 || len(pl.plan.wanted) == 0 {
		return nil
	}
	survey, err := pl.survey(ctx)
	if err != nil {
		return err
	}
	sites := survey.Sites()
	type ruleIn struct {
		rule   int
		module string
	}
	done := map[ruleIn]bool{}
	for _, w := range pl.plan.wanted {
		if len(w.files) == 0 || done[ruleIn{w.rule, w.module}] {
			continue
		}
		done[ruleIn{w.rule, w.module}] = true
		late, err := survey.ZipWith(w.module)
		if err != nil {
			return err
		}
		for _, site := range sites {
			if _, asked := slices.BinarySearch(pl.sitesAsked[w.rule], site); asked {
				continue
			}
			for _, file := range w.files {
				if name, err := pl.files.Resolve(path.Join(site, file)); err == nil && !pl.isEdited(name) {
					if _, err := pl.files.Stat(name); err == nil {
						late = site
					}
				}
			}
		}
		if at := slices.IndexFunc(pl.plan.Outcomes, func(o Outcome) bool { return o.Rule == w.rule }); late != "" && at >= 0 {
			o := &pl.plan.Outcomes[at]
			o.Outcome, o.Detail = action.Conflict, fmt.Sprintf("a later rule puts /%s on Python's path, which has %s too; put that rule before this one", late, w.module)
		}
	}
	return nil
}

// LeftAlone lists the copies of the patched modules that no rule had an outcome for.
// The survey is of the image in hand, which may not be the one that the plan was made for.
func (p *Plan) LeftAlone(survey *python.Survey) []python.Copy {
	const enough = 20 // files by which to know a copy
	known, files := map[string]bool{}, map[string][]string{}
	for _, w := range p.wanted {
		known[w.path] = true
		for _, file := range w.files {
			if len(files[w.module]) < enough && !slices.Contains(files[w.module], file) {
				files[w.module] = append(files[w.module], file)
			}
		}
	}
	var copies []python.Copy
	for _, module := range slices.Sorted(maps.Keys(files)) {
		copies = append(copies, survey.Copies(module, files[module], known)...)
	}
	return copies
}

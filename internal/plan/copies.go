package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// wanted is a module that a rule has patched, or found patched, at a path.
type wanted struct {
	module, path string
	files        []string // as a site spells them
}

// want notes the modules that an answer is about. Its names start at the root.
func (pl *planner) want(a *answer, names []string, survey *python.Survey) {
	if a.In == nil {
		return
	}
	for _, m := range a.In.Modules {
		files := filesIn(m, names, survey)
		pl.plan.wanted = append(pl.plan.wanted, wanted{m.Name, survey.RealPath(m), files}, wanted{m.Name, m.Path, nil})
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

package checkout

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/repofile"
)

// A match is an installation, and where the checkout has its sources.
type match struct {
	in     *python.Installation
	prefix string // such as "src/"
	top    string // the module by which it was recognised
	// declared says that the project's pyproject.toml has the installation's name.
	declared bool
	shared   int // Python files that both have
}

func (m match) beats(other match) bool {
	return m.declared && !other.declared || m.declared == other.declared && m.shared > other.shared
}

// matches finds the checkout's packages among the installed ones. A name is not
// enough, since a repository's docker/ is not the package docker: the files must agree.
func (c *Checkout) matches(survey *python.Survey) ([]match, error) {
	var found []match
	taken := map[string]bool{} // the candidates that are matched
	index := map[*python.Installation]int{}
	for _, candidate := range c.candidates() {
		prefix, top := path.Split(candidate)
		if slices.ContainsFunc(repofile.Parents(candidate), func(dir string) bool { return taken[dir] }) {
			continue
		}
		holders, err := survey.Holders(top)
		if err != nil {
			return nil, err
		}
		for _, m := range c.bestOfEachCopy(survey, holders, prefix, top) {
			taken[candidate+"/"] = true
			i, known := index[m.in]
			switch {
			case !known:
				index[m.in], found = len(found), append(found, m)
			case found[i].prefix == m.prefix:
			case found[i].top != m.top || !c.has(candidate+"/__init__.py"):
				found = append(found, m) // another of its modules, or another part of a namespace
			case m.beats(found[i]):
				found[i] = m
			case !found[i].beats(m):
				return nil, action.Conflictf("both %s and %s could be the installed %s; sync the directory of one of them", found[i].prefix+top, candidate, top)
			}
		}
	}
	return found, nil
}

// bestOfEachCopy returns the holders that a candidate is the source of. Where
// distributions share a directory, it takes the one whose RECORD has most of the files.
func (c *Checkout) bestOfEachCopy(survey *python.Survey, holders []*python.Installation, prefix, top string) (best []match) {
	index := map[string]int{}
	for _, in := range holders {
		m, ok := c.compare(survey.FS, in, prefix, top)
		switch i, known := index[in.Locate(top)]; {
		case !ok:
		case !known:
			index[in.Locate(top)], best = len(best), append(best, m)
		case m.beats(best[i]), !best[i].beats(m) && c.listed(survey, m) > c.listed(survey, best[i]):
			best[i] = m
		}
	}
	return best
}

func (c *Checkout) listed(survey *python.Survey, m match) (n int) {
	rows, _ := survey.Shipped(m.in) // a RECORD that cannot be read lists nothing
	for _, name := range c.below(m.prefix + m.top) {
		if _, ok := rows[m.in.Locate(name[len(m.prefix):])]; ok {
			n++
		}
	}
	return n
}

// compare reports whether the checkout's prefix+top is an installation's module top.
func (c *Checkout) compare(fsys fs.FS, in *python.Installation, prefix, top string) (match, bool) {
	m := match{in: in, prefix: prefix, top: top, declared: c.projects[c.projectOf(prefix+top)] == in.Name}
	isInstalled := func(name string) bool {
		_, err := fs.Stat(fsys, in.Locate(name))
		return err == nil
	}
	if stem, ok := strings.CutSuffix(top, ".py"); ok {
		atProject := c.projectOf(prefix+top) == path.Clean(prefix) || repofile.IsSourceDir(path.Base(prefix))
		return m, !repofile.IsUpkeep(top) && (m.declared || atProject && in.Name == pyspec.Normalize(stem) && c.projects[c.projectOf(prefix+top)] == "")
	}
	if repofile.IsCompanionDir(top) || repofile.IsCommonDir(top) && !m.declared || isInstalled(top+"/__init__.py") && !c.has(prefix+top+"/__init__.py") {
		return m, false
	}
	ours, theirs := 0, 0
	for _, name := range c.below(prefix + top) {
		if isPython(name) && !repofile.InTests(name[len(prefix):]) {
			if ours++; isInstalled(name[len(prefix):]) {
				m.shared++
			}
		}
	}
	if m.shared == 0 || m.declared || m.shared >= 3 && 2*m.shared > ours {
		return m, m.shared > 0
	}
	_ = fs.WalkDir(fsys, in.Locate(top), func(name string, _ fs.DirEntry, _ error) error { // what cannot be listed is not counted
		if isPython(name) {
			theirs++
		}
		return nil
	})
	return m, 2*m.shared >= theirs || m.shared == ours && !isInstalled(top+"/__init__.py")
}

// Package imports finds the imports that a patch would break, by reading Python
// source. A backport is the usual cause: it says "from .limits import RETRIES",
// and the commit that added limits.py is not in the image.
//
// Only what is certain is reported. An import counts if nothing guards it, and
// if it stays within the patched package. What it asks for is missing only if
// the package has no way to provide it that the source does not show, such as
// __getattr__, an extension module or a write to sys.modules.
//
// The package knows neither images nor rules.
package imports

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// A Problem is an import that fails after the patch.
type Problem struct {
	// Changed is the changed path that is to blame: the file with the import,
	// or the one that has lost what another file imports.
	Changed string
	// Detail is a sentence for the user, with the importing file and line.
	Detail string
}

// Check returns the imports that the changed paths add or break. A path may be
// a removed file or directory. siteOf returns the directory that a path is
// imported from, such as site-packages; without one, only relative imports are checked.
//
// If no import was added and no name lost, Check reads only the changed files.
func Check(ctx context.Context, before, after fs.FS, changed []string, siteOf func(path string) (string, bool)) ([]Problem, error) {
	b, a := newTree(ctx, before), newTree(ctx, after)
	var checkers []*checker
	byTop := map[topLevel]*checker{}
	for _, name := range changed {
		if ext := path.Ext(name); ext != ".py" && (ext != "" && !isCompiled(name) || a.exists(name)) {
			continue
		}
		top := a.topLevelOf(name, siteOf)
		if byTop[top] == nil {
			byTop[top] = &checker{before: b, after: a, top: top, lostWords: map[string]string{}, lostFrom: map[string]string{}}
			checkers = append(checkers, byTop[top])
		}
		byTop[top].compare(name)
	}
	var problems []Problem
	for _, c := range checkers {
		c.findDependants()
		problems = append(problems, c.confirm()...)
	}
	if err := cmp.Or(b.err, a.err); err != nil {
		return nil, err
	}
	return problems, nil
}

// A checker checks one package.
type checker struct {
	before, after *tree
	top           topLevel
	suspects      []suspect

	// These map what has been removed to the changed path that did it.
	lostWords map[string]string // by a word that an import of it must have
	lostFrom  map[string]string // by the module that is gone, or has lost a name
}

// A topLevel is a package at the top of a site, such as torch. Imports are followed only inside one.
type topLevel struct {
	// path has no extension: "opt/venv/lib/python3.12/site-packages/torch".
	path string
	// named says that the path's last element is known to be the name that imports use.
	named bool
}

// spell returns a path in the package as it would be in site-packages.
func (t topLevel) spell(name string) string { return strings.TrimPrefix(name, path.Dir(t.path)+"/") }

func (t topLevel) holds(name string) bool {
	return name == t.path || strings.HasPrefix(name, t.path+"/")
}

func (t *tree) topLevelOf(name string, siteOf func(string) (string, bool)) topLevel {
	if site, ok := siteOf(name); ok {
		if rest, ok := strings.CutPrefix(name, site+"/"); ok || site == "." {
			first, _, _ := strings.Cut(rest, "/")
			return topLevel{path.Join(site, stem(first)), true}
		}
	}
	dir := path.Dir(name)
	for dir != "." && t.find(path.Dir(dir)).kind == regularPackage {
		dir = path.Dir(dir)
	}
	return topLevel{path: dir}
}

// A suspect is an import of something that the source does not show.
type suspect struct {
	file  string
	line  int
	gap   gap
	blame string
}

// compare collects the suspect imports that a path has gained, and notes what it has lost.
func (c *checker) compare(name string) {
	module := moduleOf(name)
	lose := func(word string) { c.lostWords[word], c.lostFrom[module] = name, name }
	if !c.after.exists(name) {
		if c.before.find(module) != c.after.find(module) {
			lose(path.Base(module))
			if c.after.find(module).kind != absent { // another file has taken its place
				lose(anyName)
			}
		}
		return
	}
	old, now := c.before.source(name), c.after.source(name)
	for _, word := range old.names() {
		if !now.has(word) {
			lose(word)
		}
	}
	if old.dynamic && !now.dynamic || slices.ContainsFunc(old.stars, func(r reference) bool { return !slices.Contains(now.stars, r) }) {
		lose(anyName)
	}
	had := map[request]bool{}
	for _, imp := range old.imports {
		had[imp.request] = true
	}
	for _, imp := range now.imports {
		if had[imp.request] {
			continue
		}
		if g, ok := c.after.lacks(c.top, name, imp); ok {
			c.suspects = append(c.suspects, suspect{name, imp.line, g, name})
		}
	}
}

// anyName stands for the names that a module has lost when they cannot be listed. Every import has this word.
const anyName = "import"

// findDependants collects the imports, anywhere in the package, that its losses have broken.
func (c *checker) findDependants() {
	if len(c.lostWords) == 0 {
		return
	}
	words := map[string]bool{}
	for word := range c.lostWords {
		words[word] = true
	}
	for _, file := range c.after.mentioning(c.top, words) {
		for _, imp := range c.after.source(file).imports {
			g, ok := c.after.lacks(c.top, file, imp)
			if !ok {
				continue
			}
			blame := cmp.Or(c.lostFrom[path.Join(g.module, g.name)], c.lostFrom[g.module], c.lostWords[g.word()], c.lostWords[anyName])
			if _, already := c.before.lacks(c.top, file, imp); !already && blame != "" {
				c.suspects = append(c.suspects, suspect{file, imp.line, g, blame})
			}
		}
	}
}

// confirm returns the suspects that nothing in the whole package speaks for.
func (c *checker) confirm() (problems []Problem) {
	if len(c.suspects) == 0 {
		return nil
	}
	words := map[string]bool{}
	for _, s := range c.suspects {
		words[s.gap.word()], words[path.Base(s.gap.module)] = true, true
	}
	// Any file may put a name into another module.
	planted, filled := map[string]bool{}, map[string]bool{}
	for _, file := range c.after.mentioning(c.top, words) {
		maps.Copy(planted, c.after.source(file).planted)
		maps.Copy(filled, c.after.source(file).filled)
	}
	// If the package was released with the same gap, its source does not show all that it has.
	released := map[gap]bool{}
	for _, file := range c.before.mentioning(c.top, words) {
		for _, imp := range c.before.source(file).imports {
			if g, ok := c.before.lacks(c.top, file, imp); ok {
				released[g] = true
			}
		}
	}
	seen := map[suspect]bool{}
	for _, s := range c.suspects {
		provided := planted[s.gap.word()] || s.gap.name != "" && filled[path.Base(s.gap.module)] || released[s.gap]
		if key := (suspect{file: s.file, gap: s.gap}); !seen[key] && !provided {
			seen[key] = true
			problems = append(problems, Problem{s.blame, c.describe(s)})
		}
	}
	return problems
}

func (c *checker) describe(s suspect) string {
	at := fmt.Sprintf("%s:%d", c.top.spell(s.file), s.line)
	what := "the module " + strings.ReplaceAll(c.top.spell(s.gap.module), "/", ".")
	if s.gap.name != "" {
		what = s.gap.name + " from " + strings.TrimPrefix(what, "the module ")
	}
	if s.blame != s.file {
		return fmt.Sprintf("%s still imports %s, which the patch removes", at, what)
	}
	return fmt.Sprintf("%s imports %s, which this version lacks", at, what)
}

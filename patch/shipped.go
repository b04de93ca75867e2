package patch

import (
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/rewrite"
)

// An upstream diff is about a repository, of which an installation is only the
// part that was shipped. This file sorts a diff's files into those that are
// applied, those that are skipped, and those that make it impossible.

var (
	unshippedDirs  = []string{"test", "tests", "doc", "docs", "example", "examples", "benchmark", "benchmarks", ".github", ".ci", ".buildkite", ".circleci"}
	unshippedFiles = []string{"test_*.py", "*_test.py", "conftest.py", "*.md", "*.rst", "CMakeLists.txt", "meson.build", "BUILD", "*.bazel", ".git*"}
	compiledExts   = []string{".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".hip", ".metal", ".mm", ".rs", ".pyx", ".pxd", ".pxi", ".f", ".f90"}
)

func isUnshippedDir(name string) bool { return slices.Contains(unshippedDirs, name) }

func isUnshippedFile(name string) bool {
	return slices.ContainsFunc(unshippedFiles, func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Base(name)) // the patterns are valid
		return matched
	})
}

func looksUnshipped(name string) bool {
	return isUnshippedFile(name) || slices.ContainsFunc(strings.Split(path.Dir(name), "/"), isUnshippedDir)
}

func isCompiled(name string) bool {
	return slices.Contains(compiledExts, strings.ToLower(path.Ext(name))) && !looksUnshipped(name)
}

func refuseCompiled(name string) rewrite.Result {
	return conflict("%s is compiled into the package, so changing it takes a rebuild; if the Python part works alone, leave it out with --exclude '*%s'", name, path.Ext(name))
}

// leftOut reports whether a file is no part of the change. Bytecode gets into
// a diff of two installed trees, and is dealt with when its source is.
func (s *rootSearch) leftOut(f rewrite.DiffFile) bool {
	return s.diff.Excludes(f.Path) || slices.Contains(strings.Split(f.Path, "/"), "__pycache__")
}

// placements maps the diff into each place that the roots stand for.
func (s *rootSearch) placements(roots []root) []placement {
	var placements []placement
	for i, r := range roots {
		for _, t := range s.trees(r) {
			at := placement{in: t.in}
			kept := map[string]string{}
			for _, f := range s.diff.Files() {
				to, _ := r.locate(f.Path)
				// What no root claims is the first one's to account for.
				owner := slices.IndexFunc(roots, func(r root) bool { return s.claims(r, f.Path) })
				switch {
				case max(owner, 0) != i:
				case s.leftOut(f):
					at.skipped = append(at.skipped, f.Path)
				case t.in == nil && owner == i:
					kept[f.Path] = to // named by its place in the image, it is meant as it is
				case isCompiled(f.Path):
					at.verdict = new(refuseCompiled(f.Path))
				case owner == i && !isAbsentByDesign(t, to, f), owner < 0 && s.isNewModule(r, f):
					kept[f.Path] = to
				default:
					at.skipped = append(at.skipped, f.Path)
				}
			}
			if len(kept) == 0 && at.verdict == nil {
				at.verdict = new(conflict("the diff changes nothing that the package ships, only %s", strings.Join(at.skipped, ", ")))
			}
			at.action = s.diff.Map(func(name string) (string, bool) {
				to, ok := kept[name]
				return to, ok
			})
			placements = append(placements, at)
		}
	}
	return placements
}

// isAbsentByDesign reports whether a file inside a package is one that was left out of the installation.
func isAbsentByDesign(t tree, name string, f rewrite.DiffFile) bool {
	if t.has(name) {
		return false
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if isUnshippedDir(path.Base(dir)) && !t.has(dir) {
			return true
		}
	}
	return isUnshippedFile(name) && !f.Added && !f.Deleted
}

// isNewModule reports whether a file outside the known modules belongs to a
// top-level package that the diff adds beside them.
func (s *rootSearch) isNewModule(r root, f rewrite.DiffFile) bool {
	to, ok := r.locate(f.Path)
	top, _, _ := strings.Cut(to, "/")
	if !ok || !f.Added || !r.spellsOut() || isUnshippedDir(top) || slices.Contains([]string{"scripts", "tools", "utils"}, top) {
		return false
	}
	return slices.ContainsFunc(s.diff.Files(), func(init rewrite.DiffFile) bool {
		return init.Added && init.Path == r.strip+top+"/__init__.py"
	})
}

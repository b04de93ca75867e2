package place

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

var (
	testDirs       = []string{"test", "tests"}
	unshippedDirs  = append([]string{"doc", "docs", "example", "examples", "benchmark", "benchmarks", ".github", ".ci", ".buildkite", ".circleci"}, testDirs...)
	unshippedFiles = []string{"test_*.py", "*_test.py", "conftest.py", "setup.py", "noxfile.py", "*.md", "*.rst", "CMakeLists.txt", "meson.build", "BUILD", "*.bazel", ".git*"}
	compiledExts   = []string{".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".hip", ".metal", ".mm", ".rs", ".pyx", ".pxd", ".pxi", ".f", ".f90"}
	// Careless packages install these directories of their repositories.
	commonNames = append([]string{"src", "python", "lib", "scripts", "tools", "utils"}, unshippedDirs...)
)

func isCommonName(module string) bool { return slices.Contains(commonNames, module) }

func isUnshippedFile(name string) bool {
	return slices.ContainsFunc(unshippedFiles, func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Base(name)) // the patterns are valid
		return matched
	})
}

func looksUnshipped(name string) bool {
	return isUnshippedFile(name) || slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(dir string) bool { return slices.Contains(unshippedDirs, dir) })
}

func isCompiled(name string) bool {
	return slices.Contains(compiledExts, strings.ToLower(path.Ext(name))) && !looksUnshipped(name)
}

// Subject returns the path that best says what a diff is about, or "" if it has
// only tests, documents and excluded files.
func Subject(diff *unidiff.Diff) string {
	for _, f := range diff.Files() {
		if !looksUnshipped(f.Path) && !diff.Excludes(f.Path) {
			return f.Path
		}
	}
	return ""
}

// wasNotShipped reports whether a file inside a package is one that was left out of the installation.
func (p *placer) wasNotShipped(in *python.Installation, at spot, f unidiff.DiffFile) bool {
	if p.exists(in.Locate(at.path)) {
		return false
	}
	for dir := path.Dir(at.path); dir != "."; dir = path.Dir(dir) {
		base := path.Base(dir)
		newPackage := !slices.Contains(testDirs, base) && p.added[strings.TrimSuffix(f.Path, at.path[len(dir):])+"/__init__.py"]
		if slices.Contains(unshippedDirs, base) && !newPackage && !p.exists(in.Locate(dir)) {
			return true
		}
	}
	return isUnshippedFile(at.path) && modifies(f)
}

// newModule places a file of a top-level module that the diff adds beside installed ones.
func (p *placer) newModule(f unidiff.DiffFile, beside map[string]string) (at spot, ok bool, err error) {
	if !f.Added {
		return at, false, nil
	}
	for _, prefix := range slices.Backward(slices.Sorted(maps.Keys(beside))) {
		rest, under := strings.CutPrefix(f.Path, prefix)
		top, _, nested := strings.Cut(rest, "/")
		lone := !nested && path.Ext(top) == ".py" && !isUnshippedFile(top)
		switch {
		case !under || isCommonName(top):
		case lone && withoutCopy(f, prefix) == "":
			return at, false, fmt.Errorf("the diff adds %s beside the package, where it could be a module or a script of the repository; "+
				"leave it out with --exclude, and if it is needed add it in a patch set", f.Path)
		case lone, p.added[prefix+top+"/__init__.py"]:
			return spot{beside[prefix], rest, prefix}, true, nil
		}
	}
	return at, false, nil
}

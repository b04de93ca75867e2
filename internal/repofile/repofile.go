// Package repofile says, by the conventions of Python repositories, what a path
// is likely to be for. It looks at no image, so its answers are no evidence
// that a file is or is not installed.
package repofile

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	sourceDirs    = []string{"src", "python", "lib"}
	testDirs      = []string{"test", "tests"}
	companionDirs = append([]string{"doc", "docs", "example", "examples", "bench", "benchmark", "benchmarks"}, testDirs...)
	toolDirs      = []string{"scripts", "tools", "utils", "ci", "docker", "requirements"}
	newsDirs      = []string{"changes", "changelog", "changelog.d", "news", "newsfragments"}

	document = regexp.MustCompile(`^((?i:(changelog|changes|history|news|readme|licen[sc]e|copying|notice|authors|contribut(ors|ing))([-_.]\w+)?\.(md|rst|txt))` +
		`|CHANGE(LOG|S)|NEWS|README|LICEN[SC]E|COPYING|NOTICE|AUTHORS)$`)
	packaging    = regexp.MustCompile(`^(pyproject\.toml|setup\.(py|cfg)|MANIFEST\.in|noxfile\.py|tox\.ini|Makefile|meson\.build|BUILD|.*\.bazel|.*\.lock|.*Dockerfile.*|.*requirements.*\.(txt|in))$`)
	compiledExts = []string{".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".cu", ".cuh", ".hip", ".metal", ".mm", ".rs", ".pyx", ".pxd", ".pxi", ".f", ".f90", ".proto"}
)

// HasExt reports whether a name has one of the suffixes, such as ".py".
func HasExt(name string, exts ...string) bool { return slices.Contains(exts, path.Ext(name)) }

// Top returns the first element of a path.
func Top(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

// Dirs returns the elements of a path without the last.
func Dirs(name string) []string {
	elems := strings.Split(name, "/")
	return elems[:len(elems)-1]
}

// Parents returns the directories above a path, nearest first: "a/b/", "a/" and "" for "a/b/c".
func Parents(name string) (dirs []string) {
	for name != "" {
		name, _ = path.Split(strings.TrimSuffix(name, "/"))
		dirs = append(dirs, name)
	}
	return dirs
}

// IsSourceDir reports whether repositories keep their packages in a directory of this name, such as "src".
func IsSourceDir(dir string) bool { return slices.Contains(sourceDirs, dir) }

// IsTestDir reports whether a directory's name is "test" or "tests".
func IsTestDir(dir string) bool { return slices.Contains(testDirs, dir) }

// IsCompanionDir reports whether a directory's name is one for tests, documents, examples or
// CI files. Those use the package, and often mirror its paths or copy its files.
func IsCompanionDir(dir string) bool {
	return slices.Contains(companionDirs, dir) || strings.HasPrefix(dir, ".")
}

// IsCommonDir reports whether any repository may have a directory of this
// name, such as "tools". Careless packages install theirs as a top-level module.
func IsCommonDir(dir string) bool {
	return IsCompanionDir(dir) || IsSourceDir(dir) || slices.Contains(toolDirs, dir)
}

// InTests reports whether a path is below a directory of tests.
func InTests(name string) bool { return slices.ContainsFunc(Dirs(name), IsTestDir) }

// IsCompanion reports whether a path is below a directory for which [IsCompanionDir] holds.
func IsCompanion(name string) bool { return slices.ContainsFunc(Dirs(name), IsCompanionDir) }

// IsHidden reports whether an element of a path starts with a dot.
func IsHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.Contains(name, "/.") }

// IsTest reports whether pytest would collect a file.
func IsTest(name string) bool {
	stem, ok := strings.CutSuffix(path.Base(name), ".py")
	return ok && (strings.HasPrefix(stem, "test_") || strings.HasSuffix(stem, "_test") || stem == "conftest")
}

// IsProse reports whether a file is text for people, or for a language model.
func IsProse(name string) bool {
	return HasExt(name, ".md", ".mdx", ".rst", ".txt") && !IsNativeRecipe(name)
}

// IsPackaging reports whether a file says how a project is packaged, as pyproject.toml does.
func IsPackaging(name string) bool { return packaging.MatchString(path.Base(name)) }

// IsCompiled reports whether a file is a source for a compiler, or a template of one such as ops.cu.in.
func IsCompiled(name string) bool {
	if HasExt(name, ".in", ".src", ".tp", ".j2", ".jinja") {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return slices.Contains(compiledExts, strings.ToLower(path.Ext(name)))
}

// IsNativeRecipe reports whether a file chooses what is compiled, and how.
func IsNativeRecipe(name string) bool {
	base := path.Base(name)
	return base == "CMakeLists.txt" || base == "Cargo.toml" || base == "Cargo.lock" || HasExt(base, ".cmake")
}

// IsNative reports whether a file is an extension module or a shared library.
func IsNative(name string) bool {
	return HasExt(name, ".so") || strings.Contains(path.Base(name), ".so.")
}

// NeverRuns reports whether a program does the same whatever the file says: a changelog, a type stub or a test.
func NeverRuns(name string) bool {
	return HasExt(name, ".pyi") || IsTest(name) && InTests(name) || !HasExt(name, ".py") && document.MatchString(path.Base(name))
}

// IsUpkeep reports whether a path is of the kinds that repositories have beside
// the code that they ship. An image that lacks one is as it should be.
func IsUpkeep(name string) bool {
	return IsTest(name) || IsCompanion(name) || IsHidden(name) || slices.Contains(toolDirs, Top(name)) || NeverRuns(name) || IsPackaging(name) ||
		slices.Contains(newsDirs, strings.ToLower(Top(name))) && !HasExt(name, ".py")
}

// MayBeBuiltIn reports whether a compiler or a code generator could read a file.
// That holds for any that is not known to be for something else.
func MayBeBuiltIn(name string) bool {
	return IsCompiled(name) || IsNativeRecipe(name) ||
		name != Top(name) && !HasExt(name, ".py", ".sh", ".ipynb", ".png", ".svg", ".jpg") && !IsProse(name) && !IsUpkeep(name)
}

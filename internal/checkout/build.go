package checkout

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/repofile"
)

// modules returns the top-level modules that a build of the project would ship: the installed ones
// that the checkout has or had at this prefix, and the new ones beside them.
func (s *syncer) modules() []string {
	released := map[string]bool{}
	if s.release != nil {
		for name := range s.release.files {
			if rest, ok := strings.CutPrefix(name, s.prefix); ok {
				released[repofile.Top(rest)] = true
			}
		}
	}
	tops := map[string]bool{s.prefix + s.top: true}
	for _, m := range s.in.Modules {
		top := repofile.Top(m.Name)
		name := s.prefix + top
		if !repofile.IsCompanionDir(top) && (released[top] || len(s.below(name)) > 0 || s.wasAddedBySync(name) || s.wasAddedBySync(name+"/__init__.py")) {
			tops[name] = true
		}
	}
	for _, name := range s.names {
		rest, ok := strings.CutPrefix(name, s.prefix)
		top := repofile.Top(rest)
		isModule := rest == top+"/__init__.py" && !repofile.IsCommonDir(top) && isOwn(rest) ||
			rest == top && isPython(top) && !repofile.IsUpkeep(top) && repofile.IsSourceDir(path.Base(s.prefix))
		if ok && isModule && (s.release != nil && !released[top] || s.release == nil && s.files[name].untracked) && !s.isInstalled(s.prefix+top) {
			tops[s.prefix+top] = true
		}
	}
	return slices.Sorted(maps.Keys(tops))
}

// shipping knows which files of the release the build left out.
type shipping struct {
	*syncer
	dirs  map[string]bool // that the release has
	kinds map[kind]bool   // of its files, and whether any of that kind is installed
}

// A kind is the files with one suffix in one directory.
type kind struct{ dir, ext string }

func kindOf(name string) kind { return kind{path.Dir(name), path.Ext(name)} }

func (s *syncer) shipping() shipping {
	sh := shipping{s, map[string]bool{}, map[kind]bool{}}
	note := func(name string) {
		if s.inModules(name) && (!repofile.NeverRuns(name) || !repofile.IsProse(name)) {
			sh.kinds[kindOf(name)] = sh.kinds[kindOf(name)] || s.isInstalled(name)
		}
	}
	if s.release == nil {
		for _, name := range s.names {
			if s.inModules(name) && s.isInstalled(name) {
				note(name)
			}
		}
		return sh
	}
	for name := range s.release.files {
		if len(name) > len(s.prefix) && s.inModules(name) && len(s.recordsOf(name)) == 0 {
			note(name)
			for dir := path.Dir(name); dir != "." && !sh.dirs[dir] && !repofile.NeverRuns(name); dir = path.Dir(dir) {
				sh.dirs[dir] = true
			}
		}
	}
	return sh
}

func (s *syncer) inModules(name string) bool {
	return strings.HasPrefix(name, s.prefix) && slices.Contains(s.tops, s.prefix+repofile.Top(s.inSite(name)))
}

// includes reports whether a build would ship a file of the checkout that the image lacks.
func (sh shipping) includes(name string) bool {
	if len(sh.recordsOf(name)) > 0 {
		return true // it was installed, until a rule deleted it
	}
	for dir := path.Dir(name); len(dir) > len(sh.prefix) && dir != "." && !sh.isInstalled(dir); dir = path.Dir(dir) {
		base := path.Base(dir)
		if sh.dirs[dir] || sh.files[name].inSubmodule || repofile.IsTestDir(base) && !sh.shipsTests() || repofile.IsCompanionDir(base) && !sh.has(dir+"/__init__.py") {
			return false
		}
	}
	shipped, known := sh.kinds[kindOf(name)]
	switch {
	case sh.release != nil && sh.release.files[name].id != "":
		// Builds ship a package's modules whole, so the release must be another than it seems.
		return isPython(name) && !repofile.IsTest(name) && sh.isInstalled(path.Dir(name)+"/__init__.py")
	case isPython(name), sh.JIT.Match(name):
		return true
	case known:
		return shipped
	}
	return !repofile.IsCompiled(name) && !repofile.IsNativeRecipe(name) && !repofile.IsPackaging(name) && !strings.HasPrefix(path.Base(name), ".git") &&
		(!repofile.NeverRuns(name) || repofile.HasExt(name, ".pyi"))
}

func (sh shipping) shipsTests() bool {
	for k, shipped := range sh.kinds {
		if shipped && repofile.InTests(sh.inSite(k.dir+"/")) {
			return true
		}
	}
	return false
}

// compareBinaries refuses a checkout whose compiled sources are not those of the installed binaries.
func (s *syncer) compareBinaries(context.Context) error {
	if s.release == nil {
		s.remark("could not compare the compiled sources: the checkout has no commit or tag of %s %s (git fetch --tags may bring it)", s.in.Name, s.in.Version)
		return nil
	}
	var differing []string
	for name, e := range s.files {
		if e.id != s.release.files[name].id && !e.inSubmodule {
			differing = append(differing, name)
		}
	}
	for name, released := range s.release.files {
		if !s.has(name) && (released.mode != modeSubmodule && released.mode != modeLink || len(s.below(name)) == 0) {
			differing = append(differing, name)
		}
	}
	native := sync.OnceValue(s.hasBinaries)
	differing = slices.DeleteFunc(differing, func(name string) bool { return !s.isBuiltIn(name, native) })
	if len(differing) == 0 {
		return nil
	}
	slices.Sort(differing)
	if s.KeepBinaries {
		s.remark("the binaries stay those of %s, though compiled sources differ: %s", s.release.name, some(differing))
		return nil
	}
	advice := "if the Python code works with those binaries, pass --keep-binaries"
	if slices.ContainsFunc(differing, func(name string) bool { return s.inModules(name) && s.isInstalled(name) }) {
		advice += ", and if the package compiles a source at run time, name it with --jit"
	}
	return action.Conflictf("the checkout's compiled sources differ from those of %s, which the installed binaries were built from: %s; %s", s.release.name, some(differing), advice)
}

// isBuiltIn reports whether a file of the checkout or the release could be part of this project's binaries.
func (s *syncer) isBuiltIn(name string, hasBinaries func() bool) bool {
	project := s.projectOf(name)
	ours := project == "." || strings.HasPrefix(s.prefix, project+"/")
	switch {
	case !ours, isPython(name), repofile.IsCompanion(name), s.Exclude.Match(name), s.JIT.Match(name) && s.inModules(name):
		return false
	case s.release.files[name].mode == modeLink && s.has(name):
		return false // its target is compared by itself
	case repofile.IsCompiled(name):
		return true
	case s.inModules(name) && (s.isInstalled(name) || s.release.files[name].id == "" || len(s.recordsOf(name)) > 0), s.files[name].untracked:
		return false // data that is synced, or a file that no commit knows
	}
	isSubmodule := s.files[name].mode == modeSubmodule || s.release.files[name].mode == modeSubmodule
	return (isSubmodule || repofile.MayBeBuiltIn(name)) && hasBinaries()
}

func (s *syncer) hasBinaries() (found bool) {
	for _, m := range s.in.Modules {
		_ = fs.WalkDir(s.tree, m.Name, func(name string, _ fs.DirEntry, _ error) error { // what cannot be listed shows nothing
			if found = found || repofile.IsNative(name); found {
				return fs.SkipAll
			}
			return nil
		})
	}
	return found
}

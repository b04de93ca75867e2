package place

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"
)

// byNeighbours places the new files that no module has: each goes where the files around it went.
func (p *placer) byNeighbours() {
	added := p.unplacedNew()
	if len(added) == 0 {
		return
	}
	// All three are by directory of the repository, with a slash at its end.
	moved, beside, absent := map[string]spot{}, map[string]spot{}, map[string]bool{}
	for _, f := range slices.Backward(p.files) {
		dir, _ := path.Split(f.name)
		switch {
		case f.moved:
			moved[dir] = f.spots[0]
		case f.placed() && f.spots[0].inModule() && f.name == f.spots[0].prefix+f.spots[0].path:
			beside[f.spots[0].prefix] = f.spots[0]
		case !f.placed() && f.modified() && repofile.HasExt(f.name, ".py"):
			for _, dir := range repofile.Parents(f.name) {
				absent[dir] = true
			}
		}
	}
	known := p.knowsRepository() // if not, the whole diff is reported as missing
	for _, f := range added {
		dirs := repofile.Parents(f.name)
		if i := slices.IndexFunc(dirs, func(dir string) bool { _, ok := moved[dir]; return ok }); i >= 0 && dirs[i] != "" {
			at := moved[dirs[i]]
			if at.inModule() {
				at.path = path.Join(path.Dir(at.path), f.name[len(dirs[i]):])
			} else {
				at.dir, at.path = path.Dir(path.Join(at.dir, at.path)), f.name[len(dirs[i]):]
			}
			f.spots, f.moved = []spot{at}, true
			continue
		}
		if i := slices.IndexFunc(dirs, func(dir string) bool { _, ok := beside[dir]; return ok }); i >= 0 {
			p.addBeside(f, beside[dirs[i]])
		}
		// A neighbour that the image lacks shows that the directory is not installed.
		if known && !f.placed() && !repofile.IsUpkeep(f.name) && !repofile.IsProse(f.name) && !absent[dirs[0]] && (len(dirs) < 3 || !absent[dirs[1]]) {
			p.refuseIfNeeded(f)
		}
	}
}

// addBeside places a file of a top-level module that the diff adds beside an installed one.
func (p *placer) addBeside(f *file, neighbour spot) {
	rest := f.name[len(neighbour.prefix):]
	top := repofile.Top(rest)
	init := p.byPath[strings.TrimSuffix(f.Path, rest)+top+"/__init__.py"]
	script := top == rest && repofile.HasExt(top, ".py") && !repofile.IsUpkeep(top)
	switch {
	case top != rest && init != nil && init.Added && !repofile.IsCommonDir(top) && !repofile.IsHidden(top),
		script && repofile.IsSourceDir(path.Base(neighbour.prefix)),
		(script || top != rest && !repofile.IsCompanionDir(top)) && p.isImported(top) && len(p.module(top).holders) == 0:
		f.spots = []spot{{owners: neighbour.owners, path: rest, prefix: neighbour.prefix}}
	case script, top == rest && repofile.HasExt(top, ".pth", ".so"):
		p.refuse("the diff adds %s beside the package, and nothing says whether it is to be installed; "+
			"leave it out with --exclude, and if it is needed add it in a patch set", f.Path)
	}
}

// refuseIfNeeded refuses a new file without a place if something ties it to installed code.
func (p *placer) refuseIfNeeded(f *file) {
	const advice = "write its path from site-packages in the diff, or leave it out with --exclude"
	dirs := repofile.Dirs(f.name)
	if readings := p.readings(f); len(readings) > 0 && repofile.HasExt(f.name, ".py") {
		if at := readings[len(readings)-1]; p.hasParent(at) && repofile.Top(at.path) != at.path && !repofile.IsCommonDir(repofile.Top(at.path)) {
			p.refuse("the diff adds %s, which may be meant for %s; %s", f.Path, at, advice)
		}
	}
	if len(dirs) > 0 && path.Base(f.name) == "__init__.py" && p.isImported(dirs[len(dirs)-1]) && len(p.module(dirs[len(dirs)-1]).holders) == 0 {
		p.refuse("the diff adds and imports the package %s, and nothing says where it is to be installed; %s", path.Dir(f.Path), advice)
	}
	if repofile.HasExt(f.name, ".py") && !p.isInNewProject(f) {
		for _, dir := range dirs[max(len(dirs)-2, 0):] {
			if there := p.inventory().dirs[dir]; there != "" && !repofile.IsCommonDir(dir) {
				p.refuse("the diff adds %s, which a build may install in or below /%s; %s", f.Path, there, advice)
			}
		}
	}
}

// isInNewProject reports whether the diff adds a pyproject.toml above a file, which is then another distribution's.
func (p *placer) isInNewProject(f *file) bool {
	return slices.ContainsFunc(repofile.Parents(f.Path), func(dir string) bool {
		project := p.byPath[dir+"pyproject.toml"]
		return dir != "" && project != nil && project.Added
	})
}

var importLine = regexp.MustCompile(`^\s*(?:from\s+([\w.]+)\s+import\b|import\s+([\w.]+))`)

// isImported reports whether the diff makes a placed file import a top-level module, such as "compat.py" or "compat".
func (p *placer) isImported(top string) bool {
	if p.imported == nil {
		p.imported = map[string]bool{}
		for _, f := range p.files {
			if !f.placed() || !repofile.HasExt(f.name, ".py") || repofile.IsTest(f.name) {
				continue
			}
			for line := range p.index.Added(f.Path) {
				if match := importLine.FindStringSubmatch(line); match != nil {
					module, _, _ := strings.Cut(match[1]+match[2], ".")
					p.imported[module] = true
				}
			}
		}
	}
	return p.imported[strings.TrimSuffix(top, ".py")]
}

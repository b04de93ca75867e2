package place

import (
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/python"
)

// A module is a top-level name in site-packages, and its installations.
type module struct {
	holders []*python.Installation
	// byLocation has the holders by where they keep the module, without links.
	byLocation map[string][]*python.Installation
}

func (p *placer) module(top string) *module {
	if m, ok := p.modules[top]; ok {
		return m
	}
	m := &module{holders: p.holders(top), byLocation: map[string][]*python.Installation{}}
	for _, in := range m.holders {
		if location, err := p.survey.FS.Resolve(in.Locate(top)); err == nil {
			m.byLocation[location] = append(m.byLocation[location], in)
		}
	}
	p.modules[top] = m
	return m
}

// holders returns the installations of a module, or of a directory of metadata such as serve-1.0.dist-info.
func (p *placer) holders(top string) (holders []*python.Installation) {
	if p.only != nil && p.only.Holds(top) {
		return []*python.Installation{p.only}
	}
	var err error
	if isMetadata(top) {
		name, _, _ := strings.Cut(strings.TrimSuffix(top, path.Ext(top)), "-")
		holders, err = p.survey.Installations(name)
		holders = slices.DeleteFunc(slices.Clone(holders), func(in *python.Installation) bool { return !p.exists(in.Locate(top)) })
	} else {
		holders, err = p.survey.Holders(top)
	}
	p.fail(err)
	if slices.Contains(holders, p.only) {
		holders = slices.DeleteFunc(slices.Clone(holders), func(in *python.Installation) bool { return in.Site != p.only.Site })
		return slices.Compact(slices.Insert(holders, 0, p.only))
	}
	return holders
}

func isMetadata(top string) bool { return repofile.HasExt(top, ".dist-info", ".egg-info") }

// isLayout reports whether a prefix is one that needs no proof, such as "" or "src/".
func isLayout(prefix string) bool {
	return prefix == "" || repofile.IsSourceDir(strings.TrimSuffix(prefix, "/"))
}

// owners returns the holders that a path belongs to. Distributions may share a
// directory, as in google/, and each copy of the file then gets one of them.
func owners(holders []*python.Installation, name string, isNew bool) []*python.Installation {
	holding := slices.DeleteFunc(slices.Clone(holders), func(in *python.Installation) bool { return !in.Holds(name) })
	if len(holding) == 0 && (isNew || isMetadata(repofile.Top(name))) {
		holding = slices.Clone(holders)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(holding, func(in *python.Installation) bool {
		location := in.Locate(name)
		repeat := seen[location]
		seen[location] = true
		return repeat
	})
}

// readings returns a spot for each installed module that a file's path passes through, from the left.
func (p *placer) readings(f *file) (spots []spot) {
	copyDir := len(f.Path) - len(f.name)
	for rest, more := f.Path, true; more; _, rest, more = strings.Cut(rest, "/") {
		m, start := p.module(repofile.Top(rest)), len(f.Path)-len(rest)
		at, holders := spot{path: rest, prefix: f.Path[min(copyDir, start):start]}, m.holders
		if len(holders) > 0 && !isLayout(at.prefix) {
			if pinned := p.holdersAt(m, at.prefix+repofile.Top(rest)); pinned != nil {
				holders, at.pinned = pinned, true
			}
		}
		if at.owners = owners(holders, rest, f.Added); at.inModule() && !at.isScript() && (!p.fromRoot || p.standsFor(at)) {
			spots = append(spots, at)
		}
	}
	return spots
}

// standsFor reports whether a reading may stand for a path from the root: the
// module is at that path, or the image has nothing there and may have it elsewhere.
func (p *placer) standsFor(at spot) bool {
	isThere := func(top string) bool { return p.exists(path.Join(top, at.prefix, repofile.Top(at.path))) }
	return at.pinned || isSite(at.prefix) || !isLayout(at.prefix) && !slices.ContainsFunc(p.tops(), isThere)
}

// isScript reports whether a reading has only a bare name, such as main.py or
// setup.py, that some directory on Python's path happens to have too.
func (s spot) isScript() bool {
	described := func(in *python.Installation) bool { return in.Version != "" }
	return s.path == repofile.Top(s.path) && !s.pinned && (repofile.IsUpkeep(s.path) || s.prefix == "" && !slices.ContainsFunc(s.owners, described))
}

// holdersAt returns the holders that keep a module at a path from the root.
func (p *placer) holdersAt(m *module, name string) []*python.Installation {
	for _, top := range p.tops() {
		if location, err := p.survey.FS.Resolve(p.withThisPython(path.Join(top, name))); err == nil && m.byLocation[location] != nil {
			return m.byLocation[location]
		}
	}
	return nil
}

// tops returns the directories that count as the root: that of "dir:", and the real one.
func (p *placer) tops() []string { return slices.Compact([]string{p.survey.Top, "."}) }

// An anchor is a module as a repository has it: "serve" behind "libs/core/".
type anchor struct{ prefix, module string }

func (s spot) anchor() anchor { return anchor{s.prefix, repofile.Top(s.path)} }

// isEvident reports whether a reading needs no file to prove it.
func (s spot) isEvident() bool {
	return s.pinned || isSite(s.prefix) || isLayout(s.prefix) && !repofile.IsCommonDir(repofile.Top(s.path))
}

// byModule places the files whose paths name an installed module. One that is
// found there proves its prefix for the others, such as those that are new.
func (p *placer) byModule() {
	readings := map[*file][]spot{}
	proven := proof{anchors: map[anchor]bool{}, prefixes: map[string]bool{}, modules: map[string]bool{}, depths: map[anchor]bool{}}
	for _, f := range p.files {
		if p.stopped() {
			return
		}
		readings[f] = withoutNested(p.readings(f))
		if i := slices.IndexFunc(readings[f], func(at spot) bool { return p.proves(f, at) }); i >= 0 {
			proven.add(readings[f][i])
			p.put(f, readings[f][i])
		}
	}
	// New files come last, since the others may yet prove a prefix.
	isNew := func(f *file) bool { return f.Added }
	for _, f := range slices.Concat(slices.DeleteFunc(p.unplaced(), isNew), p.unplacedNew()) {
		for i, at := range readings[f] {
			// In serve/serve/new.py the first serve is the project, and the second is the module.
			isProject := proven.prefixes[at.prefix+repofile.Top(at.path)+"/"] && !proven.anchors[at.anchor()] ||
				i+1 < len(readings[f]) && repofile.Top(readings[f][i+1].path) == repofile.Top(at.path) && !proven.anchors[at.anchor()] && !p.hasParent(at)
			if !isProject && (at.isEvident() || proven.anchors[at.anchor()] || !p.fromRoot && p.isLikely(f, at, proven)) {
				p.put(f, at)
				proven.anchors[at.anchor()] = proven.anchors[at.anchor()] || p.has(at)
				break
			}
		}
	}
}

func (p *placer) put(f *file, at spot) {
	f.spots, f.literal = []spot{at}, p.fromRoot || isSite(at.prefix)
}

// withoutNested drops the readings that lie inside an evident one of another
// module: vllm/models/transformers/utils.py is vllm's, whatever transformers has.
func withoutNested(readings []spot) []spot {
	i := slices.IndexFunc(readings, spot.isEvident)
	if i < 0 {
		return readings
	}
	if readings[i].pinned || isSite(readings[i].prefix) {
		return readings[i : i+1]
	}
	top := repofile.Top(readings[i].path)
	return append(readings[:i+1], slices.DeleteFunc(readings[i+1:], func(at spot) bool { return repofile.Top(at.path) != top })...)
}

// proves reports whether the image has the file at a spot.
func (p *placer) proves(f *file, at spot) bool {
	switch top := repofile.Top(at.path); {
	case !p.has(at):
		return false
	case at.isEvident():
		return true
	case repofile.IsCompanion(at.prefix):
		return false // tests/serve/utils.py is not serve/utils.py
	case repofile.IsCommonDir(top), top == at.path, !f.modified():
		return p.resemblesAt(f, at)
	}
	return true
}

// A proof is what the files that were found say of the repository's layout.
type proof struct {
	anchors  map[anchor]bool
	prefixes map[string]bool
	modules  map[string]bool
	depths   map[anchor]bool // the prefixes with their project's name blanked, and no module
}

func (pr proof) add(at spot) {
	pr.anchors[at.anchor()], pr.prefixes[at.prefix], pr.modules[repofile.Top(at.path)], pr.depths[shapeOf(at.prefix)] = true, true, true, true
}

// shapeOf gives libs/a/ and libs/b/, the projects of one monorepo, one value.
func shapeOf(prefix string) anchor {
	return anchor{repofile.Top(prefix), strings.Repeat("/", strings.Count(prefix, "/"))}
}

// isLikely reports whether a file that is not at a spot belongs there, though no other file of its module says so.
func (p *placer) isLikely(f *file, at spot, proven proof) bool {
	top, inside, _ := strings.Cut(at.path, "/")
	dirs := repofile.Dirs(at.prefix)
	switch {
	case repofile.IsCommonDir(top) || inside == "":
		return false
	case repofile.IsCompanion(at.prefix): // a project among the examples may be installed too
		return !repofile.InTests(at.prefix) && !proven.modules[top] && p.resemblesAt(f, at)
	case proven.prefixes[at.prefix], strings.Contains(inside, "/") && !repofile.IsUpkeep(inside) && p.hasParent(at):
		return true
	case !p.hasParent(at) && !p.has(spot{owners: at.owners, path: top + "/__init__.py"}):
		return false // another distribution's part of a namespace
	}
	namesProject := func(dir string) bool {
		return pyspec.Normalize(dir) == pyspec.Normalize(top) || pyspec.Normalize(dir) == at.owners[0].Name
	}
	return repofile.IsSourceDir(path.Base(at.prefix)) || slices.ContainsFunc(dirs, namesProject) || f.Added && len(dirs) > 1 && proven.depths[shapeOf(at.prefix)]
}

package place

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
)

// A part is what the diff does in one installation or, without one, below one directory.
type part struct {
	in *python.Installation
	// moves maps the diff's paths to those in the installation's site, or from the root directory.
	moves    map[string]string
	optional []string
	skipped  []string
}

// parts keeps the parts of a diff in the order of their first files.
type parts struct {
	list  []*part
	byKey map[partKey]*part
}

type partKey struct {
	in  *python.Installation
	dir string
}

func (ps *parts) get(key partKey) *part {
	if ps.byKey[key] == nil {
		ps.byKey[key] = &part{in: key.in, moves: map[string]string{}}
		ps.list = append(ps.list, ps.byKey[key])
	}
	return ps.byKey[key]
}

// result turns the spots into placements.
func (p *placer) result() action.Result {
	ps, skipped := &parts{byKey: map[partKey]*part{}}, slices.Clone(p.leftOut)
	p.dropRecords()
	p.shareSites()
	hasWork := slices.ContainsFunc(p.files, func(f *file) bool { return f.placed() && (f.Added || p.has(f.spots[0])) })
	for _, f := range p.files {
		if !f.placed() {
			skipped = append(skipped, f.Path)
		}
		for _, at := range f.spots {
			p.assign(ps, f, at, hasWork)
		}
	}
	if len(ps.list) == 0 {
		if result, ok := p.nothingFound(); ok {
			return result
		}
		ps.get(partKey{in: p.only})
	}
	ps.list[0].skipped = append(ps.list[0].skipped, skipped...)

	result := action.Result{Indivisible: true}
	for _, pt := range ps.list {
		at := action.Placement{In: pt.in, Skipped: pt.skipped}
		if at.Action = (placed{p.index, pt.moves, pt.optional, p.jit}); len(pt.moves) == 0 {
			at.Action = action.Verdict(idle("the diff changes nothing that is installed"))
		}
		result.Placements = append(result.Placements, at)
	}
	result.Placements = append(result.Placements, p.otherCopies(ps)...)
	return result
}

func idle(detail string) action.Result {
	return action.Result{Outcome: action.NotAffected, Detail: detail, Idle: true}
}

// assign puts a file into the parts that its spot stands for. With hasWork, the diff has other things to do.
func (p *placer) assign(ps *parts, f *file, at spot, hasWork bool) {
	if p.only != nil && !p.isInPackage(at) {
		p.refuse("%s is at %s, which is no part of %s; give the rule no package, or exclude the file", f.Path, at, p.only.Name)
		return
	}
	add := func(pt *part, to string, optional bool) {
		pt.moves[f.Path] = to
		if optional && !f.literal && p.index.Partner(f.Path) == "" {
			pt.optional = append(pt.optional, f.Path)
		}
	}
	if !at.inModule() {
		add(ps.get(partKey{dir: at.dir}), path.Join(at.dir, at.path), repofile.NeverRuns(f.name) || repofile.IsPackaging(f.name))
		return
	}
	for _, in := range at.owners {
		// A deletion is kept if it is all that there is, so that the diff is found to be in.
		if pt := ps.get(partKey{in: in}); (hasWork || !f.Deleted) && p.wasNotShipped(f, in, at.path) {
			pt.skipped = append(pt.skipped, f.Path)
		} else {
			add(pt, at.path, repofile.NeverRuns(at.path))
		}
	}
}

// isInPackage reports whether a spot is in the package that the rule names, or in the checkout that it is imported from.
func (p *placer) isInPackage(at spot) bool {
	if at.inModule() {
		return slices.Contains(at.owners, p.only)
	}
	return at.dir != "." && strings.HasPrefix(p.only.Root()+"/", at.dir+"/")
}

// wasNotShipped reports whether a file inside a package is one that the build left out, and that nothing needs.
func (p *placer) wasNotShipped(f *file, in *python.Installation, name string) bool {
	if f.literal || p.exists(in.Locate(name)) {
		return false
	}
	for dir := path.Dir(name); strings.Contains(dir, "/"); dir = path.Dir(dir) {
		init := p.byPath[strings.TrimSuffix(f.Path, name[len(dir):])+"/__init__.py"]
		isNew := init != nil && init.Added && !repofile.IsTestDir(path.Base(dir))
		if repofile.IsCompanionDir(path.Base(dir)) && !isNew && !p.exists(in.Locate(dir)) {
			return true
		}
	}
	// The diff lacks the content of a file that it renames.
	if source := p.byPath[p.index.Partner(f.Path)]; f.Added && (source == nil || source.placed() && p.has(source.spots[0])) {
		return false
	}
	return repofile.NeverRuns(name) || repofile.IsTest(name) || repofile.IsPackaging(name) || strings.HasPrefix(path.Base(name), ".git") ||
		repofile.IsProse(name) && !p.shipsProse(path.Dir(in.Locate(name)), path.Ext(name))
}

// shipsProse reports whether a directory has texts that the package may read, such as prompts.
func (p *placer) shipsProse(dir, ext string) bool {
	entries, _ := p.survey.FS.ReadDir(dir) // an absent directory has none
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return repofile.HasExt(e.Name(), ext) && !repofile.NeverRuns(e.Name()) })
}

// nothingFound returns the verdict on a diff with no place, unless it has only files that no image needs.
func (p *placer) nothingFound() (action.Result, bool) {
	i := slices.IndexFunc(p.files, func(f *file) bool {
		atTop := f.name == repofile.Top(f.name) && repofile.HasExt(f.name, ".toml", ".ini", ".cfg")
		return !repofile.IsUpkeep(f.name) && !repofile.IsProse(f.name) && !atTop
	})
	switch {
	case i < 0, len(p.ofSeries()) > 0:
		return action.Result{}, false
	case p.only != nil:
		return action.Result{Outcome: action.Conflict, Detail: "the package does not have " + p.files[i].Path}, true
	}
	return action.Result{Missing: "no installed package has " + p.files[i].Path}, true
}

// dropRecords skips the package records in a diff of two images. They follow from its other files.
func (p *placer) dropRecords() {
	isRecord := func(f *file) bool {
		return f.modified() && (strings.HasSuffix(f.name, ".dist-info/RECORD") || path.Base(path.Dir(f.name)) == "conda-meta")
	}
	if slices.ContainsFunc(p.files, func(f *file) bool { return f.placed() && !isRecord(f) }) {
		for _, f := range p.files {
			if isRecord(f) {
				f.spots = nil
			}
		}
	}
}

// shareSites sorts out a diff that was made from several sites, of which this
// image lacks some. An installation takes the files of its own site if the diff
// has those, and otherwise those of the first lost site that fit.
func (p *placer) shareSites() {
	type installed struct {
		in     *python.Installation
		module string
	}
	served, lost := map[installed]bool{}, map[anchor][]*file{}
	var order []anchor
	for _, f := range p.files {
		switch {
		case !f.placed() || !f.spots[0].inModule():
		case f.spots[0].pinned:
			served[installed{f.spots[0].owners[0], repofile.Top(f.spots[0].path)}] = true
		case f.literal:
			a := f.spots[0].anchor()
			if lost[a] = append(lost[a], f); len(lost[a]) == 1 {
				order = append(order, a)
			}
		}
	}
	left := map[string]int{} // by module: the lost sites that are yet to be tried
	for _, a := range order {
		left[a.module]++
	}
	for _, a := range order {
		left[a.module]--
		takes := map[*python.Installation]bool{}
		for _, f := range lost[a] {
			f.spots[0].owners = slices.DeleteFunc(slices.Clone(f.spots[0].owners), func(in *python.Installation) bool {
				if key := (installed{in, a.module}); !served[key] && !takes[in] {
					takes[in] = left[a.module] == 0 || p.fits(lost[a], func(f *file) string { return in.Locate(f.spots[0].path) })
					served[key] = takes[in]
				}
				return !takes[in]
			})
		}
		for _, f := range lost[a] {
			if !f.spots[0].inModule() {
				f.spots = nil
			}
		}
	}
}

// otherCopies lists the installations that are left alone because the diff's paths lead to another.
func (p *placer) otherCopies(ps *parts) (placements []action.Placement) {
	seen, listed := map[[2]string]bool{}, map[*python.Installation]bool{}
	for _, f := range p.files {
		if !f.placed() || !f.spots[0].pinned {
			continue
		}
		at := f.spots[0]
		if key := [2]string{at.owners[0].Name, repofile.Top(at.path)}; !seen[key] {
			seen[key] = true
			for _, in := range owners(p.module(repofile.Top(at.path)).holders, at.path, false) {
				if ps.byKey[partKey{in: in}] == nil && !listed[in] {
					listed[in] = true
					detail := "the diff's paths lead to the copy in /" + at.owners[0].Root()
					placements = append(placements, action.Placement{In: in, Action: action.Verdict(action.Result{Outcome: action.NotAffected, Detail: detail})})
				}
			}
		}
	}
	return placements
}

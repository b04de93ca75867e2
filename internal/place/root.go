package place

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/python"
)

// A root is a directory that the diff's paths may start from: a spot whose path is a directory.
type root struct {
	spot
	// isTop says that it is the image's own root directory.
	isTop bool
}

func (p *placer) spotIn(r root, f *file) spot {
	at := r.spot
	at.path = path.Join(r.path, f.name)
	if r.isTop {
		at.dir, at.path = ".", p.withThisPython(path.Join(r.dir, f.name))
		// In "diff -u app.orig/main.py app/main.py" the copy has the name that the image has.
		if whole := path.Join(r.dir, f.Path); f.name != f.Path && !p.exists(at.path) && p.exists(path.Dir(whole)) {
			at.path = whole
		}
	}
	return at
}

// byRoot places files by finding the directory that their paths start from.
func (p *placer) byRoot() {
	p.preferRivals()
	if len(p.unplaced()) == 0 {
		return
	}
	if p.fromRoot || slices.ContainsFunc(p.files, func(f *file) bool { return f.literal }) {
		p.adoptLiterally()
		return
	}
	if !p.anchored() {
		if r, ok := p.inferRoot(); ok {
			p.adopt(r.isTop, r)
		}
		return
	}
	if slices.ContainsFunc(p.files, func(f *file) bool { return f.placed() && f.spots[0].pinned }) {
		p.adopt(true, p.knownRoots()[0])
	}
	p.adopt(false, p.checkouts()...)
	for _, r := range p.knownRoots() {
		if p.claim(r) {
			p.adopt(false, r)
		}
	}
}

// knownRoots returns the root directory, and those that the image's command runs in or imports from.
func (p *placer) knownRoots() (roots []root) {
	seen := map[string]bool{}
	for i, dir := range slices.Concat(p.tops(), p.survey.ImportDirs()) {
		if dir, err := p.survey.FS.Resolve(dir); err == nil && !seen[dir] && !isSite(dir+"/") {
			roots, seen[dir] = append(roots, root{spot{dir: dir}, i < len(p.tops())}), true
		}
	}
	return roots
}

// preferRivals deals with a path that names both a module's file and another
// one from a known root, as train/loop.py does if there is a /train. The hunks decide.
func (p *placer) preferRivals() {
	if p.only != nil {
		return
	}
	roots := p.knownRoots()
	for _, f := range p.files {
		if !f.placed() || f.literal || f.spots[0].pinned || !f.modified() {
			continue
		}
		for _, r := range roots {
			at, rival := f.spots[0], p.spotIn(r, f)
			switch {
			case !p.has(rival) || at.anywhere(func(name string) bool { return p.samePath(name, path.Join(rival.dir, rival.path)) }) || !p.fitsAt(f, rival):
			case p.has(at) && p.fitsAt(f, at):
				p.refuseAsAmbiguous([]spot{at, rival})
			default:
				f.spots = []spot{rival}
			}
		}
	}
}

func (p *placer) samePath(a, b string) bool {
	a, errA := p.survey.FS.Resolve(a)
	b, errB := p.survey.FS.Resolve(b)
	return errA == nil && errB == nil && a == b
}

func (p *placer) refuseAsAmbiguous(spots []spot) {
	p.refuse("the diff's root is ambiguous; spell more of its paths out, or name the package in a patch set. It could be for:%s", list(spots))
}

// list gives a line to each of the first few spots.
func list(spots []spot) string {
	const most = 8
	var lines strings.Builder
	for _, at := range spots[:min(len(spots), most)] {
		lines.WriteString("\n  " + at.String())
	}
	if len(spots) > most {
		lines.WriteString("\n  and more")
	}
	return lines.String()
}

// checkouts returns the copies of the repository that placed modules are imported from:
// /work/tool, if src/tool/cli.py is at /work/tool/src/tool/cli.py.
func (p *placer) checkouts() (roots []root) {
	dirs, seen := map[string]bool{}, map[anchor]bool{}
	for _, f := range p.files {
		if !f.placed() || !f.spots[0].inModule() || seen[f.spots[0].anchor()] {
			continue
		}
		seen[f.spots[0].anchor()] = true
		for _, in := range f.spots[0].owners {
			dir, ok := strings.CutSuffix(in.Locate(f.spots[0].path), "/"+f.name)
			if ok && siteOf(dir+"/") == "" && (in.Editable || in.Version == "") {
				dirs[dir] = true
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		roots = append(roots, root{spot: spot{dir: dir}})
	}
	return roots
}

// claim places the files that a root has, though the diff is known to be about
// something else too. It reports whether they show that the root is the diff's.
func (p *placer) claim(r root) (proven bool) {
	for _, f := range p.unplaced() {
		at := p.spotIn(r, f)
		// An application has a README.md and a pyproject.toml of its own.
		if repofile.NeverRuns(f.name) || repofile.IsPackaging(f.name) || !p.has(at) {
			continue
		}
		alike := p.resemblesAt(f, at)
		if alike || f.modified() && !repofile.IsUpkeep(f.name) {
			f.spots = []spot{at}
		}
		proven = proven || alike && !repofile.IsUpkeep(f.name)
	}
	return proven
}

// adopt places the files that belong in roots that are known to be the diff's.
// That includes those that should be there and are not, which the hunks then refuse.
func (p *placer) adopt(literal bool, roots ...root) {
	for _, f := range p.unplaced() {
		for _, r := range roots {
			at, first := p.spotIn(r, f), p.spotIn(r, &file{DiffFile: f.DiffFile, name: repofile.Top(f.name)})
			expected := literal || p.has(first) || f.name == repofile.Top(f.name) && repofile.HasExt(f.name, ".py")
			switch {
			case p.has(at),
				f.Added && (!repofile.IsUpkeep(f.name) || f.name != repofile.Top(f.name) && p.has(first) || p.isImported(repofile.Top(f.name))),
				expected && !repofile.IsUpkeep(f.name):
				f.spots, f.literal = append(f.spots, at), literal
			}
		}
	}
}

// adoptLiterally places every other file of a diff that was made from an image.
func (p *placer) adoptLiterally() {
	tops := slices.DeleteFunc(p.knownRoots(), func(r root) bool { return !r.isTop })
	for _, f := range p.unplaced() {
		i := slices.IndexFunc(tops, func(r root) bool { return p.hasParent(p.spotIn(r, f)) })
		f.spots, f.literal = []spot{p.spotIn(tops[max(i, 0)], f)}, true
	}
}

// inferRoot finds the root of a diff whose paths name no module: the one that
// has most of its files. Among equals the hunks decide.
func (p *placer) inferRoot() (root, bool) {
	var roots []root
	if p.only == nil {
		roots = p.mostFound(p.knownRoots())
	}
	// A path such as app/main.py that is there from the root directory needs no second look.
	spelledOut := len(roots) > 0 && roots[0].isTop &&
		slices.ContainsFunc(p.found(roots[0]), func(f *file) bool { return strings.Contains(f.Path, "/") })
	if !spelledOut {
		roots = p.mostFound(append(roots, p.rootsOfNamesakes(roots)...))
	}
	if len(roots) == 0 {
		return p.rootOfNewFiles()
	}
	known := p.knownRoots()
	for _, isBetter := range []func(root) bool{
		p.fitsIn,
		func(r root) bool {
			return slices.ContainsFunc(p.found(r), func(f *file) bool { return p.resemblesAt(f, p.spotIn(r, f)) })
		},
		// A copy that nothing runs, such as a backup, gives way.
		func(r root) bool {
			return r.inModule() || slices.ContainsFunc(known, func(k root) bool { return k.dir == r.dir })
		},
	} {
		if len(roots) == 1 {
			break
		}
		if better := slices.DeleteFunc(slices.Clone(roots), func(r root) bool { return !isBetter(r) }); len(better) > 0 {
			roots = better
		}
	}
	if len(roots) > 1 {
		var spots []spot
		for _, r := range roots {
			spots = append(spots, p.spotIn(r, p.found(r)[0]))
		}
		p.refuseAsAmbiguous(spots)
	}
	return roots[0], len(roots) == 1
}

// found returns the unplaced files that a root has. One that any project may have counts only if it looks the same.
func (p *placer) found(r root) []*file {
	return slices.DeleteFunc(p.unplaced(), func(f *file) bool {
		at := p.spotIn(r, f)
		return !p.has(at) || (repofile.IsUpkeep(f.name) || !f.modified()) && !p.resemblesAt(f, at) && (r.inModule() || !p.fitsAt(f, at))
	})
}

// mostFound returns the roots that have the most files, if that is any.
func (p *placer) mostFound(roots []root) (best []root) {
	most := 1
	for _, r := range roots {
		switch n := len(p.found(r)); {
		case n > most:
			most, best = n, []root{r}
		case n == most:
			best = append(best, r)
		}
	}
	return best
}

func (p *placer) fitsIn(r root) bool {
	files := p.found(r)
	return r.anywhere(func(dir string) bool {
		return p.fits(files, func(f *file) string { return path.Join(dir, f.name) })
	})
}

// rootsOfNamesakes returns the further directories from which one of the paths
// leads to a file: serve/models for big.py. It takes the path with the rarest name.
func (p *placer) rootsOfNamesakes(known []root) (roots []root) {
	files := slices.DeleteFunc(p.unplaced(), func(f *file) bool { return f.Added || !isSought(f) })
	slices.SortStableFunc(files, func(a, b *file) int { return len(p.namesakesOf(a)) - len(p.namesakesOf(b)) })
	seen := map[string]bool{}
	for _, r := range known {
		seen[r.dir] = true
	}
	for _, f := range files {
		matched := false
		for _, name := range p.namesakesOf(f) {
			dir, ok := strings.CutSuffix(name, "/"+f.name)
			if matched = matched || ok; !ok || seen[dir] {
				continue
			}
			r := root{spot: p.spotOf(dir)}
			r.anywhere(func(dir string) bool { seen[dir] = true; return false })
			roots = append(roots, r)
		}
		if matched {
			break
		}
	}
	return roots
}

// rootOfNewFiles finds the root of a diff that only adds or deletes files, by their directories.
func (p *placer) rootOfNewFiles() (root, bool) {
	code := slices.DeleteFunc(p.unplaced(), func(f *file) bool { return repofile.IsUpkeep(f.name) })
	if slices.ContainsFunc(code, (*file).modified) {
		return root{}, false
	}
	roots := p.knownRoots()
	if p.only != nil {
		roots = nil
		for _, m := range p.only.Modules {
			roots = append(roots, root{spot: spot{owners: []*python.Installation{p.only}, path: m.Name}})
		}
	}
	for _, r := range roots {
		if slices.ContainsFunc(code, func(f *file) bool {
			if f.name == repofile.Top(f.name) {
				return len(roots) == 1 && p.only != nil && repofile.HasExt(f.name, ".py")
			}
			return p.has(p.spotIn(r, &file{DiffFile: f.DiffFile, name: repofile.Top(f.name)}))
		}) {
			return r, true
		}
	}
	return root{}, false
}

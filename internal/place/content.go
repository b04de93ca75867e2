package place

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/layerpatch/layerpatch/internal/repofile"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// byContent looks for each file that is left among the image's files of the
// same name. A build may install third_party/gpu/backend/compiler.py as
// triton/backends/gpu/compiler.py. Where that is likely but not proven, it is a conflict.
func (p *placer) byContent() {
	byName := map[string][]*file{}
	for _, f := range p.unplaced() {
		if !f.Added && isSought(f) {
			byName[path.Base(f.name)] = append(byName[path.Base(f.name)], f)
		}
	}
	if len(byName) == 0 {
		return
	}
	anchored, taken := p.knowsRepository(), map[string]bool{}
	for _, f := range p.files {
		for _, at := range f.spots {
			at.anywhere(func(name string) bool { taken[name] = true; return false })
		}
	}
	for _, base := range slices.Sorted(maps.Keys(byName)) {
		files := byName[base]
		names := slices.DeleteFunc(slices.Clone(p.namesakesOf(files[0])), func(name string) bool { return taken[name] })
		for i, alike := range p.lookalikes(files, names) {
			if p.relocate(files[i], alike, anchored); p.stopped() {
				return
			}
		}
	}
}

// isSought reports whether a file is worth a search of the whole image.
func isSought(f *file) bool {
	return !repofile.NeverRuns(f.name) && !repofile.IsPackaging(f.name) && !repofile.IsHidden(f.name) && (!repofile.IsProse(f.name) || !repofile.IsCompanion(f.name))
}

// relocate places a file at the one of its lookalikes that is proven to be it.
func (p *placer) relocate(f *file, lookalikes []string, anchored bool) {
	var sure, unsure []spot
	seen := map[string]bool{}
	for _, name := range lookalikes {
		related := slices.ContainsFunc(repofile.Dirs(f.name), func(dir string) bool { return !repofile.IsCommonDir(dir) && strings.Contains("/"+name, "/"+dir+"/") })
		class := &unsure
		switch {
		case seen[name]:
			continue
		case strings.Contains(f.name, "/") && strings.HasSuffix(name, "/"+f.name):
			class = &sure
		case repofile.IsCompanion(f.name):
			continue // an example or a test may have begun as a copy of the installed file
		case related && p.index.Identifies(f.Path, p.read(name)):
			class = &sure
		case !related && !anchored:
			continue // nothing ties the diff to this image
		}
		at := p.spotOf(name)
		at.anywhere(func(name string) bool { seen[name] = true; return false })
		*class = append(*class, at)
	}
	// A copy that nothing imports, such as the checkout that a wheel was built from, gives way.
	if installed := slices.DeleteFunc(slices.Clone(sure), func(at spot) bool { return !at.inModule() }); len(installed) > 0 {
		sure = installed
	}
	switch all := slices.Concat(sure, unsure); {
	case len(sure) == 1 && (sure[0].inModule() || !slices.ContainsFunc(unsure, spot.inModule)):
		f.spots, f.moved = sure, true
	case len(all) > 0:
		p.refuse("%s may be installed under another path; if so, write that path in the diff, and if not, leave the file out with --exclude. It looks like:%s", f.Path, list(all))
	}
}

// spotOf turns a path of the image into a spot that covers every copy of its module, if it is in one.
func (p *placer) spotOf(name string) spot {
	for rest, more := name, true; more; _, rest, more = strings.Cut(rest, "/") {
		m := p.module(repofile.Top(rest))
		if m.byLocation[name[:len(name)-len(rest)]+repofile.Top(rest)] == nil {
			continue
		}
		if at := (spot{owners: owners(m.holders, rest, false), path: rest}); at.inModule() {
			return at
		}
	}
	return spot{dir: name}
}

// namesakesOf returns the files of the image that have the base name of an unplaced file.
func (p *placer) namesakesOf(f *file) []string {
	if p.namesakes == nil {
		p.namesakes = map[string][]string{}
		for _, f := range p.unplaced() {
			p.namesakes[path.Base(f.name)] = nil
		}
		dirs := []string{p.survey.Top}
		if p.only != nil {
			dirs = moduleDirs(p.only)
		}
		for _, dir := range dirs {
			p.walk(dir, func(dir string, e fs.DirEntry) {
				if found, wanted := p.namesakes[e.Name()]; wanted && !e.IsDir() && !p.survey.InCache(path.Join(dir, e.Name())) {
					p.namesakes[e.Name()] = append(found, path.Join(dir, e.Name()))
				}
			})
		}
	}
	return p.namesakes[path.Base(f.name)]
}

// walk visits everything below dir that could be a source, and follows no link.
func (p *placer) walk(dir string, visit func(dir string, e fs.DirEntry)) {
	if info, err := fs.Stat(p.survey.FS, dir); err == nil && info.IsDir() {
		p.walkDir(dir, visit)
	}
}

func (p *placer) walkDir(dir string, visit func(dir string, e fs.DirEntry)) {
	entries, err := p.survey.FS.ReadDir(dir)
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) { // this user's Python cannot read those either
		p.fail(err)
	}
	if p.stopped() {
		return
	}
	for _, e := range entries {
		name := e.Name()
		if name == "__pycache__" || name == ".git" || dir == "." && (name == "proc" || name == "sys" || name == "dev") {
			continue
		}
		if visit(dir, e); e.IsDir() {
			p.walkDir(path.Join(dir, name), visit)
		}
	}
}

// read returns a file's content, or nothing if it is no file that a diff could change.
func (p *placer) read(name string) []byte {
	if info, err := fs.Stat(p.survey.FS, name); err != nil || !info.Mode().IsRegular() || info.Size() > action.MaxFileSize {
		return nil
	}
	content, err := fs.ReadFile(p.survey.FS, name)
	if !errors.Is(err, fs.ErrPermission) {
		p.fail(err)
	}
	return content
}

func (p *placer) resemblesAt(f *file, at spot) bool {
	return at.anywhere(func(name string) bool { return len(p.lookalikes([]*file{f}, []string{name})[0]) > 0 })
}

// lookalikes returns, for each file, the names that hold most of the lines that
// the diff expects in it, or most of those that it leaves there. Each name is read once.
func (p *placer) lookalikes(files []*file, names []string) [][]string {
	having := map[string][]int{} // by line: the names that have it
	samples := make([][2][]string, len(files))
	for i, f := range files {
		samples[i] = [2][]string{tellingLines(p.index.Before(f.Path)), tellingLines(p.index.After(f.Path))}
		for _, line := range slices.Concat(samples[i][:]...) {
			having[line] = nil
		}
	}
	p.fail(rootpath.Prefetch(p.survey.FS, names...))
	for n, name := range names {
		for line := range strings.Lines(string(p.read(name))) {
			line = strings.TrimSpace(line)
			if found, wanted := having[line]; wanted && (len(found) == 0 || found[len(found)-1] != n) {
				having[line] = append(found, n)
			}
		}
	}
	alike := make([][]string, len(files))
	for i := range files {
		for _, sample := range samples[i] {
			counts := map[int]int{}
			for _, line := range sample {
				for _, n := range having[line] {
					if counts[n]++; counts[n] == len(sample)/2+1 {
						alike[i] = append(alike[i], names[n])
					}
				}
			}
		}
		slices.Sort(alike[i])
		alike[i] = slices.Compact(alike[i])
	}
	return alike
}

// tellingLines returns the distinct lines that could tell a file from others.
// Comments, such as a licence, cannot. Imports can only if there is nothing else.
func tellingLines(lines iter.Seq[string]) []string {
	code, imports := map[string]bool{}, map[string]bool{}
	for line := range lines {
		switch line = strings.TrimSpace(line); {
		case !strings.ContainsFunc(line, unicode.IsLetter) && !strings.ContainsFunc(line, unicode.IsDigit), strings.HasPrefix(line, "# "), strings.HasPrefix(line, "//"):
		case importLine.MatchString(line):
			imports[line] = true
		default:
			code[line] = true
		}
	}
	if len(code) == 0 {
		code = imports
	}
	return slices.Collect(maps.Keys(code))
}

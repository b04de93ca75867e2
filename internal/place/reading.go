package place

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// choose returns the one reading of the diff's paths that the files bear out.
func (p *placer) choose() (reading, error) {
	byModule, fromRoot := p.byModule(), p.fromRoot()
	inRepository := slices.ContainsFunc(slices.Collect(maps.Values(byModule)), func(at spot) bool { return !isSite(at.prefix) })

	// A diff may be about a package and about files elsewhere in the image.
	mixed, rival := maps.Clone(byModule), false
	for _, f := range p.files {
		at, ok := fromRoot[f.Path]
		inModule, both := byModule[f.Path]
		switch {
		case !ok:
		case !both:
			// Beside a package, these are its repository's, whatever the image has by that name.
			if !inRepository || modifies(f) && p.has(at) && strings.Contains(f.Path, "/") && !looksUnshipped(f.Path) {
				mixed[f.Path] = at
			}
		case !slices.Contains(layouts, inModule.prefix):
			if p.exists(strings.TrimSuffix(at.path, inModule.path) + inModule.module) {
				mixed[f.Path] = at // the path names one installation
			}
		case p.has(at) && !slices.Contains(p.locations(inModule), at.path):
			rival = true
		}
	}

	var tied []reading
	if len(mixed) > 0 {
		tied = append(tied, mixed)
	}
	if rival {
		tied = append(tied, fromRoot)
	}
	if p.evidence(byModule) == 0 {
		tied = append(tied, p.insidePackages()...)
	}
	return p.best(tied)
}

// best takes the reading that finds the most files, and lets the hunks decide among equals.
func (p *placer) best(readings []reading) (reading, error) {
	most := 0
	for _, r := range readings {
		most = max(most, p.evidence(r))
	}
	readings = slices.DeleteFunc(readings, func(r reading) bool { return p.evidence(r) < most })
	if len(readings) > 1 {
		fitting := slices.DeleteFunc(slices.Clone(readings), func(r reading) bool {
			parts, _ := p.parts(r) // one that is refused has none
			return !slices.ContainsFunc(parts, p.Fits)
		})
		if len(fitting) > 0 {
			readings = fitting
		}
	}
	switch len(readings) {
	case 0:
		return nil, nil
	case 1:
		return readings[0], nil
	}
	var list strings.Builder
	for _, r := range readings {
		first := p.files[slices.IndexFunc(p.files, func(f unidiff.DiffFile) bool { return r[f.Path].path != "" })]
		for _, name := range p.locations(r[first.Path]) {
			list.WriteString("\n  /" + name)
		}
	}
	return nil, fmt.Errorf("the diff's root is ambiguous; spell more of its paths out, or name the package in a patch set. It could be for:%s", &list)
}

// evidence counts the files that a reading finds. Those that are added or deleted
// prove nothing, since they are there in one run and not in the next.
func (p *placer) evidence(r reading) (n int) {
	for _, f := range p.files {
		if at, ok := r[f.Path]; ok && modifies(f) && p.has(at) {
			n++
		}
	}
	return n
}

func modifies(f unidiff.DiffFile) bool { return !f.Added && !f.Deleted }

// layouts are the prefixes that need no proof: where repositories keep their packages.
var layouts = []string{"", "src/", "python/", "lib/"}

func isSite(prefix string) bool { return strings.HasSuffix(prefix, "-packages/") }

// byModule places the files whose paths name an installed module.
func (p *placer) byModule() reading {
	type anchor struct{ prefix, module string }
	proven := map[anchor]bool{}
	for _, f := range p.files {
		for at := range p.modulesIn(f.Path) {
			if modifies(f) && p.has(at) && !looksUnshipped(at.prefix+at.module+"/_") {
				proven[anchor{at.prefix, at.module}] = true
			}
		}
	}
	r := reading{}
	for _, f := range p.files {
		for at := range p.modulesIn(f.Path) {
			usual := slices.Contains(layouts, withoutCopy(f, at.prefix)) && !isCommonName(at.module) || isSite(at.prefix)
			// The leftmost module owns the path: vllm/models/transformers/ is not
			// transformers. Only a repository of the same name, vllm/vllm/, gives way.
			earlier, taken := r[f.Path]
			if proven[anchor{at.prefix, at.module}] && (!taken || earlier.module == at.module && !proven[anchor{earlier.prefix, at.module}]) || usual && !taken {
				r[f.Path] = at
			}
		}
	}
	return r
}

// modulesIn lists the installed modules that a path passes through, from the left.
func (p *placer) modulesIn(name string) iter.Seq[spot] {
	return func(yield func(spot) bool) {
		for rest, more := name, true; more; _, rest, more = strings.Cut(rest, "/") {
			// A module of a namespace package has several elements.
			for module := rest; module != "."; module = path.Dir(module) {
				if p.holders[module] != nil && !yield(spot{module, rest, name[:len(name)-len(rest)]}) {
					return
				}
			}
		}
	}
}

// withoutCopy drops the "new/" of "diff -r old new" from the start of a file's path.
func withoutCopy(f unidiff.DiffFile, name string) string {
	if _, rest, ok := strings.Cut(name, "/"); ok && f.InCopy {
		return rest
	}
	return name
}

// fromRoot places the files that are there, or whose first directory is, from a root directory.
func (p *placer) fromRoot() reading {
	for _, top := range p.Tops {
		for _, strip := range []bool{false, true} {
			r := p.under(func(name string) spot { return spot{path: path.Join(top, name)} }, strip)
			if len(r) > 0 {
				return r
			}
		}
	}
	return nil
}

// insidePackages returns a reading for each package whose own directory the paths could start from.
func (p *placer) insidePackages() []reading {
	var readings []reading
	for _, module := range slices.Sorted(maps.Keys(p.holders)) {
		r := p.under(func(name string) spot { return spot{module: module, path: module + "/" + name} }, true)
		code := maps.Clone(r)
		maps.DeleteFunc(code, func(name string, _ spot) bool { return looksUnshipped(name) }) // every project has such files
		if p.evidence(code) > 0 || p.Tops == nil && len(code) > 0 {
			readings = append(readings, r)
		}
	}
	return readings
}

// under reads the paths from one directory. If any makes sense there, all are
// placed, so that one that is missing is a conflict and not passed over.
func (p *placer) under(locate func(string) spot, strip bool) reading {
	r, plausible := reading{}, false
	for _, f := range p.files {
		name := f.Path
		if strip {
			name = withoutCopy(f, name)
		}
		first, _, nested := strings.Cut(name, "/")
		found := p.has(locate(name)) || !modifies(f) && nested && p.has(locate(first))
		if found || !looksUnshipped(name) {
			r[f.Path] = locate(name)
		}
		plausible = plausible || found
	}
	if !plausible {
		return nil
	}
	return r
}

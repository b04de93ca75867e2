// Package place works out where the files of a diff are installed. An
// upstream diff is about a repository, of which an installation is only the
// part that was shipped, somewhere else.
//
//	path in the diff             is looked for
//	vllm/config.py               in every installation of the module vllm
//	libs/core/vllm/config.py     the same, if a file that the diff modifies shows that the prefix is one
//	opt/app/main.py              from the root directory
//	config.py                    in the one package that has it, if no path is of the kinds above
//
// Every file ends up placed, skipped or refused. The package matches no hunks.
package place

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// A Search has the places that a diff may be for.
type Search struct {
	FS            fs.FS
	Installations []*python.Installation
	// Tops are the directories that count as the root. None means that the
	// user has named the package, so that no path has to.
	Tops []string
	// Fits reports whether a part's hunks match. It is asked only to break a tie.
	Fits func(Part) bool
}

// A Part is what a diff does in one installation.
type Part struct {
	In *python.Installation // nil for the root directory
	// Paths maps the diff's paths to those in the installation's site, or from the root.
	Paths   map[string]string
	Skipped []string
}

// Place splits a diff into parts. There are none if it is for nothing that is
// installed. An error says why the diff cannot be applied at all.
func (s Search) Place(diff *unidiff.Diff) ([]Part, error) {
	p := &placer{Search: s, holders: map[string][]*python.Installation{}, added: map[string]bool{}}
	for _, in := range s.Installations {
		for _, m := range in.Modules {
			p.holders[m.Name] = append(p.holders[m.Name], in)
		}
	}
	for _, f := range diff.Files() {
		// Bytecode gets into a diff of two installed trees, and is dealt with when its source is.
		if diff.Excludes(f.Path) || strings.Contains("/"+f.Path, "/__pycache__/") {
			p.leftOut = append(p.leftOut, f.Path)
			continue
		}
		p.files, p.added[f.Path] = append(p.files, f), f.Added
	}
	reading, err := p.choose()
	if err != nil {
		return nil, err
	}
	return p.parts(reading)
}

type placer struct {
	Search
	holders map[string][]*python.Installation // by module
	files   []unidiff.DiffFile
	leftOut []string
	added   map[string]bool
}

// A reading places some of the diff's files, by their paths.
type reading map[string]spot

// A place is a path in a module or, without one, from the root.
type spot struct {
	module, path string
	prefix       string // what the diff has in front of path
}

func (p *placer) exists(name string) bool {
	_, err := fs.Stat(p.FS, name)
	return err == nil
}

// locations returns the real paths that a place stands for.
func (p *placer) locations(at spot) []string {
	if at.module == "" {
		return []string{at.path}
	}
	var names []string
	for _, in := range p.holders[at.module] {
		names = append(names, in.Locate(at.path))
	}
	return names
}

func (p *placer) has(at spot) bool { return slices.ContainsFunc(p.locations(at), p.exists) }

// parts sorts every file into a part, given the places of those that have one.
func (p *placer) parts(r reading) ([]Part, error) {
	var parts []Part
	part := func(in *python.Installation) *Part {
		i := slices.IndexFunc(parts, func(part Part) bool { return part.In == in })
		if i < 0 {
			i, parts = len(parts), append(parts, Part{In: in, Paths: map[string]string{}})
		}
		return &parts[i]
	}
	skipped := slices.Clone(p.leftOut)
	beside := p.modulesByPrefix(r)
	for _, f := range p.files {
		at, placed := r[f.Path]
		var err error
		if !placed {
			at, placed, err = p.newModule(f, beside)
		}
		switch {
		case err != nil:
			return nil, err
		case placed && at.module == "":
			part(nil).Paths[f.Path] = at.path // named by its spot in the image, it is meant as it is
		case isCompiled(f.Path):
			return nil, fmt.Errorf("%s is compiled into the package, so changing it takes a rebuild; "+
				"if the Python part works alone, leave it out with --exclude '*%s'", f.Path, path.Ext(f.Path))
		case !placed:
			skipped = append(skipped, f.Path)
		default:
			for _, in := range p.owners(at) {
				if p.wasNotShipped(in, at, f) {
					part(in).Skipped = append(part(in).Skipped, f.Path)
				} else {
					part(in).Paths[f.Path] = at.path
				}
			}
		}
	}
	if len(parts) > 0 {
		parts[0].Skipped = append(parts[0].Skipped, skipped...)
	}
	return parts, nil
}

// owners returns the installations of a place's module, but only one of those that share its directory.
func (p *placer) owners(at spot) []*python.Installation {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(p.holders[at.module]), func(in *python.Installation) bool {
		dir := in.Locate(at.module)
		repeat := seen[dir]
		seen[dir] = true
		return repeat
	})
}

// modulesByPrefix returns the first module that a reading has behind each prefix.
func (p *placer) modulesByPrefix(r reading) map[string]string {
	modules := map[string]string{}
	for _, f := range slices.Backward(p.files) {
		if at := r[f.Path]; at.module != "" && f.Path == at.prefix+at.path {
			modules[at.prefix] = at.module
		}
	}
	return modules
}

package python

import (
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// A Copy is a module that is no installation, and why Python does not import it under its own name.
type Copy struct{ Path, Reason string }

// Copies returns the places, other than those in known, that have a module with
// one of these files. Module and files are spelled as in a site: "serve", "serve/config.py".
func (s *Survey) Copies(module string, files []string, known map[string]bool) []Copy {
	var copies []Copy
	for _, dir := range s.dirs {
		root := dir
		if !strings.HasSuffix(module, ".py") {
			above, ok := strings.CutSuffix(dir, module)
			if !ok || above != "" && !strings.HasSuffix(above, "/") {
				continue
			}
			root = path.Clean(above)
		}
		here := path.Join(root, module)
		if known[here] || !slices.ContainsFunc(files, func(file string) bool { return s.exists(root, file) || s.exists(root, file+"c") }) {
			continue
		}
		copies = append(copies, Copy{here, s.whyNotImported(root)})
	}
	return copies
}

func (s *Survey) whyNotImported(root string) string {
	if s.InCache(root) {
		return "it is in a package cache, which Python does not import from"
	}
	if s.sites[root] != nil {
		return "it belongs to another distribution, or only shares the module's name"
	}
	for dir := root; dir != "."; dir = path.Dir(dir) {
		if s.isPackage(dir) && (dir == root || dir == path.Dir(root)) {
			return "it is vendored in the package /" + dir
		}
	}
	return "nothing in the image puts /" + root + " on Python's path"
}

// strays finds the copies without metadata that a distribution's name does not
// lead to: /app/yaml for pyyaml, or /app/six.py for six.
func (s *Survey) strays(found []*Installation, seen map[string]bool) []*Installation {
	var strays []*Installation
	tried := map[string]bool{}
	for _, like := range found {
		for _, m := range like.Modules {
			if tried[m.Name] || like.Metadata == "" || m.Name == importName(like.Name) {
				continue
			}
			tried[m.Name] = true
			for _, site := range s.candidates()[pyspec.Normalize(m.Name)] {
				here := Module{m.Name, path.Join(site.dir, m.Name)}
				if seen[here.Path] || !site.entries.has(m.Name) || !s.resembles(like, m, here.Path) || s.listedIn(site, m.Name) {
					continue
				}
				if in := (&Installation{Name: like.Name, Site: site.dir, Modules: []Module{here}}); s.claim(in, seen) {
					in.Version, _ = s.SourceVersion(in) // an unknown version is a conflict where it matters
					strays = append(strays, in)
				}
			}
		}
	}
	return strays
}

// resembles tells a copy of a module from another of the same name, such as everybody's "tests".
func (s *Survey) resembles(in *Installation, m Module, other string) bool {
	if strings.HasSuffix(m.Name, ".py") {
		return len(in.Modules) == 1 || m.Name == importName(in.Name)+".py"
	}
	entries, _ := s.FS.ReadDir(m.Path) // it was found, so it can be listed
	balance := 0
	for _, e := range entries {
		switch {
		case path.Ext(e.Name()) != ".py":
		case s.exists(other, e.Name()):
			balance++
		default:
			balance--
		}
	}
	return balance > 0
}

// listedIn reports whether any distribution of a site has a top-level module in its RECORD.
func (s *Survey) listedIn(site *site, module string) bool {
	if site.listed == nil {
		site.listed = map[string]bool{}
		for _, files := range site.distributions() {
			record, _ := s.read(site.dir, files[0], "RECORD") // reading it for its own sake reports the error
			for _, top := range recordTops(record) {
				site.listed[top] = true
			}
		}
	}
	return site.listed[module]
}

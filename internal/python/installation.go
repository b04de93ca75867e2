package python

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An Installation is one distribution in one site.
type Installation struct {
	Name    string // normalised
	Version string // empty if nothing says
	Site    string
	// Modules are the top-level packages and modules. There is at least one.
	Modules []Module
	// Editable says that the modules lie outside the site.
	Editable bool

	metadata string // the .dist-info or .egg-info, if there is one
}

// A Module is a directory or file that can be imported.
type Module struct {
	Name string // as it would be called in the site: "torch", "six.py"
	Path string
}

func (m Module) holds(name string) bool {
	return name == m.Name || strings.HasPrefix(name, m.Name+"/")
}

// Holds reports whether a path, as it would be in site-packages, is in one of the modules.
func (in *Installation) Holds(name string) bool {
	return slices.ContainsFunc(in.Modules, func(m Module) bool { return m.holds(name) })
}

// Locate returns the real place of a path that is spelled as it would be in site-packages.
func (in *Installation) Locate(name string) string {
	for _, m := range in.Modules {
		if m.holds(name) {
			return m.Path + name[len(m.Name):]
		}
	}
	return path.Join(in.Root(), name)
}

// Adopt makes a new top-level module part of the installation, given a path in it.
func (in *Installation) Adopt(name string) {
	if top, _, _ := strings.Cut(name, "/"); !in.Holds(name) {
		in.Modules = append(in.Modules, Module{top, in.Locate(top)})
	}
}

// Root is the directory that the modules are imported from.
func (in *Installation) Root() string {
	if in.Editable {
		dir := in.Modules[0].Path
		for range strings.SplitSeq(in.Modules[0].Name, "/") {
			dir = path.Dir(dir)
		}
		return dir
	}
	return in.Site
}

var separators = regexp.MustCompile(`[-_.]+`)

// Normalize spells a distribution's name as PEP 503 compares it.
func Normalize(name string) string {
	return separators.ReplaceAllString(strings.ToLower(name), "-")
}

// importName is the module that a distribution most likely has.
func importName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// distributionOf parses the name of a .dist-info or .egg-info.
func distributionOf(file string) (name, version string, ok bool) {
	ext := path.Ext(file)
	if ext != ".dist-info" && ext != ".egg-info" {
		return "", "", false
	}
	name, rest, _ := strings.Cut(strings.TrimSuffix(file, ext), "-")
	version, _, _ = strings.Cut(rest, "-")
	return Normalize(name), version, true
}

// Installations returns every installation of a distribution, including
// copies of its package that have lost their metadata.
func (s *Survey) Installations(name string) ([]*Installation, error) {
	name = Normalize(name)
	if found, ok := s.byName[name]; ok {
		return found, nil
	}
	var found []*Installation
	// Sites that others point to come last, so that an editable installation
	// is known by the site that it was installed into.
	sites := s.sortedSites()
	for _, pointedTo := range []bool{false, true} {
		for _, site := range sites {
			if (site.parent != nil) != pointedTo {
				continue
			}
			in, err := s.installation(site, name)
			if err != nil {
				return nil, err
			}
			if in != nil && !slices.ContainsFunc(found, func(other *Installation) bool { return s.sameCode(in, other) }) {
				found = append(found, in)
			}
		}
	}
	s.byName[name] = found
	return found, nil
}

func (s *Survey) sameCode(a, b *Installation) bool {
	for _, m := range a.Modules {
		here, _ := s.FS.Resolve(m.Path)
		there, _ := s.FS.Resolve(b.Locate(m.Name))
		// Two links to one file are two files to Python: each has its own bytecode.
		if here != there || strings.HasSuffix(m.Name, ".py") && m.Path != b.Locate(m.Name) {
			return false
		}
	}
	return true
}

// All returns the installations of every distribution, and of every package
// in a site that no distribution owns, by name.
func (s *Survey) All() ([]*Installation, error) {
	if s.all != nil {
		return s.all, nil
	}
	all := []*Installation{}
	owned := map[string]bool{} // the modules' paths without links, and the namespaces that they are in
	for _, described := range []bool{true, false} {
		for _, name := range s.names(described, owned) {
			found, err := s.Installations(name)
			if err != nil {
				return nil, err
			}
			for _, in := range found {
				if (in.metadata != "") == described && (s.claim(in, owned) || described) {
					all = append(all, in)
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b *Installation) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Site, b.Site)) })
	s.all = all
	return all, nil
}

// names lists the sites' distributions, or else what may be packages without one.
func (s *Survey) names(described bool, owned map[string]bool) []string {
	var names []string
	for _, site := range s.sites {
		if described {
			names = slices.AppendSeq(names, maps.Keys(site.distributions()))
			continue
		}
		for _, e := range site.entries {
			if name := e.Name(); !strings.Contains(name, ".") && name != "__pycache__" && !owned[path.Join(site.dir, name)] {
				names = append(names, Normalize(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// claim marks an installation's modules as owned, and reports whether any was not.
func (s *Survey) claim(in *Installation, owned map[string]bool) (isNew bool) {
	for _, m := range in.Modules {
		dir, _ := s.FS.Resolve(m.Path) // it was found, so it resolves
		isNew = isNew || !owned[dir]
		for range strings.SplitSeq(m.Name, "/") {
			owned[dir], dir = true, path.Dir(dir)
		}
	}
	return isNew
}

// distributions maps names to the site's metadata directories. An upgrade can
// leave the old one behind, so the one that was written last is taken.
func (site *site) distributions() map[string]string {
	if site.metadata != nil {
		return site.metadata
	}
	site.metadata = map[string]string{}
	written := map[string]int64{}
	for _, e := range site.entries {
		name, _, ok := distributionOf(e.Name())
		if !ok {
			continue
		}
		var when int64
		if info, err := e.Info(); err == nil && isDistInfo(e) {
			when = info.ModTime().Unix()
		}
		if when >= written[name] {
			site.metadata[name], written[name] = e.Name(), when
		}
	}
	return site.metadata
}

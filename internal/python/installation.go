package python

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/rootpath"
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

	// Metadata is the .dist-info or .egg-info, if there is one.
	Metadata string
	// Rivals are the other versions that the site has metadata for, as a botched upgrade leaves them.
	Rivals []string

	shipped map[string]Row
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
	return pyspec.Normalize(name), version, true
}

// Installations returns every installation of a distribution, including
// copies of its package that have lost their metadata.
func (s *Survey) Installations(name string) ([]*Installation, error) {
	name = pyspec.Normalize(name)
	if found, ok := s.byName[name]; ok {
		return found, nil
	}
	var found []*Installation
	seen := map[string]bool{}
	for _, site := range s.candidates()[name] {
		in, ok := s.readAhead[distributionAt{site, name}]
		if !ok {
			var err error
			if in, err = s.installation(site, name); err != nil {
				return nil, err
			}
		}
		if in != nil && s.claim(in, seen) {
			found = append(found, in)
		}
	}
	found = append(found, s.strays(found, seen)...)
	s.byName[name] = found
	return found, nil
}

// candidates maps each name to the sites that may have a distribution or package of that name.
// Sites that others point to come last, so that an editable installation is
// known by the site that it was installed into.
func (s *Survey) candidates() map[string][]*site {
	if s.sitesByName != nil {
		return s.sitesByName
	}
	s.sitesByName = map[string][]*site{}
	sites := s.sortedSites()
	for _, pointedTo := range []bool{false, true} {
		for _, site := range sites {
			if (site.parent != nil) != pointedTo {
				continue
			}
			for _, name := range site.names() {
				s.sitesByName[name] = append(s.sitesByName[name], site)
			}
		}
	}
	return s.sitesByName
}

// names lists a site's distributions, and what may be packages without one.
func (site *site) names() []string {
	names := slices.Collect(maps.Keys(site.distributions()))
	for _, e := range site.entries {
		if name := e.Name(); !e.Type().IsRegular() && !strings.Contains(name, ".") && name != "__pycache__" || path.Ext(name) == ".py" {
			names = append(names, pyspec.Normalize(name))
		}
	}
	for _, r := range site.elsewhere {
		for _, m := range r.modules {
			names = append(names, pyspec.Normalize(m.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RealPath returns where a module's code is. Two links to one directory are one
// package, but two links to one file are two modules: each has its own bytecode.
func (s *Survey) RealPath(m Module) string {
	resolve := s.FS.Resolve
	if strings.HasSuffix(m.Name, ".py") {
		resolve = func(name string) (string, error) { return rootpath.ResolveDir(s.FS, name) }
	}
	name, _ := resolve(m.Path) // it was found, so it resolves
	return name
}

// claim marks an installation's modules and their namespaces as owned, and reports whether any module was not.
func (s *Survey) claim(in *Installation, owned map[string]bool) (isNew bool) {
	for _, m := range in.Modules {
		dir := s.RealPath(m)
		isNew = isNew || !owned[dir]
		for range strings.SplitSeq(m.Name, "/") {
			owned[dir], dir = true, path.Dir(dir)
		}
	}
	return isNew
}

// All returns the installations of every distribution, and of every package
// in a site that no distribution owns, by name.
func (s *Survey) All() ([]*Installation, error) {
	if s.all != nil {
		return s.all, nil
	}
	defer func() { s.readAhead = nil }()
	if err := s.readSiteBySite(); err != nil {
		return nil, err
	}
	all := []*Installation{}
	owned := map[string]bool{}
	names := slices.Sorted(maps.Keys(s.candidates()))
	for _, described := range []bool{true, false} {
		for _, name := range names {
			worthLooking := slices.ContainsFunc(s.candidates()[name], func(site *site) bool {
				if described {
					return site.distributions()[name] != nil
				}
				return !owned[path.Join(site.dir, site.spelling(name))]
			})
			if !worthLooking {
				continue
			}
			found, err := s.Installations(name)
			if err != nil {
				return nil, err
			}
			for _, in := range found {
				if (in.Metadata != "") == described && (s.claim(in, owned) || described) {
					all = append(all, in)
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b *Installation) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Site, b.Site)) })
	s.all, s.holders = all, map[string][]*Installation{}
	for _, in := range all {
		for _, m := range in.Modules {
			for name := m.Name; name != "."; name = path.Dir(name) {
				if holders := s.holders[name]; len(holders) == 0 || holders[len(holders)-1] != in {
					s.holders[name] = append(holders, in)
				}
			}
		}
	}
	return all, nil
}

type distributionAt struct {
	site *site
	name string
}

// readSiteBySite reads all metadata in the order in which a layer stores it. Going by
// name would unpack each block of the layer's scan again for every package in it.
func (s *Survey) readSiteBySite() (err error) {
	s.readAhead = map[distributionAt]*Installation{}
	for _, site := range s.sortedSites() {
		for _, name := range slices.Sorted(maps.Keys(site.distributions())) {
			if s.readAhead[distributionAt{site, name}], err = s.installation(site, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Holders returns the installations that have a top-level module, such as "torch", "six.py" or "google/protobuf",
// or that have one in a namespace, such as "google".
func (s *Survey) Holders(module string) ([]*Installation, error) {
	_, err := s.All()
	return s.holders[module], err
}

// Owner returns the installation in whose modules a path lies, or nil.
func (s *Survey) Owner(name string) (*Installation, error) {
	site, ok := s.SiteOf(name)
	if !ok {
		return nil, nil
	}
	for module, _ := rootpath.Below(site, name); module != "."; module = path.Dir(module) {
		holders, err := s.Holders(module)
		if i := slices.IndexFunc(holders, func(in *Installation) bool { return in.Root() == site && in.Holds(module) }); err != nil {
			return nil, err
		} else if i >= 0 {
			return holders[i], nil
		}
	}
	return nil, nil
}

// distributions maps names to the site's metadata directories. An upgrade can
// leave the old one behind, so the one that was written last comes first.
func (site *site) distributions() map[string][]string {
	if site.metadata != nil {
		return site.metadata
	}
	site.metadata = map[string][]string{}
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
		at := len(site.metadata[name])
		if when >= written[name] {
			at, written[name] = 0, when
		}
		site.metadata[name] = slices.Insert(site.metadata[name], at, e.Name())
	}
	return site.metadata
}

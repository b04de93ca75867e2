package python

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// installation returns what a site has of a distribution, or nil.
func (s *Survey) installation(site *site, name string) (*Installation, error) {
	in := &Installation{Name: name, Site: site.dir}
	names := []string{site.spelling(name)}
	var own redirect
	if files := site.distributions()[name]; files != nil {
		in.Metadata = path.Join(site.dir, files[0])
		_, in.Version, _ = distributionOf(files[0])
		for _, file := range files[1:] {
			if _, version, _ := distributionOf(file); version != "" && version != in.Version {
				in.Rivals = append(in.Rivals, version)
			}
		}
		var err error
		if names, own, err = s.readMetadata(site, in); err != nil {
			return nil, err
		}
	} else {
		for _, file := range slices.Sorted(maps.Keys(site.elsewhere)) {
			for _, m := range site.elsewhere[file].modules {
				if m.Name == names[0] {
					own.modules = append(own.modules, m)
				}
			}
		}
	}

	for _, name := range names {
		if m, ok := s.findModule(site, own, name, in.Metadata != ""); ok && !in.Holds(m.Name) {
			in.Modules = append(in.Modules, m)
			in.Editable = in.Editable || m.Path != path.Join(site.dir, m.Name)
		}
	}
	if len(in.Modules) == 0 {
		return nil, nil
	}
	// The main package leads: it decides the root.
	if i := slices.IndexFunc(in.Modules, func(m Module) bool { return m.Name == importName(name) }); i > 0 {
		in.Modules[0], in.Modules[i] = in.Modules[i], in.Modules[0]
	}
	var err error
	if in.Version == "" {
		in.Version, err = s.SourceVersion(in)
	}
	return in, err
}

// sourceVersions returns each __version__ that an installation's own code spells out.
func (s *Survey) sourceVersions(in *Installation) (versions []string, _ error) {
	for _, file := range []string{"version.py", "_version.py", "__init__.py", "."} { // the last is for a module such as six.py
		source, err := s.read(in.Modules[0].Path, file)
		if err != nil {
			return nil, err
		}
		if version := firstGroup(versionVariable, source); version != "" {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

// SourceVersion returns the __version__ that an installation's own code spells out, or "".
func (s *Survey) SourceVersion(in *Installation) (string, error) {
	versions, err := s.sourceVersions(in)
	return cmp.Or(versions...), err
}

// VersionHints returns what, apart from its METADATA, tells of an installation's version: its code, and the name of its .dist-info.
func (s *Survey) VersionHints(in *Installation) ([]string, error) {
	versions, err := s.sourceVersions(in)
	if _, named, _ := distributionOf(path.Base(in.Metadata)); named != "" {
		versions = append(versions, named)
	}
	return versions, err
}

var (
	versionField    = regexp.MustCompile(`(?mi)^Version:[ \t]*(\S+)`)
	versionVariable = regexp.MustCompile(`(?m)^__version__[^=\n]*=\s*['"]([^'"\n]+)['"]`)
)

func firstGroup(re *regexp.Regexp, text []byte) string {
	if match := re.FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

// readMetadata sets the version, and returns the names of the modules that the
// distribution may have and the redirects that it installed.
func (s *Survey) readMetadata(site *site, in *Installation) (names []string, own redirect, err error) {
	files := map[string][]byte{"METADATA": nil, "PKG-INFO": nil, "top_level.txt": nil, "RECORD": nil, "direct_url.json": nil}
	entries, unlisted := s.FS.ReadDir(in.Metadata) // one listing costs less than asking for three files that are absent
	for name := range files {
		if unlisted == nil && !listing(entries).has(name) {
			continue
		}
		if files[name], err = s.read(in.Metadata, name); err != nil {
			return nil, own, err
		}
	}
	in.Version = cmp.Or(firstGroup(versionField, files["METADATA"]), firstGroup(versionField, files["PKG-INFO"]), in.Version)

	names = strings.Fields(string(files["top_level.txt"]))
	for _, top := range recordTops(files["RECORD"]) {
		if r, ok := site.elsewhere[top]; ok {
			own.merge(r)
		} else {
			names = append(names, strings.TrimSuffix(top, ".py"))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, ".") || name == "__pycache__" })
	names = s.splitNamespaces(site, names, files["RECORD"])
	for _, m := range own.modules {
		names = append(names, m.Name)
	}
	listed, ownDirs := len(names) > 0, own.dirs
	checkout := s.checkoutDirs(files["direct_url.json"])
	if checkout != nil || files["RECORD"] == nil {
		// No record, or none to rely on: any of the site's redirects may be this one's.
		for _, file := range slices.Sorted(maps.Keys(site.elsewhere)) {
			own.merge(site.elsewhere[file])
		}
		own.dirs = append(own.dirs, checkout...)
	}
	if !listed {
		names = append(s.packagesIn(ownDirs, importName(in.Name)), importName(in.Name))
		for _, name := range own.quoted {
			if slices.ContainsFunc(checkout, func(dir string) bool { return s.isPackage(path.Join(dir, name)) }) {
				names = append(names, name)
			}
		}
	}
	return names, own, nil
}

// recordTops lists the distinct first elements of the paths in a RECORD.
func recordTops(record []byte) []string {
	var tops []string
	seen := map[string]bool{}
	for line := range bytes.Lines(record) {
		line = bytes.TrimPrefix(line, []byte(`"`))
		if end := bytes.IndexAny(line, `/,"`); end > 0 && !seen[string(line[:end])] {
			tops = append(tops, string(line[:end]))
			seen[string(line[:end])] = true
		}
	}
	return tops
}

// splitNamespaces replaces a directory that distributions share, such as
// google, by the packages that a RECORD has in it, such as google/protobuf.
func (s *Survey) splitNamespaces(site *site, names []string, record []byte) []string {
	var split []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		var packages []string
		if dir := path.Join(site.dir, name); s.exists(dir) && !s.isPackage(dir) {
			packages = packagesUnder(name, record)
		}
		if packages == nil {
			packages = []string{name}
		}
		split = append(split, packages...)
	}
	return split
}

// packagesUnder returns a RECORD's outermost packages in dir, or nil if it has sources there that are in none.
func packagesUnder(dir string, record []byte) []string {
	var sources, packages []string
	for line := range strings.Lines(string(record)) {
		if file, _, _ := strings.Cut(line, ","); strings.HasPrefix(file, dir+"/") && strings.HasSuffix(file, ".py") {
			sources = append(sources, file)
		}
	}
	slices.SortFunc(sources, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	inPackage := func(file string) bool {
		return slices.ContainsFunc(packages, func(p string) bool { return strings.HasPrefix(file, p+"/") })
	}
	for _, file := range sources {
		if path.Base(file) == "__init__.py" && !inPackage(file) {
			packages = append(packages, path.Dir(file))
		}
	}
	if slices.ContainsFunc(sources, func(file string) bool { return !inPackage(file) }) {
		return nil
	}
	slices.Sort(packages)
	return packages
}

// packagesIn guesses the modules of an editable installation that lists none.
func (s *Survey) packagesIn(dirs []string, likely string) []string {
	var names []string
	for _, dir := range dirs {
		for _, e := range s.sites[dir].entries {
			if e.Name() == likely {
				return nil
			}
			if e.Name() != "test" && e.Name() != "tests" && s.isPackage(path.Join(dir, e.Name())) {
				names = append(names, e.Name())
			}
		}
	}
	return names
}

// findModule looks for a module where the interpreter would. As there, a
// package with an __init__ wins over a bare directory earlier on the path.
func (s *Survey) findModule(site *site, own redirect, name string, described bool) (Module, bool) {
	if !fs.ValidPath(name) || name == "." {
		return Module{}, false
	}
	places := []string{path.Join(site.dir, name)}
	for _, m := range own.modules {
		if m.Name == name {
			places = append(places, strings.TrimSuffix(m.Path, ".py"))
		}
	}
	for _, dir := range own.dirs {
		places = append(places, path.Join(dir, name))
	}
	for _, place := range places {
		if s.isPackage(place) {
			return Module{name, place}, true
		}
		// Without metadata, a lone torch.py is somebody's script.
		if described && s.exists(place+".py") {
			return Module{name + ".py", place + ".py"}, true
		}
	}
	for _, place := range places {
		if info, err := fs.Stat(s.FS, place); err == nil && info.IsDir() && (described || s.isNamespace(site, place)) {
			return Module{name, place}, true
		}
	}
	return Module{}, false
}

func (s *Survey) isPackage(dir string) bool {
	return s.exists(dir, "__init__.py") || s.exists(dir, "__init__.pyc")
}

// isNamespace tells a package that has neither metadata nor an __init__ from
// the empty directories that uninstalling leaves behind.
func (s *Survey) isNamespace(site *site, dir string) bool {
	if !isSiteName(path.Base(site.dir)) {
		return false
	}
	found := false
	_ = fs.WalkDir(s.FS, dir, func(name string, _ fs.DirEntry, _ error) error { // an unreadable part holds no proof
		if found = strings.HasSuffix(name, ".py"); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

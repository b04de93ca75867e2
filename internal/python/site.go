package python

import (
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A site is a directory that Python imports from.
type site struct {
	dir     string
	entries listing
	// elsewhere is where the site's .pth, .egg-link and finder files, by file
	// name, send the interpreter: that is how editable installations work.
	elsewhere map[string]redirect
	// parent is the site whose files lead here, if that is how this one was found.
	parent *site
	// metadata is filled by distributions.
	metadata map[string]string
}

// spelling returns what the site calls the package with a normalised name, such as PIL for pil.
func (site *site) spelling(name string) string {
	module := importName(name)
	if i := slices.IndexFunc(site.entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), module) }); i >= 0 && !site.entries.has(module) {
		return site.entries[i].Name()
	}
	return module
}

// A redirect makes code importable that lies outside its site.
type redirect struct {
	dirs    []string // added to sys.path
	modules []Module // mapped one by one
}

// followLinks reads a site's redirects, and adds the sites that they lead to.
func (s *Survey) followLinks(from *site) error {
	from.elsewhere = map[string]redirect{}
	for _, e := range from.entries {
		name := e.Name()
		isFinder := strings.HasPrefix(name, "_") && strings.Contains(name, "editable") && strings.HasSuffix(name, ".py")
		if !isFinder && !strings.HasSuffix(name, ".pth") && !strings.HasSuffix(name, ".egg-link") {
			continue
		}
		// Model weights are called .pth as well.
		if info, err := e.Info(); err != nil || info.Size() > maxRedirectSize {
			continue
		}
		text, err := s.read(from.dir, name)
		if err != nil {
			return err
		}
		if isFinder {
			from.elsewhere[name] = redirect{modules: finderModules(string(text))}
			continue
		}
		var r redirect
		for _, dir := range pthDirs(from.dir, string(text)) {
			known := len(s.sites)
			to, err := s.addSite(dir)
			if err != nil {
				return err
			}
			if to == nil || to == from {
				continue
			}
			if len(s.sites) > known {
				to.parent = from
			}
			r.dirs = append(r.dirs, to.dir)
		}
		from.elsewhere[name] = r
	}
	return nil
}

const maxRedirectSize = 4 << 20

// pthDirs lists the directories in a .pth or .egg-link file, as the site module reads them.
func pthDirs(siteDir, text string) []string {
	if strings.ContainsRune(text, 0) {
		return nil
	}
	var dirs []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, " \t\r\n")
		if line != "" && !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "import ") && !strings.HasPrefix(line, "import\t") {
			dirs = append(dirs, rootpath.Join(siteDir, line))
		}
	}
	return dirs
}

// finderPair is a module and its absolute path, as the generated finders of
// setuptools, scikit-build-core and the editables library spell them.
var finderPair = regexp.MustCompile(`['"]([\w.]+)['"]\s*[:,]\s*['"](/[^'"]+)['"]`)

func finderModules(source string) []Module {
	var modules []Module
	for _, pair := range finderPair.FindAllStringSubmatch(source, -1) {
		m := Module{Name: strings.ReplaceAll(pair[1], ".", "/"), Path: rootpath.Clean(strings.TrimSuffix(pair[2], "/__init__.py"))}
		if !slices.ContainsFunc(modules, func(outer Module) bool { return outer.holds(m.Name) }) {
			modules = append(modules, m)
		}
	}
	return modules
}

// checkoutDirs returns where an editable installation's direct_url.json (PEP 610)
// says that its code is. It serves for the finders that cannot be read.
func checkoutDirs(directURL []byte) []string {
	u, err := url.Parse(gjson.GetBytes(directURL, "url").String())
	if err != nil || u.Scheme != "file" || !gjson.GetBytes(directURL, "dir_info.editable").Bool() {
		return nil
	}
	dir := rootpath.Clean(u.Path)
	return []string{dir, path.Join(dir, "src"), path.Join(dir, "python")}
}

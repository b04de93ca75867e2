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
	// elsewhere is where the site's .pth, .egg-link and hook files, by file
	// name, send the interpreter: that is how editable installations work.
	elsewhere map[string]redirect
	// parent is the site whose files lead here, if that is how this one was found.
	parent *site

	metadata  map[string][]string // filled by distributions
	listed    map[string]bool     // filled by listedIn
	spellings map[string]string   // filled by spelling
}

// spelling returns what the site calls the package with a normalised name, such as PIL for pil.
func (site *site) spelling(name string) string {
	if site.spellings == nil {
		site.spellings = map[string]string{}
		for _, e := range site.entries {
			site.spellings[strings.ToLower(e.Name())] = e.Name()
		}
	}
	module := importName(name)
	if spelled, ok := site.spellings[module]; ok && !site.entries.has(module) {
		return spelled
	}
	return module
}

// A redirect makes code importable that lies outside its site.
type redirect struct {
	dirs    []string // added to sys.path
	modules []Module // mapped one by one
	quoted  []string // a hook's strings that could be names of modules, as meson-python lists them
}

func (r *redirect) merge(other redirect) {
	r.dirs, r.modules, r.quoted = append(r.dirs, other.dirs...), append(r.modules, other.modules...), append(r.quoted, other.quoted...)
}

var (
	importedName = regexp.MustCompile(`(?m)(?:^|;\s*)import[ \t]+(\w+)`)
	quotedName   = regexp.MustCompile(`['"](\w+)['"]`)
)

// followRedirects reads, once, the files that a site runs at start-up, and adds the sites that they lead to.
func (s *Survey) followRedirects(from *site) error {
	if from.elsewhere != nil {
		return nil
	}
	from.elsewhere = map[string]redirect{}
	hooks := []string{"sitecustomize.py", "usercustomize.py"}
	for _, e := range from.entries {
		name := e.Name()
		if strings.HasPrefix(name, "_") && strings.Contains(name, "editable") && strings.HasSuffix(name, ".py") {
			hooks = append(hooks, name)
		}
		if !strings.HasSuffix(name, ".pth") && !strings.HasSuffix(name, ".egg-link") {
			continue
		}
		text, err := s.startupText(from, name)
		if err != nil {
			return err
		}
		dirs, code := readPth(from.dir, text)
		if from.elsewhere[name], err = s.redirectTo(from, dirs, code); err != nil {
			return err
		}
		for _, match := range importedName.FindAllStringSubmatch(code, -1) {
			hooks = append(hooks, match[1]+".py")
		}
	}
	for _, name := range hooks {
		text, err := s.startupText(from, name)
		if err != nil {
			return err
		}
		r, err := s.redirectTo(from, nil, text)
		if err != nil {
			return err
		}
		if r.modules = finderModules(text); len(r.dirs)+len(r.modules) == 0 {
			continue // an ordinary module
		}
		for _, match := range quotedName.FindAllStringSubmatch(text, -1) {
			r.quoted = append(r.quoted, match[1])
		}
		from.elsewhere[name] = r
	}
	return nil
}

// startupText returns a file of the site, or "" if there is none or it is no text: model weights are called .pth too.
func (s *Survey) startupText(from *site, name string) (string, error) {
	const maxSize = 4 << 20
	if !from.entries.has(name) {
		return "", nil
	}
	name = path.Join(from.dir, name)
	if info, err := fs.Stat(s.FS, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return "", unlessAbsent(err)
	}
	if head, err := s.head(name); err != nil || slices.Contains(head, 0) {
		return "", err
	}
	text, err := s.consult(name)
	return string(text), err
}

// redirectTo adds as sites some directories, and those that start-up code mentions.
func (s *Survey) redirectTo(from *site, dirs []string, code string) (r redirect, _ error) {
	m := mentions{survey: s, from: []string{from.dir}, found: dirs, seen: map[string]bool{}}
	if err := m.followText(code, 0); err != nil {
		return r, err
	}
	for _, dir := range m.found {
		known := len(s.sites)
		to, err := s.addSite(dir)
		if err != nil {
			return r, err
		}
		if to == nil || to == from {
			continue
		}
		if len(s.sites) > known {
			to.parent = from
		}
		r.dirs = append(r.dirs, to.dir)
	}
	return r, nil
}

// readPth splits a .pth or .egg-link file into directories and code, as the site module does.
func readPth(siteDir, text string) (dirs []string, code string) {
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch line = strings.TrimRight(line, " \t\r\n"); {
		case strings.HasPrefix(line, "import "), strings.HasPrefix(line, "import\t"):
			code += line + "\n"
		case line != "" && line[0] != '#' && !strings.ContainsRune(line, 0):
			dirs = append(dirs, rootpath.Join(siteDir, line))
		}
	}
	return dirs, code
}

// finderPair is a module and its absolute path, as the generated finders of
// setuptools, scikit-build-core, meson-python and the editables library spell them.
var finderPair = regexp.MustCompile(`['"]([\w.]+)['"]\}?\s*[:,]\s*['"](/[^'"]+)['"]`)

func finderModules(source string) []Module {
	var modules []Module
	mapped := map[string]bool{}
	for _, pair := range finderPair.FindAllStringSubmatch(source, -1) {
		m := Module{Name: strings.ReplaceAll(pair[1], ".", "/"), Path: rootpath.Clean(strings.TrimSuffix(pair[2], "/__init__.py"))}
		outer := m.Name
		for fs.ValidPath(outer) && outer != "." && !mapped[outer] {
			outer = path.Dir(outer)
		}
		if outer == "." {
			modules, mapped[m.Name] = append(modules, m), true
		}
	}
	return modules
}

// checkoutDirs returns where the code of an editable installation may be: in the directory
// that its direct_url.json (PEP 610) names, or one below. It serves for the finders that cannot be read.
func (s *Survey) checkoutDirs(directURL []byte) []string {
	u, err := url.Parse(gjson.GetBytes(directURL, "url").String())
	if err != nil || u.Scheme != "file" || !gjson.GetBytes(directURL, "dir_info.editable").Bool() {
		return nil
	}
	checkout := rootpath.Clean(u.Path)
	dirs := []string{checkout, path.Join(checkout, "src")}
	entries, _ := s.FS.ReadDir(checkout) // the checkout may not have been copied into the image
	for _, e := range entries {
		if dir := path.Join(checkout, e.Name()); e.IsDir() && e.Name() != "src" && !s.isPackage(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Mapped returns the places to which the finders of editable installations map a path, such as "vllm/config.py".
func (s *Survey) Mapped(name string) (places []string) {
	for _, site := range s.sites {
		for _, r := range site.elsewhere {
			for _, m := range r.modules {
				if m.holds(name) {
					places = append(places, m.Path+name[len(m.Name):])
				}
			}
		}
	}
	return places
}

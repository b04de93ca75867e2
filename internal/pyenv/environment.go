package pyenv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// An Environment is a Python with the sites that it imports from.
type Environment struct {
	// Interpreter is nil for packages whose Python is not in the image, or is not CPython 3.
	Interpreter *Interpreter
	// Program is the absolute path that scripts start with.
	Program string
	// Path is the sites in the order of sys.path.
	Path []*Site
	// Main is the site that new packages go to.
	Main *Site
	// Primary says that the environment is the image's default one, or that the user named it.
	Primary bool
}

// Owns reports whether the site is the environment's own. A venv may also see its base's.
func (e *Environment) Owns(site *Site) bool { return site.owner == e }

// A Scheme is the directories that a wheel's files go to.
// Headers get a directory for their project below theirs. Data is the prefix.
type Scheme map[wheel.Category]string

// ErrNoPython means that a place has no Python to install for.
var ErrNoPython = errors.New("no CPython 3 was found")

// Environments returns all of an image's environments, each after those whose sites it sees.
//
// Each of named is the path of a Python, of its prefix or of a directory of packages.
// With any, only those environments are returned. Without, at most one is primary:
// the first on PATH, or else the only one.
func (img *Image) Environments(named []string) ([]*Environment, error) {
	f := finder{Image: img, sites: map[string]*Site{}}
	for _, name := range named {
		if e := f.named(img.resolve(path.Dir(rootpath.Clean(name))), path.Base(rootpath.Clean(name))); e != nil {
			e.Primary = true
		} else {
			return nil, fmt.Errorf("%w at %s", ErrNoPython, name)
		}
	}
	if named != nil {
		return slices.DeleteFunc(f.sorted(), func(e *Environment) bool { return !e.Primary }), nil
	}
	first, onPath := f.firstOnPath()
	dirs := slices.Sorted(maps.Keys(img.Sites))
	for _, dir := range dirs {
		f.ownerOf(dir)
	}
	if !onPath && len(f.found) == 1 {
		first = f.found[0]
	}
	if first != nil {
		first.Primary = true
	}
	for _, dir := range dirs {
		if f.site(dir).owner == nil {
			f.stray(dir, first)
		}
	}
	return f.sorted(), nil
}

type finder struct {
	*Image
	sites map[string]*Site
	found []*Environment
}

// sorted puts the environments that own more of their path first, and among equals
// the primary ones last, so that theirs are the scripts in a shared bin directory.
func (f *finder) sorted() []*Environment {
	rank := func(e *Environment) (n int) {
		for _, site := range e.Path {
			if !e.Owns(site) {
				n += 2
			}
		}
		if e.Primary {
			n++
		}
		return n
	}
	return slices.SortedStableFunc(slices.Values(f.found), func(a, b *Environment) int { return cmp.Compare(rank(a), rank(b)) })
}

func (f *finder) named(dir, base string) *Environment {
	name := f.resolve(dir, base)
	if f.isFile(name) {
		return f.open(path.Join(dir, base))
	}
	if e, ok := f.inDir(path.Join(name, "bin")); ok {
		return e
	}
	if _, isSite := f.Sites[name]; !isSite {
		return nil
	}
	first, _ := f.firstOnPath()
	if f.ownerOf(name); f.site(name).owner == nil {
		f.stray(name, first)
	}
	return f.site(name).owner
}

// firstOnPath returns nil and true for a Python that cannot be understood, such as a shim.
func (f *finder) firstOnPath() (*Environment, bool) {
	dirs := f.searchPath(cmp.Or(f.getenv("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"))
	if f.Top != "." {
		dirs = []string{path.Join(f.Top, "bin")}
	}
	for _, dir := range dirs {
		if e, ok := f.inDir(dir); ok {
			return e, true
		}
	}
	return nil, false
}

func (f *finder) inDir(dir string) (*Environment, bool) {
	for _, name := range []string{"python3", "python"} {
		if f.isFile(dir, name) {
			return f.open(path.Join(dir, name)), true
		}
	}
	return nil, false
}

// siteInPrefix has the prefix, and the Python that the site is for.
var siteInPrefix = regexp.MustCompile(`^(?:(.*)/)?lib(?:64)?/((?:python|pypy)[\d.]*t?)/(?:site|dist)-packages$`)

// ownerOf opens the Pythons that a site may belong to. That of /usr/local may be in /usr.
func (f *finder) ownerOf(dir string) {
	m := siteInPrefix.FindStringSubmatch(dir)
	if m == nil {
		return
	}
	for _, prefix := range []string{m[1], strings.TrimSuffix(m[1], "/local")} {
		for _, name := range []string{m[2], "python3", "python"} {
			if program := path.Join(prefix, "bin", name); f.site(dir).owner == nil && f.isFile(program) {
				f.open(program)
			}
		}
	}
}

var venvSetting = regexp.MustCompile(`(?m)^\s*([\w-]+)\s*=\s*(.*?)\s*$`)

// open returns the environment that a program starts in, or nil if it is no CPython 3.
func (f *finder) open(program string) *Environment {
	prefix, resolved := path.Dir(path.Dir(program)), f.resolve(program)
	venv := map[string]string{}
	for _, m := range venvSetting.FindAllStringSubmatch(f.evidence(prefix, "pyvenv.cfg"), -1) {
		venv[strings.ToLower(m[1])] = m[2]
	}
	version := ""
	if parts := strings.Split(cmp.Or(venv["version"], venv["version_info"]), "."); len(parts) > 1 {
		version = parts[0] + "." + parts[1]
	}
	if venv["home"] != "" && path.Dir(resolved) == path.Dir(program) { // a copy, not a link
		resolved = f.resolve(rootpath.Clean(venv["home"]), "python"+version)
	}
	in := f.interpreterAt(resolved, version)
	if in == nil || strings.HasPrefix(path.Base(resolved), "pypy") || strings.HasPrefix(path.Base(resolved), "python2") {
		return nil
	}
	e := &Environment{Interpreter: in, Program: "/" + resolved}
	own := f.baseSites(in)
	var inherited []*Site
	if len(venv) > 0 {
		if strings.EqualFold(venv["include-system-site-packages"], "true") {
			inherited = own
		}
		own = f.prefixSites(in, prefix, path.Join("include", "site", "python"+in.short()))
		if e.Program = "/" + path.Join(prefix, "bin", "python"); !f.isFile(prefix, "bin", "python") {
			e.Program = "/" + program
		}
	}
	if e.Main = own[0]; e.Main.owner != nil && e.Main.owner.Main == e.Main {
		return e.Main.owner
	}
	var ahead []*Site
	for _, dir := range f.searchPath(f.getenv("PYTHONPATH")) {
		ahead = append(ahead, f.looseSite(dir))
	}
	if user := path.Join(f.home(), ".local", "lib", path.Base(in.stdlib), "site-packages"); len(venv) == 0 || inherited != nil {
		if f.Top == "." && f.getenv("PYTHONNOUSERSITE") == "" {
			ahead = append(ahead, f.looseSite(f.resolve(user)))
		}
	}
	for _, site := range own {
		site.owner = e // also if another Python has it on PYTHONPATH
	}
	return f.add(e, slices.Concat(ahead, own), inherited)
}

// add gives an environment its path. The sites in own become its own, unless they are another's.
func (f *finder) add(e *Environment, own, inherited []*Site) *Environment {
	for i, site := range slices.Concat(own, inherited) {
		reached := []*Site{site}
		for _, dir := range f.Sites[site.Dir] {
			reached = append(reached, f.site(dir))
		}
		for n, site := range reached {
			if i < len(own) && (n == 0 || !siteInPrefix.MatchString(site.Dir)) { // a .pth may lead to another environment's
				site.owner = cmp.Or(site.owner, e)
			}
			if !slices.Contains(e.Path, site) {
				e.Path = append(e.Path, site)
			}
		}
	}
	f.found = append(f.found, e)
	return e
}

// stray makes an environment of a site that no Python has on its path, such as one that
// `pip install --target` filled. Its Python is taken to be first, unless its path names another.
func (f *finder) stray(dir string, first *Environment) {
	e := &Environment{Main: f.looseSite(dir)}
	m := siteInPrefix.FindStringSubmatch(dir)
	for _, base := range append([]*Environment{first}, f.found...) {
		if base != nil && base.Interpreter != nil && (m == nil && base == first || m != nil && m[2] == path.Base(base.Interpreter.stdlib)) {
			e.Interpreter, e.Program = base.Interpreter, base.Program
			f.add(e, []*Site{e.Main}, base.Path)
			return
		}
	}
	f.add(e, []*Site{e.Main}, nil)
}

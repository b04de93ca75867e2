package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/findings"
	"github.com/layerpatch/layerpatch/internal/install"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// Packages are Python packages to install, upgrade and remove, as one
// transaction: requirements must hold after all of it, not after each part.
type Packages struct {
	// Install has requirements such as "urllib3==2.5.0", the paths or URLs of wheels, and the
	// paths of requirements files (.txt, .in), lock files (.toml) and scanners' reports (.json).
	Install []string
	// Uninstall has names.
	Uninstall []string
	// Dir is the base of a relative path; by default the working directory.
	Dir string
	PackageOptions
}

// PackageOptions say how packages are installed.
type PackageOptions struct {
	// Pythons limits the rule to some environments: "/opt/venv", "/usr/bin/python3". Without any, it
	// upgrades every environment that has a package, and adds new ones to the first Python on PATH.
	Pythons []string
	// NoDeps adds no dependencies, and accepts requirements that would not hold.
	NoDeps bool
	// Index is where wheels come from. Nil is NewIndex(IndexOptions{}).
	Index *Index
	// Lock, if set, gathers the wheels that are chosen.
	Lock *Lock
}

// A Lock gathers the wheels that rules choose, for any number of images. The zero Lock is ready to use.
// Its one method returns a pylock.toml, with paths from the directory that it is to be saved in:
//
//	Format(dir string) ([]byte, error)
type Lock = install.Lock

// IndexOptions add to pip's own settings: its variables, pip.conf and netrc.
// The first five are pip's options of those names.
type IndexOptions struct {
	IndexURL       string
	ExtraIndexURLs []string
	FindLinks      []string
	NoIndex        bool
	TrustedHosts   []string

	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// CacheDir keeps downloads between runs, up to CacheSize bytes if that is not zero.
	CacheDir  string
	CacheSize int64
	// StallTimeout is how long a connection may be silent. Zero means 30 seconds.
	StallTimeout time.Duration
	UserAgent    string
	// Watch, if set, wraps each download. size is what is to come, or -1.
	Watch func(file string, size int64, r io.ReadCloser) io.ReadCloser
}

// An Index finds and fetches wheels, each once. It remembers what it has listed,
// so a program that runs for days makes a new one for each batch of images.
type Index struct{ client *pyindex.Client }

// NewIndex makes no request until a rule needs a wheel.
func NewIndex(o IndexOptions) *Index {
	return &Index{pyindex.New(pyindex.Options{
		Sources: pyindex.Sources{IndexURL: o.IndexURL, ExtraIndexURLs: o.ExtraIndexURLs, FindLinks: o.FindLinks, NoIndex: o.NoIndex, TrustedHosts: o.TrustedHosts},
		CAFile:  o.CAFile, Cache: pyindex.Cache{Dir: o.CacheDir, MaxSize: o.CacheSize}, StallTimeout: o.StallTimeout, UserAgent: o.UserAgent, Watch: o.Watch,
	})}
}

// Rule reads the files that p names, and returns the rule that carries it out. Its errors match [ErrInvalid].
func (p Packages) Rule(name string) (Rule, error) {
	action, err := p.action()
	if err != nil {
		return Rule{}, invalidError{err}
	}
	return Rule{Name: name, Action: action, OnRevision: Stack}, nil
}

func (p Packages) action() (Action, error) {
	if len(p.Install)+len(p.Uninstall) == 0 {
		return nil, errors.New("there is nothing to install or uninstall")
	}
	req := install.Request{Pythons: p.Pythons, NoDeps: p.NoDeps, Lock: p.Lock, Index: cmp.Or(p.Index, NewIndex(IndexOptions{})).client}
	for _, python := range p.Pythons {
		if !strings.HasPrefix(python, "/") {
			return nil, fmt.Errorf("a Python is named by its absolute path in the image, such as /opt/venv or /usr/bin/python3, not %q", python)
		}
	}
	for _, name := range p.Uninstall {
		if !pyspec.ValidName(name) {
			if pyindex.IsURL(name) { // which may hold a password
				name = "a URL"
			}
			return nil, fmt.Errorf("a package is uninstalled by its name alone, not %q", name)
		}
		req.Uninstall = append(req.Uninstall, pyspec.Normalize(name))
	}
	for _, item := range p.Install {
		var err error
		switch file := resolve(p.Dir, item); {
		case pyindex.IsURL(item):
			err = req.Add(item, p.Dir)
		case hasExtension(item, ".txt", ".in"):
			err = req.AddRequirements(file)
		case hasExtension(item, ".toml"):
			err = req.AddLock(file)
		case hasExtension(item, ".json"):
			var found []findings.Finding
			found, err = findings.Read(file)
			req.Findings = append(req.Findings, found...)
		default:
			err = req.Add(item, p.Dir)
		}
		if err != nil {
			return nil, err
		}
	}
	return install.New(context.Background(), req) // which opens only local files
}

var (
	hunkHeader = regexp.MustCompile(`(?m)^@@ -\d`)
	packageURL = regexp.MustCompile(`(?i)\.(whl|tar\.gz)($|[?#\[;\s])|\bgit\+`)
)

// NamesPackages reports whether [Load] takes a source for something to install, as in [Packages.Install].
func NamesPackages(source string) bool {
	if strings.Contains(source, "://") {
		return packageURL.MatchString(source)
	}
	if hasExtension(source, ".txt", ".in") { // a diff may be saved as fix.txt
		if info, err := os.Stat(source); err == nil && !info.Mode().IsRegular() { // a pipe can be read only once
			return false
		}
		text, _ := readUserFile(source, MaxDiffSize) // loading it names the error
		return !hunkHeader.Match(text)
	}
	// An sdist counts, so that it is refused with the way to build it.
	return hasExtension(source, ".whl", ".toml", ".json") || strings.Contains(source, ".whl#") || strings.HasSuffix(source, ".tar.gz")
}

// packageSet returns the set of one rule, named after a wheel's project or any other file's stem.
func (l *loader) packageSet(source, dir string) (*Set, error) {
	name := stem(source)
	if link, err := pyindex.NewLink(source, dir, ""); err == nil {
		name = link.Project
	}
	rule, err := Packages{Install: []string{source}, Dir: dir, PackageOptions: l.opts.Packages}.Rule(name)
	return &Set{Name: name, Rules: []Rule{rule}}, err
}

// packagesKey stands for both "install" and "uninstall", which may share a rule.
func (r ruleYAML) packagesKey() string {
	if r.Has("uninstall") && !r.Has("install") {
		return "uninstall"
	}
	return "install"
}

// buildPackages returns the action of a rule with "install" or "uninstall". Its own keys win over the options.
func (l *loader) buildPackages(r ruleYAML, dir string) (Action, error) {
	key := r.packagesKey()
	if r.Has("package") {
		return nil, r.Errorf("package", `%q names its packages itself, and takes no "package"`, key)
	}
	p := Packages{Install: r.Install, Uninstall: r.Uninstall, Dir: dir, PackageOptions: l.opts.Packages}
	if r.Has("python") {
		p.Pythons = []string{r.Python}
	}
	if r.Has("no-deps") {
		p.NoDeps = r.NoDeps
	}
	action, err := p.action()
	if err != nil {
		return nil, r.Errorf(key, "%w", err)
	}
	return action, nil
}

// Package python finds what is installed in a file system, and keeps bytecode
// and package records true when sources change. It runs no Python, and knows
// neither images nor rules.
//
// Its words: a site is a directory that Python imports from, an environment is
// the prefix that sites belong to, and an installation is one distribution in
// one site. All paths are those of io/fs, without links in their directories.
package python

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Survey is what one walk of a file system found. It is not safe for concurrent use.
type Survey struct {
	FS    rootpath.FS
	Top   string
	sites map[string]*site

	caches        []string // of package managers
	condaPrefixes []string // directories with a conda-meta
	pycacheDirs   []string // directories of bytecode under some PYTHONPYCACHEPREFIX
	sourceLinks   []string // .py files that are symbolic links

	byName map[string][]*Installation
	all    []*Installation
}

// Find walks the directory top. The directories in importPath, such as those of
// PYTHONPATH, count as sites even if nothing in them says so.
func Find(ctx context.Context, fsys rootpath.FS, top string, importPath []string) (*Survey, error) {
	s := &Survey{FS: fsys, Top: top, sites: map[string]*site{}, byName: map[string][]*Installation{}}
	if err := s.walk(ctx, top, place{}); err != nil {
		return nil, err
	}
	for _, dir := range importPath {
		if _, err := s.addSite(dir); err != nil {
			return nil, err
		}
	}
	for _, site := range s.sortedSites() {
		if err := s.followLinks(site); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Fingerprint sums up what the walk found. Whatever else a Survey tells, it
// finds out by asking the file system again.
func (s *Survey) Fingerprint() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q", s.caches, s.condaPrefixes, s.pycacheDirs, s.sourceLinks)
	for _, site := range s.sortedSites() {
		fmt.Fprintf(sum, "\n%q %q %q", site.dir, site.elsewhere, site.distributions())
		if site.parent != nil {
			fmt.Fprintf(sum, "from %q", site.parent.dir)
		}
		for _, e := range site.entries {
			fmt.Fprintf(sum, " %q", e.Name())
		}
	}
	return string(sum.Sum(nil))
}

// A place is what the walk knows of a directory from those above it.
type place struct {
	inSite    bool
	inPackage bool // the parent has an __init__.py
}

func (s *Survey) walk(ctx context.Context, dir string, at place) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	entries, err := s.FS.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) && !at.inSite {
		// Such as /root or lost+found. This user's Python cannot import from it either.
		zerolog.Ctx(ctx).Warn().Str("dir", "/"+dir).Msg("no permission to look for packages")
		return nil
	}
	if err != nil {
		return unlessAbsent(err)
	}
	list := listing(entries)
	if s.isCache(dir, list) {
		s.caches = append(s.caches, dir)
		return nil
	}
	if list.has("conda-meta") {
		s.condaPrefixes = append(s.condaPrefixes, dir)
	}
	isPackage := list.has("__init__.py")
	vendored := at.inSite && (isPackage || at.inPackage) // as setuptools/_vendor: part of another package
	if isSiteName(path.Base(dir)) || !vendored && slices.ContainsFunc(entries, isDistInfo) {
		s.sites[dir] = &site{dir: dir, entries: list}
		at.inSite = true
	}
	at.inPackage = isPackage
	if slices.ContainsFunc(entries, isTaggedBytecode) {
		s.pycacheDirs = append(s.pycacheDirs, dir)
	}

	for _, e := range entries {
		name, isLink := e.Name(), e.Type() == fs.ModeSymlink
		switch {
		case e.IsDir() && !isOpaque(dir, name):
			err = s.walk(ctx, path.Join(dir, name), at)
		case isLink && isSiteName(name):
			_, err = s.addSite(path.Join(dir, name))
		case isLink && strings.HasSuffix(name, ".py"):
			s.sourceLinks = append(s.sourceLinks, path.Join(dir, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isSiteName(name string) bool   { return name == "site-packages" || name == "dist-packages" }
func isDistInfo(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".dist-info") }

// isOpaque reports whether a directory is not worth looking into.
func isOpaque(parent, name string) bool {
	return name == "__pycache__" || name == ".git" ||
		parent == "." && (name == "proc" || name == "sys" || name == "dev")
}

var (
	uvBucket     = regexp.MustCompile(`^(archive|builds|built-wheels|git|sdists)-v\d+$`)
	condaPackage = regexp.MustCompile(`^.+-\d[^-]*-[^-]+$`) // name-version-build
)

// isCache recognises where conda and uv unpack packages to link them from.
// Those look like installations, but no interpreter imports from them.
func (s *Survey) isCache(dir string, list listing) bool {
	parent, name := path.Split(dir)
	switch {
	case strings.Contains(name, "-v") && uvBucket.MatchString(name):
		return true
	case list.has("conda-meta") || list.has("pyvenv.cfg"):
		return false
	case path.Base(parent) == "pkgs" && condaPackage.MatchString(name) && (list.has("lib") || list.has("site-packages")):
		return true
	}
	return list.has("info") && s.exists(dir, "info/index.json") && s.exists(dir, "info/paths.json")
}

// InCache reports whether a path lies in a package manager's cache.
func (s *Survey) InCache(name string) bool {
	return slices.ContainsFunc(s.caches, func(dir string) bool { return strings.HasPrefix(name, dir+"/") })
}

// addSite returns the site at dir, or nil if there is no such directory.
func (s *Survey) addSite(dir string) (*site, error) {
	dir, err := s.FS.Resolve(dir)
	if err != nil || s.sites[dir] != nil {
		return s.sites[dir], unlessAbsent(err)
	}
	if info, err := fs.Stat(s.FS, dir); err != nil || !info.IsDir() {
		return nil, unlessAbsent(err)
	}
	entries, err := s.FS.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s.sites[dir] = &site{dir: dir, entries: entries}
	return s.sites[dir], nil
}

func (s *Survey) sortedSites() []*site {
	return slices.SortedFunc(maps.Values(s.sites), func(a, b *site) int { return strings.Compare(a.dir, b.dir) })
}

func (s *Survey) exists(elem ...string) bool {
	_, err := fs.Stat(s.FS, path.Join(elem...))
	return err == nil
}

// read returns a regular file's content, or nil if there is no such file.
func (s *Survey) read(elem ...string) ([]byte, error) {
	name := path.Join(elem...)
	if info, err := fs.Stat(s.FS, name); err != nil || !info.Mode().IsRegular() {
		return nil, unlessAbsent(err)
	}
	return fs.ReadFile(s.FS, name)
}

// unlessAbsent drops the errors that Python, too, takes as "nothing there".
func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, rootpath.ErrLoop) {
		return nil
	}
	return err
}

// A listing is a directory's entries, sorted by name.
type listing []fs.DirEntry

func (l listing) has(name string) bool {
	_, found := slices.BinarySearchFunc(l, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
	return found
}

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
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Survey is what one walk of a file system found. It is not safe for concurrent use.
type Survey struct {
	FS rootpath.FS
	// Top is the directory that was walked: "." for an image, "opt/venv" for dir:/opt/venv.
	Top    string
	Config Config

	sites      map[string]*site
	importDirs []string
	zips       []*zipOnPath

	dirs          []string        // every directory
	caches        map[string]bool // the packages that conda and uv have unpacked to link from
	libraries     []*site         // the standard libraries, which are not among the sites
	condaPrefixes []string        // directories with a conda-meta
	pycacheDirs   []string        // directories of bytecode under some PYTHONPYCACHEPREFIX
	sourceLinks   []string        // .py files that are symbolic links
	noteDirs      []string        // directories called NoteDir
	consulted     map[string]bool // the files, besides metadata, whose content decided any of this

	sitesByName map[string][]*site
	byName      map[string][]*Installation
	all         []*Installation
	readAhead   map[distributionAt]*Installation // only while All runs
	holders     map[string][]*Installation
	compiled    map[string]string
	prefixed    map[string][]string
}

// NoteDir is the name of the directories in which layerpatch keeps its records.
// A survey only lists them.
const NoteDir = ".layerpatch"

// Find walks the directory top, and follows what config and the sites' own files put on Python's path.
func Find(ctx context.Context, fsys rootpath.FS, top string, config Config) (*Survey, error) {
	s := &Survey{
		FS: fsys, Top: top, Config: config,
		sites: map[string]*site{}, caches: map[string]bool{}, consulted: map[string]bool{}, byName: map[string][]*Installation{},
	}
	if err := s.walk(ctx, top, surroundings{}); err != nil {
		return nil, err
	}
	if err := s.followConfig(); err != nil {
		return nil, err
	}
	if err := s.followLibraries(); err != nil {
		return nil, err
	}
	// A site that a .pth file adds may have .pth files of its own.
	for done := 0; done < len(s.sites); {
		done = len(s.sites)
		for _, site := range s.sortedSites() {
			if err := s.followRedirects(site); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// Over returns the same survey, reading through a file system that still has the same files.
func (s *Survey) Over(fsys rootpath.FS) *Survey {
	over := *s
	over.FS, over.byName, over.all, over.consulted = fsys, map[string][]*Installation{}, nil, maps.Clone(s.consulted)
	return &over
}

// NoteDirs returns every directory called [NoteDir].
func (s *Survey) NoteDirs() []string { return s.noteDirs }

// Fingerprint sums up what the walk found. Whatever else a Survey tells, but for
// [Survey.Copies], it finds out by asking the file system again.
func (s *Survey) Fingerprint() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %v %q %q %q %q", s.Config, s.importDirs, s.caches, s.condaPrefixes, s.pycacheDirs, s.sourceLinks, s.noteDirs)
	for _, library := range s.libraries {
		fmt.Fprintf(sum, " %q", library.dir)
	}
	for _, zip := range s.zips {
		fmt.Fprintf(sum, " %q %q", zip.file, zip.inner)
	}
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

// OutdatedBy reports whether a change that is about to be made calls for a new
// survey. Editing a module does not; adding a package or a .pth file does.
func (s *Survey) OutdatedBy(c change.Change) bool {
	old, err := s.FS.Lstat(c.Path)
	isFile := err == nil && old.Mode().IsRegular()
	dir, base := path.Dir(c.Path), path.Base(c.Path)
	_, _, inMetadata := distributionOf(path.Base(dir))
	switch {
	case s.consulted[c.Path], inMetadata, c.Kind == change.Link, err == nil && !isFile:
		return true
	case isFile && c.Kind == change.File:
		return false
	}
	return base == "__init__.py" || s.sites[dir] != nil || !s.exists(dir)
}

// addSite returns the site at dir, or nil if there is no such directory.
func (s *Survey) addSite(dir string) (*site, error) {
	dir, err := s.FS.Resolve(dir)
	if err != nil || s.sites[dir] != nil {
		return s.sites[dir], unlessAbsent(err)
	}
	if info, err := fs.Stat(s.FS, dir); err != nil || !info.IsDir() {
		s.addZip(dir)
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

// Sites returns the directories that Python imports from, sorted.
func (s *Survey) Sites() []string { return slices.Sorted(maps.Keys(s.sites)) }

// AddedBy returns the sites that the start-up files of one of [Survey.Sites] put on Python's path.
func (s *Survey) AddedBy(dir string) (dirs []string) {
	redirects := s.sites[dir].elsewhere
	for _, file := range slices.Sorted(maps.Keys(redirects)) {
		dirs = append(dirs, redirects[file].dirs...)
	}
	return dirs
}

// SiteOf returns the nearest site above a path.
func (s *Survey) SiteOf(name string) (string, bool) {
	for name != "." {
		if name = path.Dir(name); s.sites[name] != nil {
			return name, true
		}
	}
	return "", false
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

// consult is read for a file on which the survey's findings depend.
func (s *Survey) consult(elem ...string) ([]byte, error) {
	s.consulted[path.Join(elem...)] = true
	return s.read(elem...)
}

// unlessAbsent drops the errors that Python, too, takes as "nothing there".
func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, rootpath.ErrLoop) {
		return nil
	}
	return err
}

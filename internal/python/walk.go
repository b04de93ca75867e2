package python

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/rs/zerolog"
)

// surroundings are what the walk knows of a directory from those above it.
type surroundings struct {
	inSite    bool
	inPackage bool // the parent has an __init__.py
	tagged    bool // a CACHEDIR.TAG stands above, with no environment between
	inCache   bool
}

func (s *Survey) walk(ctx context.Context, dir string, at surroundings) error {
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
	s.dirs = append(s.dirs, dir)
	if !at.inCache {
		at = s.classify(dir, entries, at)
	}
	for _, e := range entries {
		name, isLink := e.Name(), e.Type() == fs.ModeSymlink
		switch {
		case e.IsDir() && name == NoteDir:
			s.noteDirs = append(s.noteDirs, path.Join(dir, name))
		case e.IsDir() && !isOpaque(dir, name):
			err = s.walk(ctx, path.Join(dir, name), at)
		case at.inCache:
		case isLink && isSiteName(name):
			_, err = s.addSite(path.Join(dir, name))
		case isLink && strings.HasSuffix(name, ".py"):
			s.sourceLinks = append(s.sourceLinks, path.Join(dir, name))
		case strings.HasSuffix(name, ".zip") && stdlibZip.MatchString(name):
			s.addZip(path.Join(dir, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// classify notes what a directory is, and returns the surroundings of those in it.
func (s *Survey) classify(dir string, list listing, at surroundings) surroundings {
	isPackage := list.has("__init__.py")
	vendored := at.inSite && (isPackage || at.inPackage) // as setuptools/_vendor: part of another package
	hasMetadata := !vendored && slices.ContainsFunc(list, isInstalledMetadata)
	// uv and tox tag their environments too, and uvx runs one from inside uv's cache.
	at.tagged = (at.tagged || list.has("CACHEDIR.TAG")) && !list.has("pyvenv.cfg") && !list.has("conda-meta")
	switch {
	case list.has("conda-meta"):
		s.condaPrefixes = append(s.condaPrefixes, dir)
	case at.tagged && hasMetadata && !isSiteName(path.Base(dir)), s.isCondaPackage(dir, list):
		s.caches[dir], at.inCache = true, true
		return at
	}
	if isSiteName(path.Base(dir)) || hasMetadata {
		s.sites[dir] = &site{dir: dir, entries: list}
		at.inSite = true
	}
	if isLibrary(dir, list) {
		s.libraries = append(s.libraries, &site{dir: dir, entries: list})
	}
	if slices.ContainsFunc(list, isTaggedBytecode) {
		s.pycacheDirs = append(s.pycacheDirs, dir)
	}
	at.inPackage = isPackage
	return at
}

// isCondaPackage recognises an unpacked conda package by the description that each one has.
func (s *Survey) isCondaPackage(dir string, list listing) bool {
	return list.has("info") && s.exists(dir, "info/index.json") && (s.exists(dir, "info/paths.json") || s.exists(dir, "info/files"))
}

// InCache reports whether a path lies in a package that conda or uv has unpacked to
// link files from. It looks like an installation, but no interpreter imports from it.
func (s *Survey) InCache(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if s.caches[name] {
			return true
		}
	}
	return false
}

func isSiteName(name string) bool   { return name == "site-packages" || name == "dist-packages" }
func isDistInfo(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".dist-info") }

// isInstalledMetadata tells serve-1.0-py3.12.egg-info, which an installer
// writes, from the serve.egg-info that a build leaves in a checkout.
func isInstalledMetadata(e fs.DirEntry) bool {
	return isDistInfo(e) || strings.HasSuffix(e.Name(), ".egg-info") && strings.Count(e.Name(), "-") > 1
}

// isOpaque reports whether a directory is not worth looking into.
func isOpaque(parent, name string) bool {
	return name == "__pycache__" || name == ".git" ||
		parent == "." && (name == "proc" || name == "sys" || name == "dev")
}

// A listing is a directory's entries, sorted by name.
type listing []fs.DirEntry

func (l listing) has(name string) bool {
	_, found := slices.BinarySearchFunc(l, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
	return found
}

package python

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// taggedBytecode is NAME.TAG[.opt-N].pyc, of PEP 3147 and PEP 488, for any interpreter.
var taggedBytecode = regexp.MustCompile(`^(.+?)\.[a-z]+-?\d[^.]*(?:\.opt-\w+)?\.pyc$`)

func isTaggedBytecode(e fs.DirEntry) bool {
	return strings.HasSuffix(e.Name(), ".pyc") && taggedBytecode.MatchString(e.Name())
}

// CompiledTwin returns the extension module that Python imports instead of a
// source file, as mypyc and Cython builds have, or "".
func CompiledTwin(fsys fs.FS, source string) string {
	stem, isSource := strings.CutSuffix(path.Base(source), ".py")
	if !isSource {
		return ""
	}
	entries, _ := fs.ReadDir(fsys, path.Dir(source)) // a new directory has no twins
	for _, e := range entries {
		if ext := path.Ext(e.Name()); strings.HasPrefix(e.Name(), stem+".") && (ext == ".so" || ext == ".pyd") {
			return e.Name()
		}
	}
	return ""
}

// staleBytecode deletes the bytecode of the changed sources. It reads no
// headers: a timestamp, a hash or nothing at all may guard a file, and a
// missing one only costs a compilation.
func (s *Survey) staleBytecode(changes *changeSet) ([]Change, error) {
	stale := &changeSet{byPath: map[string]Change{}, bases: map[string]bool{}}
	remove := func(name string) {
		if _, changed := changes.byPath[name]; !changed {
			stale.add(Change{Path: name, Delete: true})
		}
	}
	// sweep removes from dir the bytecode of the changed sources in sourceDir.
	sweep := func(dir, sourceDir string) error {
		if info, err := fs.Stat(s.FS, dir); err != nil || !info.IsDir() {
			return unlessAbsent(err)
		}
		entries, err := s.FS.ReadDir(dir)
		for _, e := range entries {
			if match := taggedBytecode.FindStringSubmatch(e.Name()); match != nil && !e.IsDir() {
				if _, ok := changes.byPath[path.Join(sourceDir, match[1]+".py")]; ok {
					remove(path.Join(changes.resolveDir(dir), e.Name()))
				}
			}
		}
		return err
	}

	sourceDirs := map[string]bool{}
	for name := range changes.byPath {
		if !strings.HasSuffix(name, ".py") {
			continue
		}
		sourceDirs[path.Dir(name)] = true
		// A legacy NAME.pyc is imported as soon as its source is gone.
		if info, err := s.FS.Lstat(name + "c"); err == nil && !info.IsDir() {
			remove(name + "c")
		}
	}
	for dir := range sourceDirs {
		if err := sweep(path.Join(dir, "__pycache__"), dir); err != nil {
			return nil, err
		}
	}
	// Under PYTHONPYCACHEPREFIX, bytecode lies at the prefix plus the source's
	// directory, spelled as it was imported. An entry point can set the prefix
	// as well as the image's config, so every possible one is tried.
	for _, dir := range s.pycacheDirs {
		for _, tail, ok := strings.Cut(dir, "/"); ok; _, tail, ok = strings.Cut(tail, "/") {
			if sourceDir := changes.resolveDir(tail); sourceDirs[sourceDir] {
				if err := sweep(dir, sourceDir); err != nil {
					return nil, err
				}
			}
		}
	}
	return stale.sorted(), nil
}

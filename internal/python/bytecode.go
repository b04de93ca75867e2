package python

import (
	"encoding/binary"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// taggedBytecode is NAME.TAG[.opt-N].pyc, of PEP 3147 and PEP 488, for any interpreter.
var taggedBytecode = regexp.MustCompile(`^(.+?)\.[a-z]+-?\d[^.]*(?:\.opt-\w+)?\.pyc$`)

func isTaggedBytecode(e fs.DirEntry) bool {
	return strings.HasSuffix(e.Name(), ".pyc") && taggedBytecode.MatchString(e.Name())
}

// bytecodeOf returns the cached bytecode of each source, for every interpreter and optimisation level.
func (s *Survey) bytecodeOf(sources []string) (map[string][]string, error) {
	found, dirs := map[string][]string{}, map[string]bool{}
	for _, name := range sources {
		if strings.HasSuffix(name, ".py") {
			found[name], dirs[path.Dir(name)] = nil, true
		}
	}
	for sourceDir := range dirs {
		for _, dir := range append([]string{path.Join(sourceDir, "__pycache__")}, s.prefixedDirs()[sourceDir]...) {
			if info, err := fs.Stat(s.FS, dir); err != nil || !info.IsDir() {
				if err = unlessAbsent(err); err != nil {
					return nil, err
				}
				continue
			}
			entries, err := s.FS.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				match := taggedBytecode.FindStringSubmatch(e.Name())
				if match == nil || e.IsDir() {
					continue
				}
				source := path.Join(sourceDir, match[1]+".py")
				if _, wanted := found[source]; wanted {
					name, _ := rootpath.ResolveDir(s.FS, path.Join(dir, e.Name())) // it was listed, so it resolves
					found[source] = append(found[source], name)
				}
			}
		}
	}
	return found, nil
}

// prefixedDirs maps directories of sources to their bytecode under a PYTHONPYCACHEPREFIX.
// That lies at the prefix plus the sources' directory, spelled as it was imported. An entry
// point can set the prefix as well as the image's config, so every possible one is tried.
func (s *Survey) prefixedDirs() map[string][]string {
	if s.prefixed == nil {
		s.prefixed = map[string][]string{}
		for _, dir := range s.pycacheDirs {
			for _, tail, ok := strings.Cut(dir, "/"); ok; _, tail, ok = strings.Cut(tail, "/") {
				if sourceDir, err := s.FS.Resolve(tail); err == nil {
					s.prefixed[sourceDir] = append(s.prefixed[sourceDir], dir)
				}
			}
		}
	}
	return s.prefixed
}

// The flags of a .pyc's header (PEP 552).
const (
	byTimestamp   = 0b00
	uncheckedHash = 0b01
)

// HiddenByBytecode returns those of the sources for which Python may run bytecode of other code.
// The installation, which may be nil, is asked whether a source has changed since it was compiled.
func (s *Survey) HiddenByBytecode(in *Installation, sources []string) ([]string, error) {
	bytecode, err := s.bytecodeOf(sources)
	if err != nil {
		return nil, err
	}
	shipped, err := s.Shipped(in)
	if err != nil {
		return nil, err
	}
	var hidden []string
	for _, name := range sources {
		for _, file := range bytecode[name] {
			hides, err := s.hides(file, name, shipped[name])
			if unlessAbsent(err) != nil {
				return nil, err
			}
			if hides {
				hidden = append(hidden, name)
				break
			}
		}
	}
	return hidden, nil
}

func (s *Survey) hides(bytecode, source string, shipped Row) (bool, error) {
	header, err := s.head(bytecode)
	if err != nil || len(header) < headSize {
		return false, err
	}
	info, err := fs.Stat(s.FS, source)
	if err != nil {
		return false, err
	}
	text, err := fs.ReadFile(s.FS, source)
	if err != nil {
		return false, err
	}
	field := func(offset int) uint32 { return binary.LittleEndian.Uint32(header[offset:]) }
	switch field(4) {
	case uncheckedHash:
		// Python 3.11 went from SipHash-2-4 to SipHash-1-3. The key is the magic number.
		key, stated := uint64(field(0)), binary.LittleEndian.Uint64(header[8:])
		return stated != sipHash(1, 3, key, text) && stated != sipHash(2, 4, key, text), nil
	case byTimestamp:
		// Python trusts a matching time and size. An edit that kept both shows only in RECORD.
		trusted := field(8) == uint32(info.ModTime().Unix()) && field(12) == uint32(len(text))
		return trusted && shipped.Size == info.Size() && !shipped.Describes(text), nil
	}
	return false, nil // Python checks the hash itself
}

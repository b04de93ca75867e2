package python

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// This file is about the standard library's directory, which is on Python's path but is no site.

var libraryName = regexp.MustCompile(`^python3\.\d+t?$`)

// isLibrary knows the directory by os.py, as Python does.
func isLibrary(dir string, list listing) bool {
	return list.has("os.py") && libraryName.MatchString(path.Base(dir))
}

// followLibraries adds the sites that a sitecustomize.py among the standard modules leads to. Debian keeps it there.
func (s *Survey) followLibraries() error {
	for _, library := range s.libraries {
		text, err := s.startupText(library, "sitecustomize.py")
		if err != nil {
			return err
		}
		if _, err := s.redirectTo(library, nil, text); err != nil {
			return err
		}
	}
	return nil
}

// InLibrary returns the path at which the standard library of an installation's Python has a file
// too, such as "argparse.py", or else "". The library comes before site-packages on the path.
func (s *Survey) InLibrary(in *Installation, file string) string {
	for _, library := range s.libraries {
		if s.exists(library.dir, file) && path.Base(library.dir) == "python"+s.Environment(in).Python {
			return path.Join(library.dir, file)
		}
	}
	return ""
}

// frozenSince has the minor version of Python 3 from which each module is built
// into the interpreter, as in CPython's Python/frozen.c.
var frozenSince = map[string]int{
	"importlib/_bootstrap": 3, "importlib/_bootstrap_external": 5, "zipimport": 8,
	"abc": 11, "codecs": 11, "io": 11, "os": 11, "site": 11, "stat": 11, "_collections_abc": 11, "_sitebuiltins": 11,
	"genericpath": 11, "ntpath": 11, "posixpath": 11, "importlib/util": 11, "importlib/machinery": 11, "runpy": 11,
}

var (
	stdlibModule = regexp.MustCompile(`^(.*\bpython(3\.(\d+))t?)/([\w/]+)\.py$`)
	stdlibZip    = regexp.MustCompile(`^python3\d+t?\.zip$`) // first on the path of every interpreter
)

// hiddenInLibrary says what Python takes instead of a source of its standard library, or returns nil.
func hiddenInLibrary(fsys fs.FS, source string) error {
	match := stdlibModule.FindStringSubmatch(source)
	if match == nil {
		return nil
	}
	library, version, module := match[1], match[2], match[4]
	if _, err := fs.Stat(fsys, library+"/os.py"); err != nil { // the landmark by which Python knows its library
		return unlessAbsent(err)
	}
	minor, _ := strconv.Atoi(match[3])
	if since, ok := frozenSince[module]; ok && minor >= since {
		return fmt.Errorf("/%s is frozen into Python %s, which never reads the file; changing it takes a new interpreter", source, version)
	}
	archive := zipOnPath{file: path.Join(path.Dir(library), strings.ReplaceAll(path.Base(library), ".", "")+".zip")}
	top, _, _ := strings.Cut(module+".py", "/")
	has, err := archive.has(fsys, top)
	if has {
		return fmt.Errorf("/%s is hidden by the %s in /%s, which Python imports instead; delete the archive by an earlier rule of a patch set", source, top, archive.file)
	}
	return unlessAbsent(err)
}

package python

import (
	"path"
	"regexp"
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

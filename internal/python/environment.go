package python

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// An Environment is a prefix with its own set of packages.
type Environment struct {
	Prefix string
	// Kind is "conda", "venv", "system", or "directory" for a site that belongs to no prefix.
	Kind string
	// Python is the version in the site's path, such as "3.12", if it has one.
	Python string
}

var siteUnderPrefix = regexp.MustCompile(`(?:^|/)(?:[Ll]ib|lib64)/(?:(?:python|pypy)([\d.]+t?)/)?(?:site|dist)-packages$`)

// RecordsAbove returns the site or conda prefix that dir is inside of, if that
// keeps records of dir's files.
func RecordsAbove(fsys fs.FS, dir string) (string, bool) {
	if match := siteUnderPrefix.FindString(dir); match != "" {
		prefix := path.Clean(strings.TrimSuffix(dir, match))
		_, err := fs.Stat(fsys, path.Join(prefix, "conda-meta"))
		return prefix, err == nil
	}
	for dir != "." {
		if dir = path.Dir(dir); isSiteName(path.Base(dir)) {
			return path.Clean(strings.TrimSuffix(dir, siteUnderPrefix.FindString(dir))), true
		}
	}
	return "", false
}

// Environment returns the environment that an installation belongs to.
func (s *Survey) Environment(in *Installation) Environment {
	site := s.sites[in.Site]
	if site.parent != nil {
		site = site.parent
	}
	match := siteUnderPrefix.FindStringSubmatch(site.dir)
	if match == nil {
		return Environment{Prefix: site.dir, Kind: "directory"}
	}
	env := Environment{Prefix: path.Clean(site.dir[:len(site.dir)-len(match[0])]), Kind: "system", Python: match[1]}
	switch {
	case s.exists(env.Prefix, "pyvenv.cfg"):
		env.Kind = "venv"
	case s.exists(env.Prefix, "conda-meta"):
		env.Kind = "conda"
	}
	return env
}

// Package reqfile reads what users ask to have installed: requirements and
// wheels, one by one or in pip's requirements files, and pylock.toml (PEP 751),
// which it also writes. It fetches nothing.
package reqfile

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// MaxSize bounds a requirements file, with all that it includes, or a lock file.
const MaxSize = 16 << 20

// A List is what is asked for.
type List struct {
	Entries []Entry
	// Constraints limit the versions of packages, and ask for none.
	Constraints []pyspec.Requirement
	// Sources are those that requirements files name.
	Sources pyindex.Sources
	// Pre lets a range choose a prerelease.
	Pre bool
	// Complete says that no dependency may be added: the list is a lock, or has hashes.
	Complete bool
	// Locks are the conditions of the lock files that were read.
	Locks []Conditions
}

// An Entry is one package that is asked for. Its requirement has no URL.
type Entry struct {
	pyspec.Requirement
	// Wheels are the files to choose from. If it is nil, indexes are asked.
	Wheels []pyindex.Link
	// Direct says that this very wheel is wanted, and not just its version.
	Direct bool
	// Hashes, if there are any, are those that the wheel may have.
	Hashes []pyindex.Hash
	// Implied says that a resolver chose the package, and no user named it.
	Implied bool
}

// Add takes one requirement, or the path or URL of a wheel. A path is relative to dir.
func (l *List) Add(text, dir string) error {
	e, err := parseEntry(text, dir, nil)
	if err == nil {
		l.Entries = append(l.Entries, e)
	}
	return err
}

var (
	namedURL = regexp.MustCompile(`^[\w.-]+\s*(\[[^\]]*\])?\s*@`)
	// A wheel's path may be followed by extras and a marker, but a URL may hold a semicolon.
	pathParts = regexp.MustCompile(`^(.*?)(\[[^\]]*\])?\s*(;.*)?$`)
	urlParts  = regexp.MustCompile(`^(.*?)(\[[^\]]*\])?(?:\s*(;\s.*)|\s+(;.*))?$`)
	archive   = regexp.MustCompile(`(?i)\.(whl|zip|tar|tgz|tar\.gz|tar\.bz2|tar\.xz)$`)
	// What may be a credential: a login, and a query.
	private = regexp.MustCompile(`(://)[^/]*@|\?[^#]*`)
	// On a server of files, a directory may be a token too.
	directories = regexp.MustCompile(`^.*/`)
)

func parseEntry(text, dir string, hashes []pyindex.Hash) (e Entry, err error) {
	text = strings.TrimSpace(text)
	parts := pathParts.FindStringSubmatch(text)
	if pyindex.IsURL(text) {
		parts = urlParts.FindStringSubmatch(text)
	}
	location := ""
	if parts != nil && !namedURL.MatchString(text) && (strings.ContainsAny(parts[1], `/\`) || strings.HasPrefix(parts[1], ".") || archive.MatchString(parts[1])) {
		location, text = parts[1], "wheel"+strings.Join(parts[2:], "")
	}
	if e.Requirement, err = pyspec.ParseRequirement(text); err != nil {
		return e, err
	}
	named := e.URL != ""
	if e.Hashes = hashes; named {
		location, e.URL = e.URL, ""
	} else if location == "" {
		return e, nil
	}

	link, err := wheelAt(location, dir)
	switch {
	case err != nil:
		return e, err
	case named && link.Project != e.Name:
		return e, fmt.Errorf("%s is not a wheel of %s", link.File, e.Name)
	case link.Path == "" && !link.Hash.IsStrong() && hashes == nil:
		return e, fmt.Errorf("the URL of %s needs its hash: end it in #sha256=HEX, which sha256sum prints for the file", link.File)
	}
	e.Name, e.Wheels, e.Direct = link.Project, []pyindex.Link{link.Given()}, true
	return e, nil
}

func wheelAt(location, dir string) (pyindex.Link, error) {
	shown := private.ReplaceAllString(location, "$1")
	if file, _, _ := strings.Cut(shown, "#"); !strings.EqualFold(path.Ext(file), ".whl") {
		if scheme, rest, isURL := strings.Cut(shown, "://"); isURL && strings.Contains(rest, "@") && !strings.Contains(scheme, "+") {
			shown = "URL" // a login with a slash in it
		} else if host, file, _ := strings.Cut(rest, "/"); strings.HasPrefix(scheme, "http") && isURL {
			shown = scheme + "://" + host + "/" + directories.ReplaceAllString(file, "…/")
		}
		return pyindex.Link{}, NeedsBuild(shown)
	}
	return pyindex.NewLink(location, dir, "")
}

// ErrNeedsBuild means that something is source code, which only running it could install.
var ErrNeedsBuild = errors.New("is not a wheel, and layerpatch builds nothing")

// NeedsBuild refuses an sdist, a checkout or a repository.
func NeedsBuild(source string) error {
	return fmt.Errorf("%s %w; make a wheel of it with: pip wheel --no-deps '%[1]s'", source, ErrNeedsBuild)
}

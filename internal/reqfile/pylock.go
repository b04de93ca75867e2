package reqfile

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/usertext"
)

type lockTOML struct {
	Version       string        `toml:"lock-version"`
	CreatedBy     string        `toml:"created-by"`
	Python        string        `toml:"requires-python,omitempty"`
	Environments  []string      `toml:"environments,omitempty"`
	DefaultGroups []string      `toml:"default-groups,omitempty"`
	Packages      []packageTOML `toml:"packages"`
}

type packageTOML struct {
	Name    string     `toml:"name"`
	Version string     `toml:"version,omitempty"`
	Marker  string     `toml:"marker,omitempty"`
	Archive *fileTOML  `toml:"archive,omitempty"`
	Wheels  []fileTOML `toml:"wheels,omitempty"`
	Sdist   *fileTOML  `toml:"sdist,omitempty"`
	VCS     *fileTOML  `toml:"vcs,omitempty"`
	Dir     *fileTOML  `toml:"directory,omitempty"`
	Tool    struct {
		Layerpatch struct {
			Requested bool `toml:"requested"`
			// Withheld says that a path stands for a URL that may hold a token.
			Withheld bool `toml:"url-withheld,omitempty"`
		} `toml:"layerpatch,inline"`
	} `toml:"tool,inline,omitempty"`
}

type fileTOML struct {
	Name   string            `toml:"name,omitempty"`
	URL    string            `toml:"url,omitempty"`
	Path   string            `toml:"path,omitempty"`
	Hashes map[string]string `toml:"hashes,inline"`
}

// Conditions say what a lock file is for.
type Conditions struct {
	Python pyspec.Range
	// Environments, if there are any, has one that must hold.
	Environments []pyspec.Marker
	// Groups are the dependency groups to install.
	Groups []string
}

// AddLock takes a pylock.toml.
func (l *List) AddLock(name string) error {
	text, err := usertext.ReadFile(name, MaxSize)
	if err != nil {
		return err
	}
	var lock lockTOML
	if err = toml.Unmarshal(text, &lock); err == nil {
		err = l.addLock(lock, filepath.Dir(name))
	} else if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		name = fmt.Sprint(name, ":", line)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (l *List) addLock(lock lockTOML, dir string) (err error) {
	if lock.Version == "" {
		return errors.New("it has no lock-version, so it is no pylock.toml; `uv export --format pylock.toml` and `pip lock` write one")
	} else if !strings.HasPrefix(lock.Version+".", "1.") {
		return fmt.Errorf("its lock-version is %q, and only 1.x is known", lock.Version)
	}
	var c Conditions
	if c.Python, err = pyspec.ParseRange(lock.Python); err != nil {
		return fmt.Errorf("requires-python: %w", err)
	}
	for _, text := range lock.Environments {
		marker, err := pyspec.ParseMarker(text)
		if err != nil {
			return err
		}
		c.Environments = append(c.Environments, marker)
	}
	for _, group := range lock.DefaultGroups {
		c.Groups = append(c.Groups, pyspec.Normalize(group))
	}
	for _, p := range lock.Packages {
		e, err := p.entry(dir)
		if err != nil {
			return fmt.Errorf("package %q: %w", p.Name, err)
		}
		l.Entries = append(l.Entries, e)
	}
	l.Locks, l.Complete = append(l.Locks, c), true
	return nil
}

func (p packageTOML) entry(dir string) (e Entry, err error) {
	e.Name, e.Implied = pyspec.Normalize(p.Name), !p.Tool.Layerpatch.Requested
	if p.Marker != "" {
		if e.Marker, err = pyspec.ParseMarker(p.Marker); err != nil {
			return e, err
		}
	}
	if !pyspec.ValidName(p.Name) {
		return e, errors.New("the name is not valid")
	}
	files := p.Wheels
	if e.Direct = p.Archive != nil; e.Direct {
		files = []fileTOML{*p.Archive}
		if _, err := wheelAt(p.Archive.location(), dir); err != nil {
			return e, err
		}
	} else if source := cmp.Or(p.VCS, p.Dir); source != nil {
		return e, NeedsBuild(private.ReplaceAllString(source.location(), "$1"))
	}
	// A package with only an sdist is good where it is installed already, or its marker does not hold.
	e.Wheels = []pyindex.Link{}
	for _, file := range files {
		link, err := pyindex.NewLink(file.location(), dir, file.Name)
		if err != nil {
			return e, err
		}
		if link.Hash = pyindex.BestHash(file.Hashes); !link.Hash.IsStrong() {
			return e, fmt.Errorf("%s has no valid sha256, sha384 or sha512", link.File)
		} else if link.Project != e.Name {
			return e, fmt.Errorf("%s is a wheel of another package", link.File)
		}
		link.Sought = p.Tool.Layerpatch.Withheld && link.Path != ""
		e.Wheels, p.Version = append(e.Wheels, link), cmp.Or(p.Version, link.Version.String())
	}
	version, err := pyspec.ParseVersion(p.Version)
	e.Range = pyspec.Exactly(version)
	return e, err
}

func (f fileTOML) location() string { return cmp.Or(filepath.FromSlash(f.Path), f.URL) }

// FormatLock returns a pylock.toml that is to be saved in dir.
// Each entry has wheels of one version, and each wheel a hash.
func FormatLock(entries []Entry, dir string) ([]byte, error) {
	lock := lockTOML{Version: "1.0", CreatedBy: "layerpatch", Packages: []packageTOML{}}
	for _, e := range entries {
		p := packageTOML{Name: e.Name, Version: e.Wheels[0].Version.String(), Marker: e.Marker.String()}
		p.Tool.Layerpatch.Requested = !e.Implied
		for _, link := range e.Wheels {
			file := fileTOML{Name: link.File, URL: link.URL(), Hashes: map[string]string{link.Hash.Algorithm: link.Hash.Hex}}
			if link.Private || link.Sought {
				file.URL, file.Path, p.Tool.Layerpatch.Withheld = "", link.File, true
			} else if link.Path != "" {
				path, err := relative(dir, link.Path)
				if err != nil {
					return nil, err
				}
				file.URL, file.Path = "", path
			}
			p.Wheels = append(p.Wheels, file)
		}
		slices.SortFunc(p.Wheels, func(a, b fileTOML) int { return strings.Compare(a.Name, b.Name) })
		if e.Direct {
			p.Archive, p.Wheels = &p.Wheels[0], nil
			p.Archive.Name = ""
		}
		lock.Packages = append(lock.Packages, p)
	}
	return toml.Marshal(lock)
}

func relative(dir, file string) (string, error) {
	dir, errDir := filepath.Abs(dir)
	file, errFile := filepath.Abs(file)
	path, err := filepath.Rel(dir, file)
	return filepath.ToSlash(path), cmp.Or(errDir, errFile, err)
}

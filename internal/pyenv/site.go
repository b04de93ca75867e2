package pyenv

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// A Site is a directory that Python imports from. It need not exist.
type Site struct {
	Dir string
	// Scheme is nil for a site that pip does not write to: that of dpkg or rpm, or a checkout.
	Scheme Scheme

	image *Image
	owner *Environment
	infos map[string][]string // the .dist-info and .egg-info paths, by project
	dists map[string]*Dist
	conda []*condaPackage // nil until it is needed
}

// A Dist is an installed distribution.
type Dist struct {
	wheel.Metadata
	Site *Site
	// Info is the path of its .dist-info or .egg-info.
	Info string
}

// projectOf returns the project that a file name is the metadata of, or "".
func projectOf(file string) string {
	ext := path.Ext(file)
	if ext != ".dist-info" && ext != ".egg-info" {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimSuffix(file, ext), "-")
	return pyspec.Normalize(name)
}

func (s *Site) list() error {
	if s.infos != nil {
		return nil
	}
	s.infos = map[string][]string{}
	if info, err := fs.Stat(s.image.FS, s.Dir); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // Python, too, passes over such an entry of its path
	}
	entries, err := s.image.FS.ReadDir(s.Dir)
	for _, e := range entries {
		if project := projectOf(e.Name()); project != "" {
			s.infos[project] = append(s.infos[project], path.Join(s.Dir, e.Name()))
		}
	}
	return err
}

// Mentions reports whether the site has metadata of a project. It reads no file.
func (s *Site) Mentions(project string) (bool, error) {
	err := s.list()
	return s.infos[project] != nil, err
}

// Dists returns the site's distributions by name. An upgrade by COPY leaves the
// old metadata behind, so of two the one that was written last is taken.
func (s *Site) Dists() (map[string]*Dist, error) {
	if s.dists != nil {
		return s.dists, nil
	}
	if err := s.list(); err != nil {
		return nil, err
	}
	written := func(d *Dist) (when time.Time) {
		if info, err := fs.Stat(s.image.FS, d.Info); err == nil {
			when = info.ModTime()
		}
		return when
	}
	dists := map[string]*Dist{}
	for project, infos := range s.infos {
		for _, info := range infos {
			d, err := s.readDist(project, info)
			if err != nil {
				return nil, err
			}
			if other := dists[project]; d != nil && (other == nil || cmp.Or(written(d).Compare(written(other)), d.Version.Compare(other.Version)) > 0) {
				dists[project] = d
			}
		}
	}
	s.dists = dists
	return dists, nil
}

// readDist returns nil for an empty directory, which is all that some upgrades leave.
func (s *Site) readDist(project, info string) (*Dist, error) {
	var text []byte
	for _, name := range []string{"METADATA", "PKG-INFO", "."} { // distutils writes an .egg-info as one file
		var err error
		if text, err = s.image.read(info, name); err != nil {
			return nil, err
		} else if text != nil {
			break
		}
	}
	if text == nil {
		return nil, nil
	}
	d := &Dist{Site: s, Info: info}
	d.Metadata, _ = wheel.ParseMetadata(text) // a line that is no requirement cannot hold, or stop holding
	if d.Name = project; d.Requires != nil || path.Ext(info) != ".egg-info" {
		return d, nil
	}
	text, err := s.image.read(info, "requires.txt")
	d.Requires = parseEggRequires(string(text))
	return d, err
}

// parseEggRequires reads setuptools' requires.txt, whose sections are [extra:marker].
func parseEggRequires(text string) (requires []pyspec.Requirement) {
	suffix := ""
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			extra, marker, _ := strings.Cut(strings.Trim(line, "[]"), ":")
			terms := slices.DeleteFunc([]string{"(" + marker + ")", `extra == "` + extra + `"`}, func(term string) bool { return term == "()" || term == `extra == ""` })
			suffix = " ; " + strings.Join(terms, " and ")
		} else if r, err := pyspec.ParseRequirement(line + suffix); err == nil {
			requires = append(requires, r)
		}
	}
	return requires
}

// Source returns the SHA-256 of the wheel that was installed from a path or a URL (PEP 610), or "".
func (d *Dist) Source() string {
	return gjson.Get(d.Site.image.evidence(d.Info, "direct_url.json"), "archive_info.hashes.sha256").String()
}

// Record returns the rows of the RECORD, if there is one.
func (d *Dist) Record() ([]wheel.Row, error) { return d.Site.record(d.Info) }

// IsIntact reports whether each file that the RECORD has a hash for is there with its size, and
// each source with its hash. Other files are not read, since that could take a whole layer.
func (d *Dist) IsIntact() bool {
	rows, err := d.Record()
	return err == nil && !slices.ContainsFunc(rows, func(row wheel.Row) bool {
		if row.Hash == "" || path.Ext(row.Path) == ".pyc" || strings.HasSuffix(row.Path, "/") {
			return false
		}
		name := rootpath.Join(d.Site.Dir, row.Path)
		info, err := fs.Stat(d.Site.image.FS, name)
		switch {
		case err != nil:
			return true
		case strings.HasPrefix(row.Path, "../"): // environments that share a bin directory overwrite each other's scripts
			return false
		case path.Ext(name) == ".py" && strings.HasPrefix(row.Hash, "sha256="):
			return wheel.Hash(sha256.Sum256([]byte(d.Site.image.evidence(name)))) != row.Hash
		}
		return row.Size != "" && row.Size != strconv.FormatInt(info.Size(), 10)
	})
}

func (s *Site) record(info string) ([]wheel.Row, error) {
	text, err := s.image.read(info, "RECORD")
	rows, invalid := wheel.ParseRecord(text)
	return rows, errors.Join(err, invalid)
}

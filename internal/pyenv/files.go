package pyenv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// ErrUnlisted means that nothing says which files a distribution has.
var ErrUnlisted = errors.New("has no list of its files, so they cannot be removed")

// Footprint is what goes when a project is removed from a site.
type Footprint struct {
	// Files may be missing, or shared with another package. Their directories may be links.
	Files []string
	// Trees go whole: the metadata, with that of older versions and of conda.
	Trees []string
}

// Footprint returns what the site has of a project, within the site's prefix.
func (s *Site) Footprint(project string) (Footprint, error) {
	dists, err := s.Dists()
	if err != nil {
		return Footprint{}, err
	}
	f := Footprint{Trees: slices.Clone(s.infos[project])}
	for _, info := range s.infos[project] {
		files, err := s.listedFiles(info)
		if err != nil {
			return f, err
		}
		f.Files = append(f.Files, files...)
	}
	packages, err := s.condaPackages()
	if err != nil {
		return f, err
	}
	for _, p := range packages {
		// What a conda package has outside the site, such as libraries, stays as pip leaves it.
		if inSite, projects := p.in(s); len(projects) == 1 && projects[project] {
			f.Files, f.Trees = append(f.Files, inSite...), append(f.Trees, p.record)
		}
	}
	if d := dists[project]; d != nil && f.Files == nil {
		if f.Files = s.topLevelFiles(d.Info); f.Files == nil {
			return f, fmt.Errorf("/%s %w", d.Info, ErrUnlisted)
		}
	}
	f.Files = slices.DeleteFunc(f.Files, func(name string) bool {
		_, inPrefix := rootpath.Below(s.Scheme[wheel.Data], name)
		_, isHeader := rootpath.Below(s.Scheme[wheel.Headers], name)
		return !inPrefix && !isHeader
	})
	return f, nil
}

// listedFiles reads a RECORD, or the list that pip adds to an .egg-info.
func (s *Site) listedFiles(info string) (files []string, err error) {
	rows, err := s.record(info)
	for _, row := range rows {
		files = append(files, rootpath.Join(s.Dir, row.Path))
	}
	for line := range strings.Lines(s.image.evidence(info, "installed-files.txt")) {
		files = append(files, rootpath.Join(info, strings.TrimRight(line, "\r\n")))
	}
	return files, err
}

// topLevelFiles lists the modules that an .egg-info names. It returns nil if one
// is shared, or if the site may be a checkout, whose sources are not ours to remove.
func (s *Site) topLevelFiles(info string) (files []string) {
	if path.Ext(info) != ".egg-info" || !siteInPrefix.MatchString(s.Dir) || strings.TrimSpace(s.image.evidence(info, "namespace_packages.txt")) != "" {
		return nil
	}
	for module := range strings.FieldsSeq(s.image.evidence(info, "top_level.txt")) {
		if strings.ContainsAny(module, "./") {
			continue
		}
		files = append(files, path.Join(s.Dir, module+".py"))
		_ = fs.WalkDir(s.image.FS, path.Join(s.Dir, module), func(name string, _ fs.DirEntry, _ error) error { // it may be that one file
			files = append(files, name)
			return nil
		})
	}
	return files
}

// A condaPackage is one file of conda-meta.
type condaPackage struct {
	record string
	files  []string
}

func (s *Site) condaPackages() ([]*condaPackage, error) {
	if s.conda != nil {
		return s.conda, nil
	}
	prefix := s.Scheme[wheel.Data]
	packages := []*condaPackage{}
	entries, _ := s.image.FS.ReadDir(path.Join(prefix, "conda-meta")) // most prefixes have none
	for _, e := range entries {
		if path.Ext(e.Name()) != ".json" {
			continue
		}
		p := &condaPackage{record: path.Join(prefix, "conda-meta", e.Name())}
		text, err := s.image.read(p.record)
		if err != nil {
			return nil, err
		}
		for _, file := range gjson.GetBytes(text, "files").Array() {
			p.files = append(p.files, rootpath.Clean(prefix+"/"+file.Str))
		}
		packages = append(packages, p)
	}
	s.conda = packages
	return packages, nil
}

// in returns the package's files in a site, and the projects that it has there.
func (p *condaPackage) in(s *Site) (files []string, projects map[string]bool) {
	projects = map[string]bool{}
	for _, file := range p.files {
		if below, ok := rootpath.Below(s.Dir, file); ok {
			files = append(files, file)
			if top, _, _ := strings.Cut(below, "/"); projectOf(top) != "" {
				projects[projectOf(top)] = true
			}
		}
	}
	return files, projects
}

// An Owner is a package that lists a file as its own.
type Owner struct {
	// Info is the path of its metadata: a .dist-info, or a file of conda-meta.
	Info string
	// Project is empty for a conda package.
	Project string
	// Hash is what a RECORD has for the file.
	Hash string
}

// Owners returns who else lists each of the files, in the site and in its conda prefix.
// The metadata in leaving does not count.
func (s *Site) Owners(files []string, leaving map[string]bool) (map[string]Owner, error) {
	asked, hints := map[string]bool{}, map[string]bool{}
	for _, file := range files {
		// A RECORD that lists the file has this text, which spares parsing most.
		hint := "/" + path.Base(file) + ","
		if below, ok := rootpath.Below(s.Dir, file); ok {
			hint, _, _ = strings.Cut(below, "/")
		}
		asked[file], hints[hint] = true, true
	}
	owners := map[string]Owner{}
	packages, err := s.condaPackages()
	if err = cmp.Or(err, s.list()); err != nil || len(files) == 0 {
		return nil, err
	}
	for _, p := range packages {
		for _, file := range p.files {
			if asked[file] && !leaving[p.record] {
				owners[file] = Owner{Info: p.record}
			}
		}
	}
	texts := slices.Collect(maps.Keys(hints))
	for _, project := range slices.Sorted(maps.Keys(s.infos)) {
		for _, info := range s.infos[project] {
			text, err := s.image.read(info, "RECORD")
			if err != nil {
				return nil, err
			}
			if leaving[info] || len(texts) <= maxHints && !slices.ContainsFunc(texts, func(hint string) bool { return bytes.Contains(text, []byte(hint)) }) {
				continue
			}
			rows, _ := wheel.ParseRecord(text) // what is no RECORD claims nothing
			for _, row := range rows {
				if file := rootpath.Join(s.Dir, row.Path); asked[file] {
					owners[file] = Owner{info, project, row.Hash}
				}
			}
		}
	}
	return owners, nil
}

const maxHints = 64 // beyond which parsing is quicker than searching

package python

import (
	"maps"
	"path"
	"slices"
)

// A Change writes or deletes one file.
type Change struct {
	Path    string
	Content []byte
	Delete  bool
	// AddedTo is the installation whose records gain the file, if it is new.
	AddedTo *Installation
}

// Follow returns what else must change when sources do: the bytecode that
// could hide them goes, and package records get the new sizes and hashes.
func (s *Survey) Follow(sources []Change) (bytecode, records []Change, err error) {
	if len(sources) == 0 {
		return nil, nil, nil
	}
	changes := &changeSet{survey: s, byPath: map[string]Change{}, bases: map[string]bool{}, dirs: map[string]string{}}
	changes.add(sources...)
	if err := changes.addLinks(); err != nil {
		return nil, nil, err
	}
	if bytecode, err = s.staleBytecode(changes); err != nil {
		return nil, nil, err
	}
	changes.add(bytecode...)
	if records, err = s.updateRecords(changes); err != nil {
		return nil, nil, err
	}
	changes.add(records...) // conda-meta hashes RECORD too
	conda, err := s.updateCondaMeta(changes)
	return bytecode, append(records, conda...), err
}

// A changeSet finds changes by any spelling of their paths.
type changeSet struct {
	survey *Survey
	byPath map[string]Change
	bases  map[string]bool
	dirs   map[string]string // resolved
}

func (c *changeSet) add(changes ...Change) {
	for _, change := range changes {
		c.byPath[change.Path] = change
		c.bases[path.Base(change.Path)] = true
	}
}

func (c *changeSet) sorted() []Change {
	changes := make([]Change, 0, len(c.byPath))
	for _, name := range slices.Sorted(maps.Keys(c.byPath)) {
		changes = append(changes, c.byPath[name])
	}
	return changes
}

// resolveDir returns the path without links of a directory, or "" if it has none.
func (c *changeSet) resolveDir(dir string) string {
	resolved, ok := c.dirs[dir]
	if !ok {
		resolved, _ = c.survey.FS.Resolve(dir)
		c.dirs[dir] = resolved
	}
	return resolved
}

// find returns the change to a file that a record or link in dir names.
func (c *changeSet) find(dir, name string) (Change, bool) {
	base := path.Base(name)
	if !c.bases[base] {
		return Change{}, false
	}
	change, ok := c.byPath[c.resolve(dir, name)]
	return change, ok
}

func (c *changeSet) resolve(dir, name string) string {
	if path.IsAbs(name) {
		dir = "."
	}
	return path.Join(c.resolveDir(dir+"/"+path.Dir(name)), path.Base(name))
}

// addLinks adds the symbolic links that lead to a changed source: they show
// the new content too, but have their own bytecode and records.
func (c *changeSet) addLinks() error {
	targets := map[string]string{}
	for _, link := range c.survey.sourceLinks {
		target, err := c.survey.FS.ReadLink(link)
		if err != nil {
			return err
		}
		targets[link] = target
	}
	for grown := true; grown; {
		grown = false
		for link, target := range targets {
			if _, changed := c.byPath[link]; changed {
				continue
			}
			if change, ok := c.find(path.Dir(link), target); ok {
				c.add(Change{Path: link, Content: change.Content, Delete: change.Delete})
				grown = true
			}
		}
	}
	return nil
}

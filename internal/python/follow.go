package python

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/change"
)

// Follow returns what else must change after files have: the bytecode that could
// hide them goes, and package records get the new sizes and hashes. The survey's
// file system shows the changes already. A new file is added to the records of
// the .dist-info or .egg-info that owners has for it.
func (s *Survey) Follow(files []change.Change, owners map[string]string) (bytecode, records []change.Change, err error) {
	if len(files) == 0 {
		return nil, nil, nil
	}
	changes := &changeSet{survey: s, byPath: map[string]change.Change{}, bases: map[string]bool{}, added: map[string][]change.Change{}}
	for _, c := range files {
		if c.Kind == change.File || c.Kind == change.Removal {
			changes.add(c)
		}
		if owner := owners[c.Path]; owner != "" && c.Kind == change.File {
			changes.added[owner] = append(changes.added[owner], c)
		}
	}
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

// IsPackageRecord reports whether a file is one that [Survey.Follow] keeps true.
func IsPackageRecord(name string) bool {
	return strings.HasSuffix(name, ".dist-info/RECORD") || path.Base(path.Dir(name)) == "conda-meta" && path.Ext(name) == ".json"
}

// staleBytecode removes the bytecode of the changed sources. It reads no
// headers: a timestamp, a hash or nothing at all may guard a file, and a
// missing one only costs a compilation.
func (s *Survey) staleBytecode(changes *changeSet) ([]change.Change, error) {
	bytecode, err := s.bytecodeOf(slices.Collect(maps.Keys(changes.byPath)))
	var stale []change.Change
	for source, files := range bytecode {
		// A legacy NAME.pyc is imported as soon as its source is gone.
		if info, err := s.FS.Lstat(source + "c"); err == nil && !info.IsDir() {
			files = append(files, source+"c")
		}
		for _, name := range files {
			if _, changed := changes.byPath[name]; !changed {
				stale = append(stale, change.Remove(name))
			}
		}
	}
	return uniqueByPath(stale), err
}

// rewriteEach collects the changes that rewrite returns, on all cores: an environment's records come to many megabytes.
func rewriteEach(names []string, rewrite func(name string) (*change.Change, error)) (changes []change.Change, _ error) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	results, errs := make([]*change.Change, len(names)), make([]error, len(names))
	for i, name := range names {
		group.Go(func() error {
			results[i], errs[i] = rewrite(name)
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, cmp.Or(errs...) // the same one in every run
	}
	for _, c := range results {
		if c != nil {
			changes = append(changes, *c)
		}
	}
	return changes, nil
}

// uniqueByPath sorts changes, and drops the repeats that come of one file being linked into several sites.
func uniqueByPath(changes []change.Change) []change.Change {
	slices.SortStableFunc(changes, func(a, b change.Change) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(changes, func(a, b change.Change) bool { return a.Path == b.Path })
}

// A changeSet finds changes by any spelling of their paths.
type changeSet struct {
	survey    *Survey
	byPath    map[string]change.Change
	bases     map[string]bool
	lastBytes [256]bool                  // of the bases
	dirs      sync.Map                   // a directory → its path without links
	added     map[string][]change.Change // by metadata directory
}

func (c *changeSet) add(changes ...change.Change) {
	for _, one := range changes {
		c.byPath[one.Path] = one
		c.bases[path.Base(one.Path)], c.lastBytes[one.Path[len(one.Path)-1]] = true, true
	}
}

// hasBase is a quick test of whether a name could be that of a changed file.
func (c *changeSet) hasBase(name []byte) bool {
	return len(name) > 0 && c.lastBytes[name[len(name)-1]] && c.bases[string(name[bytes.LastIndexByte(name, '/')+1:])]
}

// resolveDir returns the path without links of a directory, or "" if it has none.
func (c *changeSet) resolveDir(dir string) string {
	if known, ok := c.dirs.Load(dir); ok {
		return known.(string)
	}
	resolved, _ := c.survey.FS.Resolve(dir)
	c.dirs.Store(dir, resolved)
	return resolved
}

// find returns the change to a file that a record or link in dir names.
func (c *changeSet) find(dir, name string) (change.Change, bool) {
	if !c.bases[path.Base(name)] {
		return change.Change{}, false
	}
	if path.IsAbs(name) {
		dir = "."
	}
	found, ok := c.byPath[path.Join(c.resolveDir(dir+"/"+path.Dir(name)), path.Base(name))]
	return found, ok
}

// addLinks adds the symbolic links that lead to a changed source: they show
// the new content too, but have their own bytecode and records.
func (c *changeSet) addLinks() error {
	targets := map[string]string{}
	for _, link := range c.survey.sourceLinks {
		if _, changed := c.byPath[link]; changed {
			continue
		}
		target, err := c.survey.FS.ReadLink(link)
		if err != nil {
			return err
		}
		targets[link] = target
	}
	for grown := true; grown; {
		grown = false
		for link, target := range targets {
			if found, ok := c.find(path.Dir(link), target); ok {
				found.Path, grown = link, true
				c.add(found)
				delete(targets, link)
			}
		}
	}
	return nil
}

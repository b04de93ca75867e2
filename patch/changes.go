package patch

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// changes compares the draft with the subject, adds what follows from the
// difference, and lists it all in the report.
//
// Sources come last. If a directory is patched and the machine stops half way,
// the next run then still finds work to do, and finishes it.
func (pl *planner) changes(report *ImageReport, withDiffs bool) ([]change.Change, error) {
	var sources []change.Change
	var followed []python.Change
	for _, name := range pl.draft.editedNames() {
		before, after, shown, err := pl.versions(name, withDiffs)
		if err != nil {
			return nil, err
		}
		if sameFile(before, after) {
			continue // one rule has undone another
		}
		c, entry := python.Change{Path: name, Delete: after == nil}, Change{Path: absolute(name), Kind: "source", Action: "delete"}
		var mode fs.FileMode
		if after != nil {
			c.Content, mode, entry.Action = after.Content, after.Mode, "modify"
		}
		var owner *python.Installation
		if before == nil {
			entry.Action = "add"
			if owner, err = pl.owner(name); err != nil {
				return nil, err
			}
		}
		if shown {
			fromTop, _ := rootpath.Below(pl.top, name)
			entry.Diff = rewrite.FormatDiff(fromTop, before, after)
		}
		sources = append(sources, changeOf(c, mode))
		followed = append(followed, python.Change{Path: name, Content: c.Content, Delete: c.Delete, AddedTo: owner})
		report.Changes = append(report.Changes, entry)
	}

	bytecode, records, err := pl.survey.Follow(followed)
	if err != nil {
		return nil, err
	}
	var changes []change.Change
	for _, c := range slices.Concat(bytecode, records) {
		entry := Change{Path: absolute(c.Path), Kind: "record", Action: "modify"}
		if c.Delete {
			entry.Kind, entry.Action = "bytecode", "delete"
		}
		changes = append(changes, changeOf(c, 0))
		report.Changes = append(report.Changes, entry)
	}
	return pl.dropEmptied(append(changes, sources...)), nil
}

// dropEmptied deletes, as git and patch do, a directory that a diff has deleted
// every file of. Left there, it would still import, as a namespace package.
func (pl *planner) dropEmptied(changes []change.Change) []change.Change {
	deleted := map[string]bool{}
	for _, c := range changes {
		deleted[c.Path] = c.Kind == change.Removal
	}
	var isEmptied func(dir string) bool
	isEmptied = func(dir string) bool {
		entries, err := pl.draft.ReadDir(dir)
		return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			name := path.Join(dir, e.Name())
			return !deleted[name] && (!e.IsDir() || !isEmptied(name))
		})
	}
	for _, name := range pl.draft.editedNames() {
		from := pl.origins[name]
		if !deleted[name] || !from.isDiff || from.in == nil {
			continue
		}
		for dir := path.Dir(name); !deleted[dir] && strings.HasPrefix(dir, from.in.Root()+"/") && isEmptied(dir); dir = path.Dir(dir) {
			changes = slices.DeleteFunc(changes, func(c change.Change) bool { return strings.HasPrefix(c.Path, dir+"/") })
			changes, deleted[dir] = append(changes, change.Remove(dir)), true
		}
	}
	return changes
}

// versions returns a file before and after the draft, and whether a diff is to show
// them. A deleted file, which may be a huge library, is read only to be shown.
func (pl *planner) versions(name string, withDiffs bool) (before, after *rewrite.File, shown bool, err error) {
	if after, err = readFile(pl.draft, name); err != nil {
		return nil, nil, false, err
	}
	if info, err := fs.Stat(pl.fsys, name); after == nil && err == nil && (!withDiffs || info.Size() > rewrite.MaxFileSize) {
		return &rewrite.File{}, nil, false, nil
	}
	before, err = readFile(pl.fsys, name)
	return before, after, withDiffs, err
}

func sameFile(a, b *rewrite.File) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Mode == b.Mode && bytes.Equal(a.Content, b.Content)
}

// owner returns the installation whose records a new file belongs in, or nil.
func (pl *planner) owner(name string) (*python.Installation, error) {
	if in := pl.origins[name].in; in != nil {
		return in, nil
	}
	all, err := pl.survey.All()
	for _, in := range all {
		if inSite, ok := rootpath.Below(in.Site, name); ok && in.Holds(inSite) {
			return in, nil
		}
	}
	return nil, err
}

func changeOf(c python.Change, mode fs.FileMode) change.Change {
	if c.Delete {
		return change.Remove(c.Path)
	}
	return change.Change{Path: c.Path, Content: change.Bytes(c.Content), Mode: mode}
}

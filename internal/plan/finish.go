package plan

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// A File is one changed file, as a report lists it.
type File struct {
	Path   string
	Action string // "add", "modify" or "delete"
	Kind   string // "source", "bytecode" or "record"
	Diff   string
}

// finish adds what follows from the rules' edits, and lists all changes.
func (pl *planner) finish(ctx context.Context) error {
	if len(pl.edited) == 0 {
		return nil
	}
	survey, err := pl.survey(ctx)
	if err != nil {
		return err
	}
	var files []change.Change
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(pl.edited)) {
		c, ok := pl.files.Changed(name)
		if !ok {
			if _, err := pl.files.Lstat(name); err == nil {
				continue // a directory that came with a file in it
			}
			c = change.Remove(name) // it went with its directory
		}
		files = append(files, c)
		listed, err := pl.list(c, "source")
		if err == nil && listed == "add" {
			owners[name], err = pl.ownerOf(name, survey)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(pl.unlisted, pl.Prelude.Unlisted) {
		if _, err := pl.files.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			files = append(files, change.Remove(name))
		}
	}
	bytecode, records, err := survey.Follow(files, owners)
	if err != nil {
		return err
	}
	for i, c := range slices.Concat(bytecode, records) {
		kind := "record"
		if i < len(bytecode) {
			kind = "bytecode"
		}
		if !pl.isEdited(c.Path) {
			if _, err := pl.list(c, kind); err != nil {
				return err
			}
		}
		if _, err := pl.files.Apply(c); err != nil {
			return err
		}
	}
	pl.plan.Changes = pl.files.Changes()
	return nil
}

// ownerOf returns the metadata directory whose records are to list a new file, or "".
func (pl *planner) ownerOf(name string, survey *python.Survey) (string, error) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if path.Ext(dir) == ".dist-info" {
			return dir, nil
		}
	}
	if about := pl.edited[name]; about.owner != "" || path.Base(path.Dir(name)) == python.NoteDir {
		return about.owner, nil
	}
	in, err := survey.Owner(name)
	if in == nil || in.Editable {
		return "", err
	}
	return in.Metadata, nil
}

// list adds a change to the plan's files and returns its action. Of a removed tree only the files are listed.
func (pl *planner) list(c change.Change, kind string) (string, error) {
	old, err := pl.FS.Lstat(c.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	file := File{Path: c.Path, Action: "modify", Kind: kind}
	switch {
	case old == nil && c.Kind == change.Removal, old != nil && old.IsDir() && c.Kind != change.File && c.Kind != change.Link:
		return "", nil
	case old == nil:
		file.Action = "add"
	case c.Kind == change.Removal:
		file.Action = "delete"
	}
	if path.Base(path.Dir(c.Path)) == python.NoteDir {
		file.Kind = "record"
	}
	if about := pl.edited[c.Path]; pl.Diffs && file.Kind == "source" && !about.prebuilt {
		if file.Diff, err = pl.diff(c.Path, about.read); err != nil {
			return "", err
		}
	}
	pl.plan.Files = append(pl.plan.Files, file)
	return file.Action, nil
}

// diff shows a file's change. It shows none for a link, a directory, a huge file,
// or a binary one that it would have to fetch from its layer only for this.
func (pl *planner) diff(name string, read bool) (string, error) {
	var sides [2]*action.File
	for i, fsys := range []fs.FS{pl.FS, pl.files} {
		info, err := fs.Stat(fsys, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || !info.Mode().IsRegular() || info.Size() > action.MaxFileSize || i == 0 && !read && !startsAsText(fsys, name) {
			return "", nil //nolint:nilerr // a link in a loop has no content to show
		}
		if sides[i], err = action.ReadFile(fsys, name); err != nil {
			return "", err
		}
	}
	fromTop, _ := rootpath.Below(pl.Top, name)
	return unidiff.Format(fromTop, sides[0], sides[1]), nil
}

func startsAsText(fsys fs.FS, name string) bool {
	file, err := fsys.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var head [16]byte
	n, _ := io.ReadFull(file, head[:])
	return !slices.Contains(head[:n], 0)
}

package patch

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A draft is a file system with the edits so far on top, as the next rule must see it.
//
// Edits are kept by name, not by file: as in the result, a link to an edited
// file still has to be patched under its own name, and then ceases to be a link.
type draft struct {
	base    rootpath.FS
	written fstest.MapFS // a file system in a map, which supplies the directories
	deleted map[string]bool
}

func newDraft(base rootpath.FS) *draft {
	return &draft{base: base, written: fstest.MapFS{}, deleted: map[string]bool{}}
}

// edit records an edit to the file at name, whose directory has no links.
func (d *draft) edit(name string, edit rewrite.Edit) {
	if edit.Kind == change.Removal {
		delete(d.written, name)
		d.deleted[name] = true
		return
	}
	mode := edit.Mode.Perm()
	if mode == 0 {
		mode = 0o644
		if old, err := d.Stat(name); err == nil {
			mode = old.Mode().Perm()
		}
	}
	delete(d.deleted, name)
	content, _ := edit.Content.ReadAll()
	d.written[name] = &fstest.MapFile{Data: content, Mode: mode}
}

func (d *draft) edited(name string) bool { return d.deleted[name] || d.written[name] != nil }

func (d *draft) editedNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(d.written)), maps.Keys(d.deleted))
	slices.Sort(names)
	return names
}

// ask puts a question about a path to the file system that knows the answer.
func ask[T any](d *draft, name string, op func(fs.FS, string) (T, error)) (result T, err error) {
	if len(d.written)+len(d.deleted) == 0 {
		return op(d.base, name)
	}
	name, err = rootpath.ResolveDir(d.base, name)
	switch {
	case err != nil:
		return result, err
	case d.edited(name):
		return op(d.written, name)
	}
	if result, err = op(d.base, name); errors.Is(err, fs.ErrNotExist) {
		return op(d.written, name) // it may be a new directory
	}
	return result, err
}

func (d *draft) Open(name string) (fs.File, error)     { return ask(d, name, fs.FS.Open) }
func (d *draft) Stat(name string) (fs.FileInfo, error) { return ask(d, name, fs.Stat) }
func (d *draft) ReadFile(name string) ([]byte, error)  { return ask(d, name, fs.ReadFile) }

func (d *draft) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := ask(d, name, fs.ReadDir)
	if err != nil || len(d.written)+len(d.deleted) == 0 {
		return entries, err
	}
	dir, err := d.base.Resolve(name)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return d.edited(path.Join(dir, e.Name())) })
	written, _ := d.written.ReadDir(dir) // most directories have nothing written
	for _, e := range written {
		if i, found := slices.BinarySearchFunc(entries, e.Name(), func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) }); !found {
			entries = slices.Insert(entries, i, e)
		}
	}
	return entries, nil
}

// readFile returns a regular file, or nil if there is none.
func readFile(fsys fs.FS, name string) (*rewrite.File, error) {
	info, err := fs.Stat(fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	content, err := fs.ReadFile(fsys, name)
	return &rewrite.File{Content: content, Mode: info.Mode().Perm()}, err
}

// A tree is a draft as a rule sees it: from an installation's site, with the
// modules of an editable one in the places that they would have had there.
type tree struct {
	draft *draft
	in    *python.Installation // nil for the root directory
}

func (t tree) locate(name string) string {
	if t.in == nil {
		return name
	}
	return t.in.Locate(name)
}

func (d *draft) Lstat(name string) (fs.FileInfo, error) { return ask(d, name, fs.Lstat) }
func (d *draft) ReadLink(name string) (string, error)   { return ask(d, name, fs.ReadLink) }
func (d *draft) Resolve(name string) (string, error)    { return d.base.Resolve(name) }

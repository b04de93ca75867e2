package rewrite

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// Apply finds the diff wholly out, and applies it; or wholly in; or else in
// conflict. A series is judged as a whole: it is in if its patches can be taken
// back out, last first.
func (d *Diff) Apply(ctx context.Context, target Target) (Result, error) {
	if len(d.changes) == 0 {
		return unchanged(NotAffected, "every file of the diff is left out")
	}
	original := &workspace{tree: target.Tree, stored: map[string]*File{}, changed: map[string]*File{}}
	if err := d.verify(ctx, original); err == nil {
		return unchanged(Already, "the diff is already in")
	} else if !isConflict(err) {
		return Result{}, err
	}
	patched := original.clone()
	if err := d.advance(ctx, patched); err != nil {
		return failed(err)
	}
	// This check is what guarantees that a second run never changes a file again.
	if err := d.verify(ctx, patched); isConflict(err) {
		return failed(conflictf("the diff applies, but could not be recognised afterwards; make it with more context, or from this version: %v", err))
	} else if err != nil {
		return Result{}, err
	}
	edits := patched.edits()
	if len(edits) == 0 {
		return unchanged(Already, "the diff leaves every file as it is")
	}
	return applied(edits...)
}

// series returns the changes in the order that leads away from a side.
func (d *Diff) series(from side) []change {
	changes := slices.Clone(d.changes)
	if from == newSide {
		slices.Reverse(changes)
	}
	return changes
}

// verify returns nil if the diff is wholly in.
func (d *Diff) verify(ctx context.Context, w *workspace) error {
	w = w.clone()
	for _, c := range d.series(d.from.other()) {
		if err := ctx.Err(); err != nil {
			return err
		}
		writes, err := c.undo(w, d.from, d.fuzz)
		if err != nil {
			return err
		}
		maps.Copy(w.changed, writes)
	}
	return nil
}

// advance applies the diff. It goes on past changes that are already in, since
// a change that fits neither way tells the user more.
func (d *Diff) advance(ctx context.Context, w *workspace) error {
	var in, out []string
	for _, c := range d.series(d.from) {
		if err := ctx.Err(); err != nil {
			return err
		}
		writes, err := c.step(w, d.from, d.fuzz)
		if err == nil {
			maps.Copy(w.changed, writes)
			out = append(out, c.path())
			continue
		}
		if _, undoErr := c.undo(w, d.from, d.fuzz); undoErr != nil {
			return err
		}
		in = append(in, c.path())
	}
	switch {
	case len(in) == 0:
		return nil
	case len(out) == 0:
		return conflictf("the series is half in: %s has its patches in part, or in another order", in[0])
	}
	return conflictf("the diff is half in: the change to %s is there, but not the change to %s", some(in), some(out))
}

func some(names []string) string {
	const most = 3
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}

// A workspace is a tree with changes on top. A nil file is an absent one.
type workspace struct {
	tree    fs.FS
	stored  map[string]*File // what was read from tree, shared by clones
	changed map[string]*File
}

func (w *workspace) clone() *workspace {
	return &workspace{w.tree, w.stored, maps.Clone(w.changed)}
}

func (w *workspace) read(name string) (*File, error) {
	if file, ok := w.changed[name]; ok {
		return file, nil
	}
	if file, ok := w.stored[name]; ok {
		return file, nil
	}
	file, err := readFile(w.tree, name)
	if err == nil {
		w.stored[name] = file
	}
	return file, err
}

// edits relies on every changed file having been read first.
func (w *workspace) edits() []Edit {
	var edits []Edit
	for _, name := range slices.Sorted(maps.Keys(w.changed)) {
		switch before, after := w.stored[name], w.changed[name]; {
		case before == nil && after == nil:
		case after == nil:
			edits = append(edits, Edit{Path: name, Delete: true})
		case before == nil || before.Mode != after.Mode:
			edits = append(edits, Edit{Path: name, Content: after.Content, Mode: after.Mode})
		case !bytes.Equal(before.Content, after.Content):
			edits = append(edits, Edit{Path: name, Content: after.Content})
		}
	}
	return edits
}

package unidiff

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
)

// Apply finds the diff wholly out, and applies it; or wholly in; or else in
// conflict. A series is judged as a whole: it is in if its patches can be taken
// back out, last first.
func (d *Diff) Apply(ctx context.Context, target action.Target) (action.Result, error) {
	if len(d.changes) == 0 {
		return action.Unchanged(action.NotAffected, "every file of the diff is left out")
	}
	original := &workspace{tree: target.Tree, stored: map[string]*action.File{}, changed: map[string]*action.File{}}
	if err := d.verify(ctx, original); err == nil {
		return action.Found(slices.Sorted(maps.Keys(original.stored)), "the diff is already in")
	} else if !action.IsConflict(err) {
		return action.Result{}, err
	}
	patched := original.clone()
	if err := d.advance(ctx, patched); err != nil {
		return action.Failed(err)
	}
	// This check is what guarantees that a second run never changes a file again.
	if err := d.verify(ctx, patched); action.IsConflict(err) {
		return action.Failed(action.Conflictf("the diff applies, but could not be recognised afterwards; make it with more context, or from this version: %v", err))
	} else if err != nil {
		return action.Result{}, err
	}
	edits := patched.edits()
	if len(edits) == 0 {
		return action.Unchanged(action.Already, "the diff leaves every file as it is")
	}
	return action.Changed(edits...)
}

// series returns the changes in the order that leads away from a side.
func (d *Diff) series(from side) []fileDiff {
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
		return action.Conflictf("the series is half in: %s has its patches in part, or in another order", in[0])
	}
	return action.Conflictf("the diff is half in: the change to %s is there, but not the change to %s", some(in), some(out))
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
	stored  map[string]*action.File // what was read from tree, shared by clones
	changed map[string]*action.File
}

func (w *workspace) clone() *workspace {
	return &workspace{w.tree, w.stored, maps.Clone(w.changed)}
}

func (w *workspace) read(name string) (*action.File, error) {
	if file, ok := w.changed[name]; ok {
		return file, nil
	}
	if file, ok := w.stored[name]; ok {
		return file, nil
	}
	file, err := action.ReadFile(w.tree, name)
	if err == nil {
		w.stored[name] = file
	}
	return file, err
}

// edits relies on every changed file having been read first.
func (w *workspace) edits() []change.Change {
	var edits []change.Change
	for _, name := range slices.Sorted(maps.Keys(w.changed)) {
		switch before, after := w.stored[name], w.changed[name]; {
		case before == nil && after == nil:
		case after == nil:
			edits = append(edits, change.Remove(name))
		case before == nil || before.Mode != after.Mode:
			edits = append(edits, change.Change{Path: name, Content: change.Bytes(after.Content), Mode: after.Mode})
		case !bytes.Equal(before.Content, after.Content):
			edits = append(edits, change.Change{Path: name, Content: change.Bytes(after.Content)})
		}
	}
	return edits
}

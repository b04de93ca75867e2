package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// addDir copies the entries of a directory into another. What else that one has stays.
type addDir struct {
	entries   []Edit
	overwrite bool
}

// readDir returns the edits that put the entries of the directory from into to. Without a mode for
// all files, one that is executable gets 0755. Bytecode and git's own files are left out.
func readDir(from, to string, mode fs.FileMode) (edits []Edit, err error) {
	err = fs.WalkDir(os.DirFS(from), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		edit, onDisk := Edit{Path: path.Join(to, name)}, filepath.Join(from, name)
		switch {
		case e.Name() == ".git" && !e.IsDir():
			return nil
		case name != "." && (e.Name() == ".git" || e.Name() == "__pycache__"):
			return fs.SkipDir
		case e.IsDir():
			edit.Kind = change.Directory
		case e.Type() == fs.ModeSymlink:
			edit.Kind = change.Link
			if edit.Target, err = os.Readlink(onDisk); err == nil && (path.IsAbs(edit.Target) || !filepath.IsLocal(path.Join(path.Dir(name), edit.Target))) {
				return fmt.Errorf("the link %s leads out of the directory to add", onDisk)
			}
		case e.Type().IsRegular():
			if info, err := e.Info(); err == nil && info.Mode()&0o100 != 0 {
				edit.Mode = 0o755
			}
			edit.Mode = cmp.Or(mode, edit.Mode)
			edit.Content, err = change.Measure(func() (io.ReadCloser, error) { return os.OpenInRoot(from, name) })
		default:
			return fmt.Errorf("%s is neither a file, a link nor a directory", onDisk)
		}
		edits = append(edits, edit)
		return err
	})
	if err == nil && len(edits) == 1 {
		err = fmt.Errorf("%s has nothing to add", from)
	}
	return edits, err
}

func (a addDir) Fingerprint() string {
	parts := []any{"add directory", a.overwrite}
	for _, e := range a.entries {
		parts = append(parts, e.Path, e.Kind, uint32(e.Mode), e.Target, e.Content.SHA256)
	}
	return action.Fingerprint(parts...)
}

func (a addDir) Apply(ctx context.Context, target Target) (Result, error) {
	if err := a.prefetch(target); err != nil {
		return Result{}, err
	}
	result := Result{Outcome: Already, Detail: a.entries[0].Path + " has these files"}
	for _, edit := range a.entries {
		if ctx.Err() != nil {
			return Result{}, context.Cause(ctx)
		}
		switch needed, err := a.isNeeded(target.Tree, edit); {
		case err != nil:
			return action.Failed(err)
		case needed:
			result.Outcome, result.Detail, result.Edits = Applied, "", append(result.Edits, edit)
		case edit.Kind == change.File:
			result.Files = append(result.Files, edit.Path)
		}
	}
	return result, nil
}

// prefetch has the files to compare read in one pass over each layer. One of another size is not read.
func (a addDir) prefetch(target Target) error {
	if target.Survey == nil {
		return nil
	}
	var names []string
	for _, edit := range a.entries {
		if old, err := fs.Stat(target.Tree, edit.Path); err == nil && edit.Kind == change.File && old.Size() == edit.Content.Size {
			if target.In != nil {
				edit.Path = target.In.Locate(edit.Path)
			}
			names = append(names, edit.Path)
		}
	}
	return rootpath.Prefetch(target.Survey.FS, names...)
}

// isNeeded reports whether the tree lacks an entry. It is a conflict if the tree has something else there.
func (a addDir) isNeeded(tree fs.FS, edit Edit) (bool, error) {
	if _, err := fs.Lstat(tree, edit.Path); errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if link, err := fs.ReadLink(tree, edit.Path); err == nil && link == edit.Target {
		return false, nil
	}
	switch old, err := fs.Stat(tree, edit.Path); {
	case errors.Is(err, fs.ErrNotExist) && edit.Kind != change.Directory: // a link to nothing
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, err
	case err != nil || old.IsDir() != (edit.Kind == change.Directory):
		return false, action.Conflictf("%s is a directory on one side only; delete it by an earlier rule", edit.Path)
	case old.IsDir():
		return false, nil
	case edit.Kind == change.File && old.Mode().IsRegular() && old.Size() == edit.Content.Size:
		content, err := change.Measure(func() (io.ReadCloser, error) { return tree.Open(edit.Path) })
		if err != nil || content.SHA256 == edit.Content.SHA256 {
			return edit.Mode != 0 && edit.Mode != old.Mode().Perm(), err
		}
	}
	if !a.overwrite {
		return false, action.Conflictf(`%s exists with other content; to replace it, set "overwrite: true"`, edit.Path)
	}
	return true, nil
}

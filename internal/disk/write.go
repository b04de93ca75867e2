package disk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// Write makes the changes in order, or none of them. Each file is replaced by
// a rename, so a running program never sees half of one, and whatever shares
// the old file by a hard or symbolic link keeps it.
func (d *Dir) Write(ctx context.Context, changes []change.Change) (err error) {
	root, err := os.OpenRoot(d.host(d.Top))
	if err != nil {
		return err
	}
	defer root.Close()
	tx := transaction{dir: d, root: root}
	defer func() { err = errors.Join(err, tx.end(err == nil)) }()

	swaps := make([]swap, len(changes))
	for i, c := range changes {
		if swaps[i], err = tx.stage(c); err != nil {
			return fmt.Errorf("write %s: %w", d.host(c.Path), err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	for i, s := range swaps {
		if err := tx.swap(s); err != nil {
			return fmt.Errorf("write %s: %w", d.host(changes[i].Path), err)
		}
	}
	return nil
}

// A transaction's names are relative to its root, the Dir's Top.
type transaction struct {
	dir     *Dir
	root    *os.Root
	undo    []func() error
	backups []string
}

// A swap puts a staged file in place, or with none deletes what is there.
type swap struct{ name, staged string }

func (tx *transaction) stage(c change.Change) (swap, error) {
	resolved, err := rootpath.ResolveDir(tx.dir, c.Path)
	if err != nil {
		return swap{}, err
	}
	name, inside := rootpath.Below(tx.dir.Top, resolved)
	if !inside {
		return swap{}, fmt.Errorf("it is outside %s: name a directory that holds both", tx.root.Name())
	}
	if c.Kind == change.Removal {
		return swap{name: name}, nil
	}
	if err := tx.mkdirAll(path.Dir(name)); err != nil {
		return swap{}, err
	}
	s := swap{name: name, staged: sibling(name)}
	file, err := tx.root.OpenFile(s.staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return swap{}, err
	}
	defer file.Close()
	tx.undo = append(tx.undo, func() error { return tx.root.RemoveAll(s.staged) })
	if _, err := c.Content.WriteTo(file); err != nil {
		return swap{}, err
	}
	if err := tx.copyAttributes(file, resolved, c.Mode); err != nil {
		return swap{}, err
	}
	return s, file.Sync()
}

func sibling(name string) string { return path.Join(path.Dir(name), ".layerpatch-"+rand.Text()) }

// copyAttributes gives file the owner, mode and extended attributes of the file that it replaces.
func (tx *transaction) copyAttributes(file *os.File, name string, mode fs.FileMode) error {
	old, err := tx.dir.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return tx.inherit(file, path.Dir(name), cmp.Or(mode, 0o644))
	}
	if err != nil {
		return err
	}
	if !old.Mode().IsRegular() {
		return errNotRegular
	}
	// In this order: a new owner clears setuid and capabilities, and
	// attributes cannot be set on a file that is not writable.
	if err := copyOwner(file, old); err != nil {
		return fmt.Errorf("keep its owner: %w", err)
	}
	if _, err := call(tx.dir, name, true, func(host string) (any, error) { return nil, copyXattrs(file, host) }); err != nil {
		return fmt.Errorf("keep its extended attributes: %w", err)
	}
	return file.Chmod(old.Mode()&^fs.ModePerm | cmp.Or(mode, old.Mode()).Perm())
}

// inherit gives a new file the owner of its directory, if this user may give files away.
func (tx *transaction) inherit(file *os.File, dir string, mode fs.FileMode) error {
	parent, err := tx.dir.Stat(dir)
	if err != nil {
		return err
	}
	if err := copyOwner(file, parent); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return file.Chmod(mode)
}

func (tx *transaction) mkdirAll(name string) error {
	if _, err := tx.root.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := tx.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := tx.root.Mkdir(name, 0o755); err != nil {
		return err
	}
	tx.undo = append(tx.undo, func() error { return tx.root.Remove(name) })
	dir, err := tx.root.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return tx.inherit(dir, path.Join(tx.dir.Top, path.Dir(name)), 0o755)
}

// swap keeps the old file under a second name until the transaction ends.
func (tx *transaction) swap(s swap) error {
	undo := func() error { return tx.root.RemoveAll(s.name) }
	if _, err := tx.root.Lstat(s.name); !errors.Is(err, fs.ErrNotExist) {
		backup := sibling(s.name)
		// Where no hard link can be made, the name is empty for an instant.
		if s.staged == "" || tx.root.Link(s.name, backup) != nil {
			if err := tx.root.Rename(s.name, backup); err != nil {
				return err
			}
		}
		tx.backups = append(tx.backups, backup)
		undo = func() error {
			if err := tx.root.Rename(backup, s.name); err != nil {
				return err
			}
			return tx.root.RemoveAll(backup) // a rename between two names of one file leaves both
		}
	}
	tx.undo = append(tx.undo, undo)
	if s.staged == "" {
		return nil
	}
	return tx.root.Rename(s.staged, s.name)
}

func (tx *transaction) end(commit bool) error {
	var errs []error
	if commit {
		for _, backup := range tx.backups {
			errs = append(errs, tx.root.RemoveAll(backup))
		}
	} else {
		for _, undo := range slices.Backward(tx.undo) {
			errs = append(errs, undo())
		}
	}
	return errors.Join(errs...)
}

package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// Write makes the changes in order, or none of them. All new content is first
// staged beside its place, and then swapped in by renames. A running program thus
// never sees half a file, and whatever shares the old file by a link keeps it.
func (l *Locked) Write(ctx context.Context, changes []change.Change) (err error) {
	if len(changes) == 0 {
		return nil
	}
	j, err := createJournal(l.tree.Name())
	if err != nil {
		return err
	}
	defer l.links.Clear()
	defer func() { err = errors.Join(err, j.end(l.tree)) }()

	tx := transaction{Locked: l, journal: j, byName: map[string]*swap{}, newModes: map[string]fs.FileMode{}}
	tx.syncs.SetLimit(syncsAtOnce)
	defer tx.syncs.Wait() //nolint:errcheck // commit has the error, if it gets that far
	for _, c := range changes {
		if err := tx.stage(c); err != nil {
			return fmt.Errorf("write %s: %w", l.host(c.Path), err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return tx.commit()
}

// A transaction is one Write. Its names are relative to Top. A swap stands for the
// whole tree at its name, so later changes there go straight into what it has staged.
type transaction struct {
	*Locked
	*journal
	byName   map[string]*swap
	newModes map[string]fs.FileMode // of directories, which must stay writable until the end
	syncs    errgroup.Group
}

// syncsAtOnce lets the file system serve many files with one flush of the disk.
const syncsAtOnce = 64

// where returns the name that holds, for now, what name is going to be, and whether that is staged.
func (tx *transaction) where(name string) (string, bool) {
	for end := range len(name) + 1 {
		if end == len(name) || name[end] == '/' {
			if s := tx.byName[name[:end]]; s != nil {
				return s.staged() + name[end:], true
			}
		}
	}
	return name, false
}

func (tx *transaction) lstat(name string) (fs.FileInfo, error) {
	name, _ = tx.where(name)
	return tx.tree.Lstat(name)
}

// follow resolves a path of the whole file system as the changes so far have left it.
// It also returns the host's name for what is there.
func (tx *transaction) follow(name string) (resolved, host string, err error) {
	resolved, _, err = rootpath.Walk(".", name, func(dir, elem string) (string, string, error) {
		child := path.Join(dir, elem)
		if at, staged := tx.whereInRoot(child); staged {
			target, _ := os.Readlink(tx.host(at)) // most paths are no link
			return child, filepath.ToSlash(target), nil
		}
		_, target, err := tx.step(tx.host(dir), elem)
		return child, target, err
	})
	at, _ := tx.whereInRoot(resolved)
	return resolved, tx.host(at), err
}

func (tx *transaction) whereInRoot(name string) (string, bool) {
	if fromTop, inside := rootpath.Below(tx.Top, name); inside {
		at, staged := tx.where(fromTop)
		return path.Join(tx.Top, at), staged
	}
	return name, false
}

func (tx *transaction) stage(c change.Change) error {
	c.Path = rootpath.Clean(c.Path)
	dir, _, err := tx.follow(path.Dir(c.Path))
	if err != nil {
		return err
	}
	name, inside := rootpath.Below(tx.Top, path.Join(dir, path.Base(c.Path)))
	if !inside || name == "." {
		return fmt.Errorf("it is not inside %s: name a directory that holds both", tx.tree.Name())
	}
	old, err := tx.lstat(name)
	if err != nil && !isAbsent(err) {
		return err
	}
	wasDir := old != nil && old.IsDir()
	switch {
	case c.Kind == change.Removal:
		if old == nil {
			return nil
		}
		if wasDir {
			maps.DeleteFunc(tx.newModes, func(dir string, _ fs.FileMode) bool { return strings.HasPrefix(dir+"/", name+"/") })
		}
		_, err = tx.clear(name)
		return err
	case wasDir && c.Kind != change.Directory:
		return rootpath.ErrIsDir
	}
	if err := tx.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	switch c.Kind {
	case change.Directory:
		if _, again := tx.newModes[name]; c.Mode != 0 && (again || !wasDir || old.Mode().Perm() != c.Mode.Perm()) {
			tx.newModes[name] = c.Mode
		}
		if wasDir {
			return nil
		}
		return tx.create(name, tx.mkdir)
	case change.Link:
		return tx.create(name, func(at string) error { return tx.tree.Symlink(filepath.FromSlash(c.Target), at) })
	default:
		return tx.stageFile(name, c)
	}
}

// clear empties the staged place of a name, and returns that place.
func (tx *transaction) clear(name string) (string, error) {
	if at, staged := tx.where(name); staged {
		return at, discard(tx.tree, at)
	}
	if err := tx.log("stage", name, int64(len(tx.swaps))); err != nil {
		return "", err
	}
	s := tx.swaps[len(tx.swaps)-1]
	tx.byName[name] = s
	// An image may have been built from a directory with a killed run's litter.
	return s.staged(), errors.Join(discard(tx.tree, s.staged()), discard(tx.tree, s.backup()))
}

// create stages something new. It gets the owner of its directory, if this user may give files away.
func (tx *transaction) create(name string, build func(at string) error) error {
	at, err := tx.clear(name)
	if err != nil {
		return err
	}
	if err := build(at); err != nil {
		return err
	}
	parent, err := tx.tree.Lstat(path.Dir(at))
	if err != nil {
		return err
	}
	if uid, gid, ok := ownerOf(parent); ok {
		if err := tx.tree.Lchown(at, uid, gid); !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (tx *transaction) mkdir(at string) error {
	if err := tx.tree.Mkdir(at, 0o755); err != nil {
		return err
	}
	return tx.tree.Chmod(at, 0o755) // whatever the umask is
}

func (tx *transaction) mkdirAll(name string) error {
	info, err := tx.lstat(name)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s: %w", path.Base(name), rootpath.ErrNotDir)
	case !isAbsent(err) || name == ".":
		return err
	}
	if err := tx.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	return tx.create(name, tx.mkdir)
}

// stageFile gives the new file the attributes of the one that a program finds at its path now, through a link too.
func (tx *transaction) stageFile(name string, c change.Change) error {
	var old attributes
	_, host, err := tx.follow(c.Path)
	if err == nil {
		old, err = readAttributes(host)
	}
	switch {
	case isAbsent(err) || errors.Is(err, rootpath.ErrLoop) || err == nil && !old.info.Mode().IsRegular():
		return tx.create(name, func(at string) error {
			file, err := tx.fill(at, c.Content)
			if err != nil {
				return err
			}
			return cmp.Or(file.Chmod(cmp.Or(c.Mode.Perm(), 0o644)), file.Close())
		})
	case err != nil:
		return err
	}
	at, err := tx.clear(name)
	if err != nil {
		return err
	}
	file, err := tx.fill(at, c.Content)
	if err != nil {
		return err
	}
	err = old.giveTo(file, c.Mode)
	// Without the sync, a power cut could leave an empty file in the old one's place.
	tx.syncs.Go(func() error { return cmp.Or(file.Sync(), file.Close()) })
	return err
}

// fill makes a file with this content, and leaves it open.
func (tx *transaction) fill(at string, content change.Content) (*os.File, error) {
	file, err := tx.tree.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil || content.Open == nil {
		return file, err
	}
	if _, err := content.WriteTo(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (tx *transaction) commit() error {
	if err := tx.syncs.Wait(); err != nil {
		return err
	}
	for _, s := range tx.swaps {
		if at, _ := tx.where(s.name); at != s.staged() {
			continue // a later change has replaced a directory above it
		}
		if err := tx.swap(s); err != nil {
			return fmt.Errorf("write %s: %w", tx.host(path.Join(tx.Top, s.name)), err)
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(tx.newModes))) {
		if err := tx.chmod(name, tx.newModes[name]); err != nil {
			return err
		}
	}
	return tx.log("done", "", 0)
}

func (tx *transaction) chmod(dir string, mode fs.FileMode) error {
	old, err := tx.tree.Lstat(dir)
	if err != nil {
		return err
	}
	if _, isNew := tx.where(dir); !isNew {
		if err := tx.log("chmod", dir, int64(old.Mode())); err != nil {
			return err
		}
	}
	return tx.tree.Chmod(dir, withPermissions(old.Mode(), mode))
}

// swap keeps what was at the name as the backup, until the transaction ends.
func (tx *transaction) swap(s *swap) error {
	if err := tx.log("swap", "", int64(s.number)); err != nil {
		return err
	}
	staged, err := tx.tree.Lstat(s.staged())
	if errors.Is(err, fs.ErrNotExist) {
		return move(tx.tree, s.name, s.backup())
	}
	if err != nil {
		return err
	}
	if err := tx.log("stamp", "", staged.ModTime().UnixNano()); err != nil {
		return err
	}
	// With a hard link as the backup, the name is never empty. Directories cannot have one.
	if staged.IsDir() || tx.tree.Link(s.name, s.backup()) != nil {
		if err := move(tx.tree, s.name, s.backup()); err != nil {
			return err
		}
	}
	return tx.tree.Rename(s.staged(), s.name)
}

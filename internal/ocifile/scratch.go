package ocifile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/interruptible"

	"github.com/gofrs/flock"
)

const (
	// scratchPrefix starts the name of every temporary file and directory.
	scratchPrefix = ".layerpatch-"
	stagePrefix   = scratchPrefix + "stage-"
	stageLockFile = "lock"
)

// A scratchDir is a temporary directory. It is locked while in use, so that a
// later run can tell and remove what a killed one left behind.
type scratchDir struct {
	path string
	lock *flock.Flock
}

func newScratchDir(parent string) (*scratchDir, error) {
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, stagePrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", parent, errors.Unwrap(err))
	}
	dir := &scratchDir{path, flock.New(filepath.Join(path, stageLockFile))}
	if err := dir.lock.Lock(); err != nil {
		_ = dir.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return dir, nil
}

func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagePrefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		dir := scratchDir{path, flock.New(filepath.Join(path, stageLockFile), flock.SetFlag(os.O_RDWR))}
		// A directory with nothing but the lock file may be new, and not locked yet.
		if files, _ := os.ReadDir(path); len(files) > 1 {
			if free, _ := dir.lock.TryLock(); free {
				_ = dir.Close()
			}
		}
	}
}

// create makes a file with the usual mode, which os.CreateTemp would not, as it may be published.
func (d *scratchDir) create() (*os.File, error) {
	return os.OpenFile(filepath.Join(d.path, rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

// Close removes the directory.
func (d *scratchDir) Close() error {
	return errors.Join(d.lock.Close(), os.RemoveAll(d.path))
}

// lockFile takes a lock between processes, in a file that is gone once unlocked.
func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	for {
		lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
		if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		// The last holder may have removed the file after we opened it.
		held, err := lock.Stat()
		if now, _ := os.Stat(path); err == nil && os.SameFile(held, now) {
			return func() {
				stillOpen := os.Remove(path) != nil
				_ = lock.Close()
				if stillOpen { // Windows removes a file only once nobody has it open
					_ = os.Remove(path)
				}
			}, nil
		}
		if err := errors.Join(err, lock.Close()); err != nil {
			return nil, err
		}
	}
}

// flushFile makes a staged file's bytes durable, and gives it the mode of the file that it will replace.
func flushFile(ctx context.Context, staged, target string) error {
	f, err := os.OpenFile(staged, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if old, err := os.Stat(target); err == nil {
		_ = f.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	return interruptible.Run(ctx, f.Sync)
}

// flushDir makes the renames in a directory durable, on the systems that can.
func flushDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// replaceFile puts a staged file in the place of target, whole or not at all.
func replaceFile(ctx context.Context, staged, target string) error {
	if err := flushFile(ctx, staged, target); err != nil {
		return err
	}
	if err := os.Rename(staged, target); err != nil {
		return err
	}
	flushDir(filepath.Dir(target))
	return nil
}

// nearestDir returns path if it exists, or else the nearest directory above it that does.
func nearestDir(path string) string {
	for {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// inDirectory makes a directory for a job, and removes what it made if the job fails.
func inDirectory(dir string, job func() error) error {
	dir = filepath.Clean(dir)
	existing := nearestDir(dir)
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		err = job()
	}
	for ; err != nil && dir != existing; dir = filepath.Dir(dir) {
		_ = os.Remove(dir) // only if empty: another writer may be using it
	}
	return err
}

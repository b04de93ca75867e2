package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
)

// A Locked is a directory that no other run of layerpatch changes until it is closed.
type Locked struct {
	*Dir
	tree tree
	held []io.Closer
}

// errBusy means that another process holds the lock.
var errBusy = errors.New("locked")

// Lock opens a directory for patching. It waits for any other run on the same
// directory, and takes back what a killed run has left half done.
func Lock(ctx context.Context, dir string) (*Locked, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	l := &Locked{tree: root, held: []io.Closer{root}}
	if err := l.wait(ctx, dir); err != nil {
		l.Close()
		return nil, err
	}
	if err := recoverFrom(ctx, root); err != nil {
		l.Close()
		return nil, fmt.Errorf("take back the killed run in %s: %w", dir, err)
	}
	l.Dir = newDir(dir)
	return l, nil
}

// wait polls, since a blocked system call could not obey ctx.
func (l *Locked) wait(ctx context.Context, dir string) error {
	const pause, quietTries = 20 * time.Millisecond, 50
	for try := 0; ; try++ {
		held, err := tryLock(dir)
		if err == nil {
			l.held = append(l.held, held...)
			return nil
		}
		closeAll(held)
		if !errors.Is(err, errBusy) {
			return fmt.Errorf("lock %s: %w", dir, err)
		}
		if try == quietTries {
			zerolog.Ctx(ctx).Warn().Str("directory", dir).Msg("waiting for another process to unlock the directory")
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// Close lets the next run in.
func (l *Locked) Close() error {
	closeAll(l.held)
	return nil
}

func closeAll(held []io.Closer) {
	for _, c := range held {
		c.Close()
	}
}

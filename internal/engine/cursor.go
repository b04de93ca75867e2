package engine

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// A cursor reads files from an archive that can only be streamed from its start. To go
// back costs another "docker save" of the whole image, so readers that wait are served
// in the order of the archive, as a lift serves floors.
type cursor struct {
	save func() (io.ReadCloser, error)

	mu      sync.Mutex
	busy    bool
	waiting []*waiter

	// These belong to whoever has the turn.
	archive io.ReadCloser
	tar     *tar.Reader
	file    ocifile.OutlineFile // that tar is in; zero before the first
	read    int64               // of that file
}

type waiter struct {
	offset int64
	turn   chan struct{}
}

// open waits for its turn, which the reader gives up at its end or when it is closed.
func (c *cursor) open(ctx context.Context, file ocifile.OutlineFile, offset int64) (io.ReadCloser, error) {
	if err := c.await(ctx, file.Offset, false); err != nil {
		return nil, err
	}
	started, err := c.startIfPast(file, offset)
	if started && err == nil {
		// An engine takes seconds to start an archive. Readers of earlier files have come meanwhile, and go first.
		if err := c.await(ctx, file.Offset, true); err != nil {
			return nil, err
		}
		_, err = c.startIfPast(file, offset)
	}
	if err == nil {
		err = c.seek(file, offset)
	}
	if err != nil {
		c.rewind()
		c.release()
		return nil, fmt.Errorf("read %s from the engine's archive: %w", file.Name, err)
	}
	return &layerReader{cursor: c}, nil
}

// await queues for the turn. With yield, the caller has the turn now and gives it up first.
func (c *cursor) await(ctx context.Context, offset int64, yield bool) error {
	w := &waiter{offset, make(chan struct{})}
	c.mu.Lock()
	if c.busy {
		c.waiting = append(c.waiting, w)
	} else {
		c.busy = true
		close(w.turn)
	}
	c.mu.Unlock()
	if yield {
		c.release()
	}
	select {
	case <-w.turn:
		return nil
	case <-ctx.Done():
	}
	c.mu.Lock()
	i := slices.Index(c.waiting, w)
	if i >= 0 {
		c.waiting = slices.Delete(c.waiting, i, i+1)
	}
	c.mu.Unlock()
	if i < 0 { // the turn came at the same moment
		c.release()
	}
	return context.Cause(ctx)
}

// release gives the turn to the nearest waiter ahead, or else to the first in the archive.
func (c *cursor) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy = len(c.waiting) > 0; !c.busy {
		return
	}
	slices.SortFunc(c.waiting, func(a, b *waiter) int { return cmp.Compare(a.offset, b.offset) })
	i := max(slices.IndexFunc(c.waiting, func(w *waiter) bool { return w.offset > c.file.Offset }), 0)
	close(c.waiting[i].turn)
	c.waiting = slices.Delete(c.waiting, i, i+1)
}

// startIfPast starts an archive, unless the present one has yet to come to that offset of the file.
func (c *cursor) startIfPast(file ocifile.OutlineFile, offset int64) (started bool, err error) {
	if c.archive != nil && (file.Offset > c.file.Offset || file.Offset == c.file.Offset && offset >= c.read) {
		return false, nil
	}
	c.rewind()
	if c.archive, err = c.save(); err != nil {
		return false, err
	}
	buffered := bufio.NewReader(c.archive)
	c.tar = tar.NewReader(buffered)
	_, err = buffered.Peek(1) // the engine may send its header long before the archive
	return true, err
}

// seek finds the file by its name, since two archives of one image need not be the same to the byte.
func (c *cursor) seek(file ocifile.OutlineFile, offset int64) (err error) {
	for c.file.Name != file.Name {
		header, err := c.tar.Next()
		if err != nil {
			return err
		}
		if path.Clean("/"+header.Name) == file.Name {
			c.file, c.read = file, 0
		}
	}
	_, err = io.CopyN(io.Discard, c.tar, offset-c.read)
	c.read = offset
	return err
}

func (c *cursor) rewind() {
	if c.archive != nil {
		_ = c.archive.Close() // it was only read
	}
	c.archive, c.file, c.read = nil, ocifile.OutlineFile{}, 0
}

// A layerReader has the cursor's turn until err is set.
type layerReader struct {
	cursor *cursor
	mu     sync.Mutex // Close may be called during a Read
	err    error
}

func (r *layerReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return 0, r.err
	}
	c := r.cursor
	n, err := c.tar.Read(p)
	if c.read += int64(n); err != nil {
		if c.read < c.file.Size {
			c.rewind()
		}
		r.err = err
		c.release()
	}
	return n, err
}

func (r *layerReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = fs.ErrClosed
		r.cursor.release()
	}
	return nil
}

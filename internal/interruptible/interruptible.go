// Package interruptible makes a context end the calls that take none.
package interruptible

import (
	"context"
	"io"
	"time"
)

// Call runs a job that can block where nothing interrupts it, such as in a read
// of a pipe or in fsync. If ctx ends first, Call returns at once and the job is
// left running, so the job must write to nothing that its caller still reads.
func Call[T any](ctx context.Context, job func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	if ctx.Err() == nil {
		go func() {
			value, err := job()
			done <- result{value, err}
		}()
	}
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

// Run is Call for a job that returns no value.
func Run(ctx context.Context, job func() error) error {
	_, err := Call(ctx, func() (struct{}, error) { return struct{}{}, job() })
	return err
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Reader returns a reader of r whose next Read fails once ctx has ended.
func Reader(ctx context.Context, r io.Reader) io.Reader { return reader{ctx, r} }

type reader struct {
	ctx context.Context
	r   io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.r.Read(p)
}

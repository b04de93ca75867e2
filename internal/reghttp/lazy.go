package reghttp

import (
	"context"
	"sync"
	"time"
)

// A lazy value is fetched by one caller while the others wait. If that fails, the
// waiting callers get the same error, and later callers try again.
type lazy[T any] struct {
	init   sync.Once
	lock   chan struct{} // a mutex that a cancelled caller can stop waiting for
	value  *T
	err    error
	failed time.Time
}

// get returns the value, and fetches it first if there is none or if stale,
// which may be nil, rejects it.
func (l *lazy[T]) get(ctx context.Context, stale func(*T) bool, fetch func() (*T, error)) (*T, error) {
	l.init.Do(func() { l.lock = make(chan struct{}, 1) })
	asked := time.Now()
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l.value != nil && (stale == nil || !stale(l.value)) {
		return l.value, nil
	}
	if l.failed.After(asked) {
		return nil, l.err
	}
	value, err := fetch()
	if err == nil {
		l.value = value
	} else if ctx.Err() == nil {
		l.err, l.failed = err, time.Now()
	}
	return value, err
}

package reghttp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/interruptible"
)

// How many times in a row an operation is tried, by the kind of its failure.
const (
	triesThrottled   = 30 // the server has said when to come back
	triesFlaky       = 10
	triesExpired     = 5 // a new signature helps at once or never
	triesRaced       = 5 // another client is writing the same blob
	triesUnreachable = 3 // a host that never answered is most likely a typing error
	triesCorrupt     = 2

	patience = 30 // a failure costs patience/tries of this, so failures of different kinds add up
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 10 * time.Second
)

// A transientError is a failure that another try may not meet.
type transientError struct {
	error
	tries int
}

func (e *transientError) Unwrap() error { return e.error }

func transient(err error, tries int) error { return &transientError{err, tries} }

func isTransient(err error) bool {
	_, ok := errors.AsType[*transientError](err)
	return ok
}

// A backoff paces the tries of one operation.
type backoff struct {
	first    time.Duration
	failures int
	spent    int // of patience
}

func (c *Client) backoff() backoff {
	// A very short stall timeout shortens the pauses too.
	return backoff{first: min(firstPause, c.opts.StallTimeout/20)}
}

// progressed resets the count of failures: a transfer that advances is never given up.
func (b *backoff) progressed() { b.failures, b.spent = 0, 0 }

// pause waits before another try, or returns the error to give up with. That
// error is not transient, so that the tries of nested operations do not multiply.
func (b *backoff) pause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure, ok := errors.AsType[*transientError](err)
	if !ok {
		return err
	}
	b.failures++
	if b.spent += patience / failure.tries; b.spent >= patience {
		return fmt.Errorf("%w (tried %d times)", failure.error, b.failures)
	}
	zerolog.Ctx(ctx).Debug().Err(err).Int("failures", b.failures).Msg("trying again")
	if b.failures == 1 && failure.tries != triesUnreachable && !errors.As(err, new(*statusError)) {
		return nil // one broken connection is no sign of overload
	}
	limit := min(b.first<<(b.failures-1), maxPause)
	return interruptible.Sleep(ctx, limit/2+rand.N(limit/2+1))
}

// retry calls try until it succeeds or is not worth another call.
func (b *backoff) retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if err := b.pause(ctx, err); err != nil {
			return err
		}
	}
}

// Package throttle keeps the requests to one host within its rate limit. It
// decides when a request may be sent, and knows nothing of trying one again.
package throttle

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/interruptible"
)

const (
	// maxRetryAfter is the longest that a server can make us wait.
	maxRetryAfter = 10 * time.Minute
	// silentWait is the longest wait that the user is not told of.
	silentWait = 3 * time.Second
	// The gap between two requests is zero or within these bounds.
	minGap, maxGap = 5 * time.Millisecond, 10 * time.Second
	// maxRefusals is how many ever slower requests in a row a host may refuse. That takes about a minute.
	maxRefusals = 15
)

// A Throttle holds back all requests to one host, since a rate limit is on the
// client and not on one request. A 429 with Retry-After stops them for that long.
// A 429 without it, as ECR Public sends, widens the gap between two requests, and
// each other answer narrows the gap again, so the pace settles near the host's limit.
type Throttle struct {
	host string
	turn chan struct{} // held by the request that is next

	mu         sync.Mutex
	quietUntil time.Time
	announced  time.Time // the end of the last wait that the user was told of
	gap        time.Duration
	lastSent   time.Time
	widened    time.Time
	// One of these is zero: they count the latest answers of one kind in a row.
	refusals, successes int
	warned              bool
}

// New returns a Throttle that holds nothing back yet. Host is for messages.
func New(host string) *Throttle { return &Throttle{host: host, turn: make(chan struct{}, 1)} }

// Await returns when a request may be sent, and the time of that.
func (t *Throttle) Await(ctx context.Context) (time.Time, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return time.Time{}, context.Cause(ctx)
	}
	for { // an answer that arrives meanwhile may make the wait longer
		now := time.Now()
		wait, err := t.reserve(ctx, now)
		if err == nil {
			err = interruptible.Sleep(ctx, wait)
		}
		if err != nil || wait <= 0 {
			return now, err
		}
	}
}

// reserve returns how long a request has to wait. If that is not at all, the request counts as sent.
func (t *Throttle) reserve(ctx context.Context, now time.Time) (time.Duration, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	quiet, spacing := t.quietUntil.Sub(now), t.lastSent.Add(t.gap).Sub(now)
	switch {
	case quiet > maxRetryAfter:
		return 0, fmt.Errorf("%s limits requests and asks us to wait %s, more than the limit of %s", t.host, quiet.Round(time.Second), maxRetryAfter)
	case spacing > 0 && t.refusals >= maxRefusals:
		return 0, fmt.Errorf("%s answers 429 Too Many Requests even to one request in %s; run again later", t.host, t.gap)
	case quiet > silentWait && t.quietUntil.Sub(t.announced) > silentWait:
		t.announced = t.quietUntil
		zerolog.Ctx(ctx).Warn().Str("host", t.host).Stringer("wait", quiet.Round(time.Second)).Msg("the server limits requests; waiting as it asks")
	case quiet <= 0 && spacing <= 0:
		t.lastSent = now
	}
	return max(quiet, spacing), nil
}

// Observe takes in the answer to a request that Await let go at the time sent.
func (t *Throttle) Observe(ctx context.Context, sent time.Time, resp *http.Response) {
	t.mu.Lock()
	defer t.mu.Unlock()
	limited := resp.StatusCode == http.StatusTooManyRequests
	wait, told := RetryAfter(resp.Header)
	switch {
	case told && (limited || resp.StatusCode == http.StatusServiceUnavailable):
		if until := time.Now().Add(wait); until.After(t.quietUntil) {
			t.quietUntil = until
		}
	case sent.Before(t.widened): // it says nothing about the present gap
	case !limited:
		t.narrow()
	case SpentQuota(resp.Header) == 0: // no pace helps against a quota for hours
		t.widen()
		if t.gap >= time.Second/2 && !t.warned {
			t.warned = true
			zerolog.Ctx(ctx).Warn().Str("host", t.host).Msg("the server limits requests; slowing down")
		}
	}
}

func (t *Throttle) widen() {
	if t.refusals == 0 {
		t.gap += t.gap / 4 // the last gap worked, so the limit is near
	} else {
		t.gap *= 2
	}
	t.gap, t.widened = min(max(t.gap, minGap), maxGap), time.Now()
	t.refusals, t.successes = t.refusals+1, 0
}

// narrow takes 1% off the gap, then 2%, and so on: slowly near the limit, and quickly once that is gone.
func (t *Throttle) narrow() {
	t.refusals, t.successes = 0, min(t.successes+1, 50)
	if t.gap -= t.gap * time.Duration(t.successes) / 100; t.gap < minGap {
		t.gap = 0
	}
}

// RetryAfter reads Retry-After, which is in seconds or a date (RFC 9110, section 10.2.3).
func RetryAfter(header http.Header) (wait time.Duration, ok bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date), true
	}
	return 0, false
}

// SpentQuota returns the window of a quota that is used up and too long to wait for, or zero.
// Docker Hub says "RateLimit-Remaining: 0;w=21600" when the pulls for six hours are gone.
func SpentQuota(header http.Header) time.Duration {
	var seconds uint32
	_, _ = fmt.Sscanf(header.Get("RateLimit-Remaining"), "0;w=%d", &seconds)
	if window := time.Duration(seconds) * time.Second; window > maxRetryAfter {
		return window
	}
	return 0
}

package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A watchdog cancels a request that the network keeps waiting. It does not
// count the time in which we are the slow side: while an upload waits for its
// source, or a download for its reader.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	timer   *time.Timer
	allowed atomic.Int64 // the time.Duration that the timer was last set to

	mu        sync.Mutex
	responded bool // from then on, reads of the request's body leave the timer alone
}

// watch returns a copy of req that is under a running watchdog.
// The server has extra time to answer once it has the whole request.
func watch(req *http.Request, timeout, extra time.Duration) (*http.Request, *watchdog) {
	ctx, cancel := context.WithCancelCause(req.Context())
	dog := &watchdog{ctx: ctx, cancel: cancel, timeout: timeout}
	req = req.Clone(ctx)
	wait := timeout + extra
	if req.Body != nil {
		req.Body, wait = &watchedUpload{req.Body, dog, req.ContentLength, extra}, timeout
	}
	dog.allowed.Store(int64(wait))
	dog.timer = time.AfterFunc(wait, dog.bark)
	return req, dog
}

func (d *watchdog) allow(wait time.Duration) {
	d.allowed.Store(int64(wait))
	d.timer.Reset(wait)
}

func (d *watchdog) bark() {
	waited := time.Duration(d.allowed.Load()).Round(time.Millisecond)
	d.cancel(fmt.Errorf("stalled for %s; if it is only slow, raise --stall-timeout", waited))
}

// answered takes the outcome of the round trip, and goes on to watch the response's body.
func (d *watchdog) answered(resp *http.Response, err error) (*http.Response, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.responded = true
	d.timer.Stop()
	if err != nil {
		d.cancel(err)
		return nil, context.Cause(d.ctx)
	}
	resp.Body = &watchedDownload{resp.Body, d, resp.Request.URL.Host}
	return resp, nil
}

func (d *watchdog) whileSending(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.responded {
		f()
	}
}

type watchedUpload struct {
	io.ReadCloser
	dog   *watchdog
	left  int64
	extra time.Duration
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.dog.whileSending(func() { u.dog.timer.Stop() })
	n, err := u.ReadCloser.Read(p)
	// Twice the time, because megabytes that have left us may still be in the socket's buffer.
	wait := 2 * u.dog.timeout
	if u.left -= int64(n); u.left <= 0 {
		wait += u.extra
	}
	u.dog.whileSending(func() { u.dog.allow(wait) })
	return n, err
}

type watchedDownload struct {
	body io.ReadCloser
	dog  *watchdog
	host string
}

func (d *watchedDownload) Read(p []byte) (int, error) {
	d.dog.allow(d.dog.timeout)
	n, err := d.body.Read(p)
	d.dog.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		d.dog.cancel(err)
		err = networkError(d.host, context.Cause(d.dog.ctx), true)
	}
	return n, err
}

func (d *watchedDownload) Close() error {
	defer d.dog.cancel(nil)
	return d.body.Close()
}

package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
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

	mu        sync.Mutex
	responded bool // from then on the request's body has no say
}

// watch returns a copy of req that is under a running watchdog.
func watch(req *http.Request, timeout, extra time.Duration) (*http.Request, *watchdog) {
	ctx, cancel := context.WithCancelCause(req.Context())
	dog := &watchdog{ctx: ctx, cancel: cancel, timeout: timeout}
	dog.timer = time.AfterFunc(timeout+extra, func() { cancel(fmt.Errorf("stalled for %s", timeout)) })
	req = req.Clone(ctx)
	if req.Body != nil {
		req.Body = &watchedUpload{req.Body, dog}
	}
	return req, dog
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
	dog *watchdog
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.dog.whileSending(func() { u.dog.timer.Stop() })
	// Twice the time, because megabytes that have left us may still be in the socket's buffer.
	defer u.dog.whileSending(func() { u.dog.timer.Reset(2 * u.dog.timeout) })
	return u.ReadCloser.Read(p)
}

type watchedDownload struct {
	body io.ReadCloser
	dog  *watchdog
	host string
}

func (d *watchedDownload) Read(p []byte) (int, error) {
	d.dog.timer.Reset(d.dog.timeout)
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

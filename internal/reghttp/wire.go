package reghttp

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxRetryAfter is the longest that a server can make us wait.
	maxRetryAfter = 10 * time.Minute
	// silentWait is the longest wait that the user is not told of.
	silentWait   = 3 * time.Second
	dialTimeout  = 10 * time.Second
	maxIdleConns = 256 // per host
)

// A wire carries single requests to any host.
type wire struct {
	opts  Options
	dial  func(ctx context.Context, network, address string) (net.Conn, error)
	peers table[string, func() (*peer, error)]
}

// A peer is a registry, a token server or a CDN.
type peer struct {
	transport  *http.Transport
	reached    atomic.Bool
	quietUntil atomic.Pointer[time.Time]
	announced  atomic.Pointer[time.Time] // the end of the last wait that the user was told of
}

func newWire(opts Options) *wire {
	return &wire{opts: opts, dial: (&net.Dialer{Timeout: dialTimeout}).DialContext}
}

func (w *wire) peer(host string) (*peer, error) {
	return w.peers.get(host, func() func() (*peer, error) {
		return sync.OnceValues(func() (*peer, error) { return w.newPeer(host) })
	})()
}

func (w *wire) newPeer(host string) (*peer, error) {
	config, err := w.opts.TLS(host)
	if err != nil {
		return nil, err
	}
	// HTTP/2 would put parallel ranges on one connection, and limits are per connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &peer{transport: &http.Transport{
		Protocols:              &protocols,
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: proxyRefusal,
		DialContext:            w.dial,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    max(w.opts.StallTimeout, dialTimeout),
		DisableCompression:     true, // digests and ranges are of the bytes as stored
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        time.Minute,
		ExpectContinueTimeout:  min(time.Second, w.opts.StallTimeout/2),
		MaxResponseHeaderBytes: 256 << 10,
	}}, nil
}

// proxyRefusal makes a proxy's refusal to connect the same kind of error as our own failure to.
func proxyRefusal(_ context.Context, proxy *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: fmt.Errorf("%s answered %d", proxy.Host, resp.StatusCode)}
}

// roundTrip sends one request, and gives the server extra time to answer it.
func (w *wire) roundTrip(req *http.Request, extra time.Duration) (*http.Response, error) {
	host := req.URL.Host
	p, err := w.peer(host)
	if err != nil {
		return nil, err
	}
	if err := p.awaitTurn(req.Context(), host); err != nil {
		return nil, err
	}
	req, dog := watch(req, w.opts.StallTimeout, extra)
	req.Header.Set("User-Agent", w.opts.UserAgent)
	req.Header.Del("Referer") // it would tell one host the query string of another
	resp, err := dog.answered(p.transport.RoundTrip(req))
	if err != nil {
		return nil, networkError(host, err, p.reached.Load())
	}
	p.reached.Store(true)
	if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable {
		p.keepQuiet(time.Now().Add(retryAfter(resp.Header)))
	}
	return resp, nil
}

// keepQuiet holds back all requests, since a rate limit is on the client and not on one request.
func (p *peer) keepQuiet(until time.Time) {
	for {
		old := p.quietUntil.Load()
		if old != nil && old.After(until) || p.quietUntil.CompareAndSwap(old, &until) {
			return
		}
	}
}

func (p *peer) awaitTurn(ctx context.Context, host string) error {
	until := p.quietUntil.Load()
	if until == nil {
		return nil
	}
	wait := time.Until(*until)
	if wait > maxRetryAfter {
		return fmt.Errorf("%s limits requests and asks us to wait %s, more than the limit of %s", host, wait.Round(time.Second), maxRetryAfter)
	}
	if wait > silentWait && p.isNews(until) {
		zerolog.Ctx(ctx).Warn().Str("host", host).Stringer("wait", wait.Round(time.Second)).Msg("the server limits requests; waiting as it asks")
	}
	return sleep(ctx, wait)
}

// isNews is true for one of those who wait until about the same time.
func (p *peer) isNews(until *time.Time) bool {
	last := p.announced.Load()
	return (last == nil || until.Sub(*last) > silentWait) && p.announced.CompareAndSwap(last, until)
}

// retryAfter reads Retry-After, which is in seconds or a date (RFC 9110, section 10.2.3).
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

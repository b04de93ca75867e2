package reghttp

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/layerpatch/layerpatch/internal/throttle"
)

const (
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
	transport *http.Transport
	reached   atomic.Bool
	throttle  *throttle.Throttle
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
	config, err := w.opts.Access.TLS(host)
	if err != nil {
		return nil, err
	}
	// HTTP/2 would put parallel ranges on one connection, and limits are per connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &peer{throttle: throttle.New(host), transport: &http.Transport{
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
	sent, err := p.throttle.Await(req.Context())
	if err != nil {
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
	p.throttle.Observe(req.Context(), sent, resp)
	return resp, nil
}

// Package faultproxy stands before a registry on loopback, and makes it as
// hard to use as a real one: TLS, tokens, a CDN, limits and faults.
// It is for tests and benchmarks.
package faultproxy

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Options say what kind of registry a proxy looks like.
type Options struct {
	// Upstream is the registry's 127.0.0.1:PORT. It must speak plain HTTP.
	Upstream string
	// Seed picks the faults. The nth try of a request meets the same one in
	// every run, in whatever order requests arrive.
	Seed uint64
	// TLS serves HTTPS, with a certificate that [Proxy.CA] vouches for.
	TLS bool
	// Auth, if set, asks for credentials.
	Auth *Auth
	// Redirect sends blob downloads to signed addresses on a second listener, the CDN.
	Redirect bool
	// RedirectUploads puts the Location of uploads there too.
	RedirectUploads bool
	// AddressLife is how long a signed address works. Zero means an hour.
	AddressLife time.Duration
	// Quirks are those of the hosted registry that the proxy plays.
	Quirks Quirks
	// Faults are in force from the start.
	Faults Faults
}

// A Proxy is running until it is closed.
type Proxy struct {
	// Host is the registry's address for clients, 127.0.0.1:PORT.
	Host string

	opts       Options
	front, cdn *httptest.Server
	upstream   *http.Transport
	stop       context.CancelFunc
	signer     *signer
	requests   *rate.Limiter
	forecast   atomic.Pointer[weather]

	mu    sync.Mutex
	stats Stats
}

// Start runs a proxy on free loopback ports.
func Start(opts Options) (*Proxy, error) {
	if addr, err := netip.ParseAddrPort(opts.Upstream); err != nil || !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("upstream %q is not a loopback IP:PORT", opts.Upstream)
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{
		opts: opts, stop: stop, signer: newSigner(), requests: opts.Quirks.limiter(),
		upstream: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
	}
	p.SetFaults(opts.Seed, opts.Faults)
	p.ResetStats()
	p.cdn = p.listen(ctx, p.serveCDN, true)
	p.front = p.listen(ctx, p.serveRegistry, false)
	p.Host = p.front.Listener.Addr().String()
	return p, nil
}

func (p *Proxy) listen(ctx context.Context, serve func(*exchange), isCDN bool) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if leaked := r.Header.Get("Authorization"); leaked != "" && isCDN {
			p.count(func(s *Stats) { s.Leaks = append(s.Leaks, leaked) })
		}
		if x := p.newExchange(w, r); x.admit() && (isCDN || x.withinRate()) {
			serve(x)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		p.count(func(s *Stats) { s.Connections++ })
		return context.WithValue(ctx, connKey{}, new(conn))
	}
	if p.opts.TLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	return server
}

// CA returns the certificate to trust, as PEM, or nil without TLS.
func (p *Proxy) CA() []byte {
	if !p.opts.TLS {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.front.Certificate().Raw})
}

// Close ends all connections and waits for their handlers.
func (p *Proxy) Close() {
	p.stop()
	for _, server := range []*httptest.Server{p.front, p.cdn} {
		server.CloseClientConnections()
		server.Close()
	}
	p.upstream.CloseIdleConnections()
}

// An exchange is one request and its response.
type exchange struct {
	*Proxy
	w     http.ResponseWriter
	r     *http.Request
	route route
	*weather
	fate fate
}

// A route is what a request's path means.
type route struct {
	repository string
	kind       string // "manifests", "blobs", "uploads", "tags", "referrers", "token" or "ping"
	id         string // a tag, a digest or an upload
}

var routePattern = regexp.MustCompile(`^/v2/(.+?)/(?:blobs/)?(manifests|blobs|uploads|tags|referrers)/([^/]*)$`)

func routeOf(path string) route {
	if m := routePattern.FindStringSubmatch(path); m != nil {
		return route{m[1], m[2], m[3]}
	}
	if path == tokenPath {
		return route{kind: "token"}
	}
	return route{kind: "ping"}
}

func (p *Proxy) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{Proxy: p, w: w, r: r, route: routeOf(r.URL.Path), weather: p.forecast.Load()}
	x.fate = x.draw(r, x.route)
	p.count(func(s *Stats) {
		s.Requests++
		s.ByKind[r.Method+" "+x.route.kind]++
	})
	return x
}

func (x *exchange) isDownload() bool { return x.r.Method == http.MethodGet && x.route.kind == "blobs" }

func (p *Proxy) serveRegistry(x *exchange) {
	switch {
	case p.opts.Auth != nil && x.route.kind == "token":
		x.issueToken()
	case p.opts.Auth != nil && !x.authorized():
	case x.refusedByQuirk():
	case p.opts.Redirect && x.isDownload():
		http.Redirect(x.w, x.r, p.signedAddress(x.r.URL), http.StatusTemporaryRedirect)
	default:
		x.forward()
	}
}

// forward passes the request upstream, and the response back.
func (x *exchange) forward() {
	out := x.r.Clone(x.r.Context())
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", x.opts.Upstream
	out.Header.Del("Authorization")
	out.Header.Del("Expect")
	if x.IgnoreRanges {
		out.Header.Del("Range")
	}
	if out.ContentLength != 0 {
		out.Body = io.NopCloser(x.requestBody())
	}
	resp, err := x.upstream.RoundTrip(out)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	x.settleUpload(resp)
	x.distort(resp)
	maps.Copy(x.w.Header(), resp.Header)
	if location, err := resp.Location(); err == nil {
		x.w.Header().Set("Location", x.relocate(location))
	}
	x.respond(resp.StatusCode, resp.Body, resp.ContentLength)
}

func (x *exchange) relocate(location *url.URL) string {
	if x.opts.RedirectUploads && routeOf(location.Path).kind == "uploads" {
		return x.signedAddress(location)
	}
	return location.RequestURI()
}

// fail answers with an error in the format of the distribution specification.
func (x *exchange) fail(status int, code string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	fmt.Fprintf(x.w, `{"errors":[{"code":%q,"message":"refused by the fault proxy"}]}`, code)
}

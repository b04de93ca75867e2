package reghttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// A host is one registry.
type host struct {
	*Client
	name         string
	origin       lazy[url.URL]
	challenge    atomic.Pointer[transport.Challenge] // from its latest 401; nil if there was none
	noExpect     atomic.Bool                         // it has refused or ignored Expect: 100-continue
	repositories table[string, *Repository]          // by scope
	sessions     table[string, *session]             // by scopes
	logins       table[authn.AuthConfig, *login]
}

// connect finds out, once, which scheme the registry speaks and how to sign in.
func (h *host) connect(ctx context.Context) (*url.URL, error) {
	return h.origin.get(ctx, nil, func() (*url.URL, error) {
		origin, err := h.ping(ctx, "https")
		plain := &url.URL{Scheme: "http", Host: h.name}
		if err == nil || !h.allows(plain) || errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(*statusError)) {
			return origin, err
		}
		origin, plainErr := h.ping(ctx, "http")
		if plainErr == nil || isPlainHTTP(err) {
			return origin, plainErr
		}
		return nil, err
	})
}

func (h *host) ping(ctx context.Context, scheme string) (*url.URL, error) {
	origin := &url.URL{Scheme: scheme, Host: h.name, Path: "/"}
	resp, err := h.follow(ctx, origin, "", request{method: http.MethodGet, url: origin.JoinPath("v2/")})
	if err != nil {
		return nil, err
	}
	defer discard(resp)
	if scheme == "http" && resp.Request.URL.Scheme == "https" && strings.EqualFold(resp.Request.URL.Hostname(), origin.Hostname()) {
		origin.Scheme, origin.Host = "https", resp.Request.URL.Host
	}
	if resp.StatusCode == http.StatusUnauthorized {
		if sameOrigin(resp.Request.URL, origin) { // a host that we were redirected to must not choose the token server
			h.challenge.Store(challengeOf(ctx, resp))
		}
		return origin, nil
	}
	err = check(resp, origin, http.StatusOK)
	if hasStatus(err, http.StatusNotFound) {
		return nil, fmt.Errorf("%s is not a registry: it has no /v2/", h.name)
	}
	return origin, err
}

// learn keeps the challenge of a 401 for later sign-ins, unless it answers an expired token:
// then nvcr.io names another token server, which gives anonymous clients nothing.
func (h *host) learn(challenge *transport.Challenge) {
	if challenge.Scheme != "" && (challenge.Parameters["error"] != "invalid_token" || h.challenge.Load() == nil) {
		h.challenge.Store(challenge)
	}
}

// challengeOf parses WWW-Authenticate. go-containerregistry exports its parser only
// through Ping, so Ping is given the response that we already have.
func challengeOf(ctx context.Context, resp *http.Response) *transport.Challenge {
	challenge, _ := transport.Ping(ctx, name.Registry{}, roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusUnauthorized, Header: resp.Header, Body: http.NoBody}, nil
	}))
	return challenge
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// roundTrip sends one request on the registry's behalf: to itself, or wherever it has pointed.
func (h *host) roundTrip(req *http.Request, extra time.Duration) (*http.Response, error) {
	if !h.allows(req.URL) {
		return nil, fmt.Errorf("%s points to %s://%s, and only HTTPS is allowed without --insecure", h.name, req.URL.Scheme, req.URL.Host)
	}
	return h.wire.roundTrip(req, extra)
}

// allows reports whether a request may go to u. Plain HTTP stays within this machine,
// and a remote registry cannot redirect to http://localhost, where services trust whoever can connect.
func (h *host) allows(u *url.URL) bool {
	return u.Scheme == "https" ||
		u.Scheme == "http" && (h.opts.Insecure || isLoopback(u) && isLoopback(&url.URL{Host: h.name}))
}

func isLoopback(u *url.URL) bool {
	host := strings.ToLower(u.Hostname())
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func sameOrigin(a, b *url.URL) bool {
	port := "443"
	if a.Scheme == "http" {
		port = "80"
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), port) == cmp.Or(b.Port(), port)
}

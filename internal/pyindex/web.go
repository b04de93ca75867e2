package pyindex

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

const (
	maxTries     = 6
	firstPause   = 250 * time.Millisecond
	maxPause     = time.Minute
	maxRedirects = 10
)

// A web makes requests: with each host's own login, over TLS, and again if they fail.
type web struct {
	opts               Options
	netrc              map[string]*url.Userinfo
	verified, trusting *http.Transport
}

func newWeb(opts Options) (*web, error) {
	opts, err := withPipSettings(opts)
	if err != nil {
		return nil, err
	}
	w := &web{opts: opts}
	if w.netrc, err = readNetrc(); err != nil {
		return nil, err
	}
	var roots *x509.CertPool
	if opts.CAFile != "" {
		pem, err := os.ReadFile(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("CA certificate: %w", err)
		}
		system, _ := x509.SystemCertPool() // a system may have none
		if roots = cmp.Or(system, x509.NewCertPool()); !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("CA certificate %s: no certificate in PEM form", opts.CAFile)
		}
	}
	transport := func(config *tls.Config) *http.Transport {
		return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	}
	w.verified, w.trusting = transport(&tls.Config{RootCAs: roots}), transport(&tls.Config{InsecureSkipVerify: true})
	return w, nil
}

// A finalError is a failure that another try would meet again.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// A statusError is an answer other than success.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.code, http.StatusText(e.code))
	if e.code == http.StatusUnauthorized || e.code == http.StatusForbidden {
		text += "; put a login in the index's URL or in ~/.netrc"
	}
	return text
}

func hasStatus(err error, codes ...int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && slices.Contains(codes, status.code)
}

// RoundTrip sends one request, which may be the step of a redirect.
func (w *web) RoundTrip(req *http.Request) (*http.Response, error) {
	u := req.URL
	trusted := slices.ContainsFunc(w.opts.TrustedHosts, func(host string) bool {
		return strings.EqualFold(host, u.Host) || strings.EqualFold(host, u.Hostname())
	})
	if u.Scheme != "https" && !trusted && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, finalError{fmt.Errorf("%s is not reached over HTTPS; to allow that, give --trusted-host %[1]s", u.Host)}
	}
	req = req.Clone(req.Context())
	req.Header.Del("Referer")
	if login := w.login(u); login != nil && req.Header.Get("Authorization") == "" {
		password, _ := login.Password()
		req.SetBasicAuth(login.Username(), password)
	}
	if trusted {
		return w.trusting.RoundTrip(req)
	}
	return w.verified.RoundTrip(req)
}

// login returns the credentials for a URL without any: those of a source on the same server, or netrc's.
func (w *web) login(u *url.URL) *url.Userinfo {
	for _, source := range slices.Concat([]string{w.opts.IndexURL}, w.opts.ExtraIndexURLs, w.opts.FindLinks) {
		if known, err := url.Parse(source); err == nil && known.User != nil && sameServer(known, u) {
			return known.User
		}
	}
	return w.netrc[strings.ToLower(u.Hostname())]
}

func sameServer(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// inherit gives a link or a redirect the login of the URL that led to it, if the server is the same.
func inherit(from, to *url.URL) {
	if to.User == nil && sameServer(from, to) {
		to.User = from.User
	}
}

func followRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return finalError{errors.New("too many redirects")}
	}
	inherit(via[0].URL, req.URL)
	return nil
}

// get requests u until read has taken a good answer. Each try sends header as it is then.
// A try that read marks with an advanceError does not count.
func (w *web) get(ctx context.Context, u *url.URL, header http.Header, read func(*http.Response) error) error {
	for failures := 0; ; {
		err := w.try(ctx, u, header, read)
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if failures++; errors.As(err, new(advanceError)) {
			failures = 0
		}
		if failures == maxTries || !isTransient(err) {
			return fmt.Errorf("%s: %w", u.Host, err)
		}
		zerolog.Ctx(ctx).Debug().Err(err).Str("host", u.Host).Msg("trying again")
		status, _ := errors.AsType[statusError](err)
		pause := max(min(firstPause, w.opts.StallTimeout/20)<<failures/2, status.retryAfter)
		select {
		case <-time.After(min(pause, maxPause)):
		case <-ctx.Done():
		}
	}
}

// An advanceError ended a download that had got further than any before it.
type advanceError struct{ error }

func (e advanceError) Unwrap() error { return e.error }

func isTransient(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return status.code >= 500 || status.code == http.StatusTooManyRequests || status.code == http.StatusRequestTimeout
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	return !errors.As(err, new(finalError)) && !errors.As(err, new(*tls.CertificateVerificationError)) && !errors.As(err, new(*os.PathError))
}

func (w *web) try(ctx context.Context, u *url.URL, header http.Header, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(w.opts.StallTimeout, func() {
		cancel(fmt.Errorf("stalled for %s; if it is only slow, raise --stall-timeout", w.opts.StallTimeout))
	})
	defer stall.Stop()

	req := (&http.Request{Method: http.MethodGet, URL: u, Header: header.Clone()}).WithContext(ctx)
	req.Header.Set("User-Agent", cmp.Or(w.opts.UserAgent, "layerpatch"))
	resp, err := (&http.Client{Transport: w, CheckRedirect: followRedirect}).Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // a date gets the usual pause
		return statusError{resp.StatusCode, time.Duration(seconds) * time.Second}
	}
	resp.Body = livelyBody{resp.Body, func() { stall.Reset(w.opts.StallTimeout) }}
	return read(resp)
}

type livelyBody struct {
	io.ReadCloser
	alive func()
}

func (b livelyBody) Read(p []byte) (int, error) {
	defer b.alive()
	return b.ReadCloser.Read(p)
}

// readAll reads an answer of at most limit bytes.
func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, finalError{fmt.Errorf("the answer is over the limit of %d MiB", limit>>20)}
	}
	return data, err
}

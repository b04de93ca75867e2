package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	maxRedirects = 10
	// maxRenewals is how many new tokens or passwords a request gets before a refusal is final.
	maxRenewals = 2
)

// A request can be sent any number of times.
type request struct {
	method string
	url    *url.URL // relative to the registry, or absolute
	header http.Header
	body   func() io.ReadCloser
	length int64
	want   []int         // the statuses that mean success
	scopes []string      // needed besides the repository's own
	extra  time.Duration // for an answer that takes the server work
}

func (r *Repository) url(path string, query url.Values) *url.URL {
	return &url.URL{Path: "/v2/" + r.name.RepositoryStr() + "/" + path, RawQuery: query.Encode()}
}

// do sends a request until it succeeds and read, which may be nil, accepts the response.
func (r *Repository) do(ctx context.Context, req request, read func(*http.Response) error) error {
	b := r.host.backoff()
	return b.retry(ctx, func() error {
		resp, err := r.send(ctx, req)
		if err != nil {
			return err
		}
		defer discard(resp)
		if read == nil {
			return nil
		}
		return read(resp)
	})
}

// send is one try at a request.
func (r *Repository) send(ctx context.Context, req request) (*http.Response, error) {
	resp, err := r.sendSignedIn(ctx, req)
	if e, ok := errors.AsType[*statusError](err); ok && e.refused() {
		return nil, fmt.Errorf("%w (%w); %s", ErrDenied, e, r.host.opts.Access.Advice(r.name))
	}
	return resp, err
}

func (r *Repository) sendSignedIn(ctx context.Context, req request) (*http.Response, error) {
	origin, err := r.host.connect(ctx)
	if err != nil {
		return nil, err
	}
	req.url = origin.ResolveReference(req.url)
	session := r.session(req.scopes...)
	var rejected rejection
	for renewals := 0; ; renewals++ {
		grant, err := session.authorize(ctx, origin, rejected)
		if err != nil {
			return nil, err
		}
		if rejected.grant != nil && grant.header == rejected.grant.header {
			return nil, rejected.err // to try a wrong password again may lock the account
		}
		resp, err := r.host.present(ctx, origin, grant, req)
		answer, ok := errors.AsType[*statusError](err)
		if !ok || !answer.refused() || renewals == maxRenewals || req.method == http.MethodDelete {
			return resp, err // a DELETE only tidies up, and is not worth a token of its own
		}
		rejected = rejection{grant: grant, err: err}
		switch {
		case answer.challenge != nil:
			r.host.learn(answer.challenge)
			rejected.scope = answer.challenge.Parameters["scope"]
		case grant.login == nil:
			return nil, err // a 403 is final for a token; for a password, ECR means that it has expired
		}
	}
}

// ask returns the response to a request if its status is wanted, and else the error that it stands for.
func (h *host) ask(ctx context.Context, origin *url.URL, authorization string, req request) (*http.Response, error) {
	resp, err := h.follow(ctx, origin, authorization, req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && !sameOrigin(resp.Request.URL, origin) {
		resp, err = h.askAnonymously(ctx, resp, req)
	}
	if err != nil {
		return nil, err
	}
	if err = check(resp, origin, req.want...); err == nil {
		return resp, nil
	}
	discard(resp)
	if answer, ok := errors.AsType[*statusError](err); ok && answer.status == http.StatusUnauthorized && !answer.foreign {
		answer.challenge = challengeOf(ctx, resp)
	}
	return nil, err
}

// follow sends a request through its redirects, with authorization to origin
// alone. http.Client would send that to subdomains and other ports too, turn a
// PUT into a GET, and quote signed addresses in its errors.
func (h *host) follow(ctx context.Context, origin *url.URL, authorization string, req request) (*http.Response, error) {
	var redirect *http.Response
	for range maxRedirects {
		hop := (&http.Request{
			Method: req.method, URL: req.url, Header: http.Header{}, Response: redirect,
			ProtoMajor: 1, ProtoMinor: 1, // or net/http sends a body without waiting, whatever Expect says
		}).WithContext(ctx)
		maps.Copy(hop.Header, req.header)
		if authorization != "" && sameOrigin(req.url, origin) {
			hop.Header.Set("Authorization", authorization)
		}
		if req.length > 0 {
			hop.Body, hop.ContentLength = req.body(), req.length
		}
		resp, err := h.roundTrip(hop, req.extra)
		if err != nil || !isRedirect(resp.StatusCode) {
			return resp, err
		}
		discard(resp)
		redirect = resp
		if req.url, err = location(resp); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s redirects more than %d times", h.name, maxRedirects)
}

func isRedirect(status int) bool {
	return slices.Contains([]int{
		http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
	}, status)
}

func location(resp *http.Response) (*url.URL, error) {
	u, err := resp.Location()
	if err != nil { // which would quote the address
		return nil, fmt.Errorf("%s answered %d without a valid Location", resp.Request.URL.Host, resp.StatusCode)
	}
	return u, nil
}

// check returns the error that a response stands for, unless its status is wanted.
func check(resp *http.Response, origin *url.URL, want ...int) error {
	err := transport.CheckError(resp, want...)
	if err == nil {
		return nil
	}
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok { // the body broke off or has no end; the status still counts
		answer = &transport.Error{StatusCode: resp.StatusCode, Request: resp.Request}
	}
	return newStatusError(answer, !sameOrigin(resp.Request.URL, origin)).classify(resp.Header)
}

// discard reads the rest of a short body, so that its connection can be used again.
func discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, 16<<10)
	resp.Body.Close()
}

// readAll reads a body of at most limit bytes.
func readAll(resp *http.Response, limit int64) ([]byte, error) {
	if resp.ContentLength <= limit {
		data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
		if err != nil || int64(len(data)) <= limit {
			return data, err
		}
	}
	return nil, fmt.Errorf("larger than the limit of %d MiB", limit>>20)
}

package reghttp

import (
	"context"
	"net/http"
	"net/url"
)

// A login is one set of credentials at one host. Many failed logins lock an account, so the
// first request with them is sent alone, and once they are refused they are not sent again.
type login struct{ verdict lazy[verdict] }

type verdict struct {
	reached bool
	refusal error
}

// try calls use, unless the credentials are known to be wrong. A refusal may be about
// one repository, so they count as wrong only if confirm, a request that names none, is refused too.
func (l *login) try(ctx context.Context, use, confirm func() error) error {
	var first bool
	var outcome error
	v, err := l.verdict.get(ctx, func(v *verdict) bool { return !v.reached }, func() (*verdict, error) {
		first, outcome = true, use()
		answer := outcome
		if isRefusal(answer) {
			answer = confirm()
		}
		if isRefusal(answer) {
			return &verdict{reached: true, refusal: outcome}, nil
		}
		return &verdict{reached: !isTransient(answer) && ctx.Err() == nil}, nil
	})
	switch {
	case first:
		return outcome
	case err != nil:
		return err
	case v.refusal != nil:
		return v.refusal
	}
	return use()
}

// present makes a request with a grant, through login.try if the grant is a password.
func (h *host) present(ctx context.Context, origin *url.URL, g *grant, req request) (resp *http.Response, err error) {
	// An upload must not hold up other requests: its body may come from one of them.
	if g.login == nil || req.length > 0 {
		return h.ask(ctx, origin, g.header, req)
	}
	err = g.login.try(ctx, func() (err error) {
		resp, err = h.ask(ctx, origin, g.header, req) //nolint:bodyclose // it is returned
		return err
	}, func() error {
		resp, err := h.ask(ctx, origin, g.header, request{method: http.MethodGet, url: origin.JoinPath("v2/"), want: []int{http.StatusOK, http.StatusForbidden}})
		if err == nil { // also after a 403, which says that the user is known
			discard(resp)
		}
		return err
	})
	return resp, err
}

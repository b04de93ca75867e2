package reghttp

import (
	"context"
	"net/http"
	"net/url"
)

// A login is one set of credentials at one host. Since a run of failed logins
// locks an account, the first to use them goes alone, and a refusal stands for good.
type login struct{ verdict lazy[verdict] }

type verdict struct {
	reached bool
	refusal error
}

// try calls use, unless the credentials are known to be wrong. A refusal may be
// about one repository alone, so it stands only if confirm, which names none, meets one too.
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

// present makes a request with a grant, and minds the login if the grant is a password.
func (h *host) present(ctx context.Context, origin *url.URL, g *grant, req request) (resp *http.Response, err error) {
	if g.login == nil || req.length > 0 { // others must not wait for a body, which may be waiting for them
		return h.ask(ctx, origin, g.header, req)
	}
	err = g.login.try(ctx, func() (err error) {
		resp, err = h.ask(ctx, origin, g.header, req) //nolint:bodyclose // it is returned
		return err
	}, func() error {
		resp, err := h.ask(ctx, origin, g.header, request{method: http.MethodGet, url: origin.JoinPath("v2/"), want: []int{http.StatusOK, http.StatusForbidden}})
		if err == nil { // a 403 is for a user who is known
			discard(resp)
		}
		return err
	})
	return resp, err
}

package reghttp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// defaultTokenLife is in seconds, from Distribution's token specification.
const defaultTokenLife = 60

// A session keeps the grant for one list of scopes, such as "repository:ml/app:pull".
type session struct {
	repo   *Repository
	scopes []string
	grant  lazy[grant]
}

// A grant is an Authorization header. It is empty where none is needed or at hand.
type grant struct {
	header  string
	renewAt time.Time // zero if it does not expire
	login   *login    // set if the header holds a password
}

// A rejection is a grant that the registry has refused, with the scope that it asked for, if any.
type rejection struct {
	grant *grant
	scope string
	err   error
}

func (r *Repository) session(moreScopes ...string) *session {
	scopes := append([]string{r.scope}, moreScopes...)
	return r.host.sessions.get(strings.Join(scopes, " "), func() *session { return &session{repo: r, scopes: scopes} })
}

// authorize returns a grant other than the rejected one. Requests that are
// rejected together share one renewal.
func (s *session) authorize(ctx context.Context, origin *url.URL, rejected rejection) (*grant, error) {
	stale := func(g *grant) bool {
		return g == rejected.grant || !g.renewAt.IsZero() && time.Now().After(g.renewAt)
	}
	return s.grant.get(ctx, stale, func() (*grant, error) {
		scopes := s.scopes
		if wanted := strings.Fields(rejected.scope); len(wanted) > 0 && !slices.Equal(wanted, scopes) {
			scopes = append(wanted, scopes...) // the registry's wish goes first, as some token servers read only one scope
		}
		return s.repo.signIn(ctx, origin, scopes, rejected.grant != nil && rejected.grant.login != nil)
	})
}

// signIn looks the credentials up each time, since those of a cloud expire. Refresh is as for [Access].
func (r *Repository) signIn(ctx context.Context, origin *url.URL, scopes []string, refresh bool) (*grant, error) {
	challenge := r.host.challenge.Load()
	if challenge == nil {
		return &grant{}, nil
	}
	creds, err := r.host.opts.Access.Credentials(ctx, r.name, refresh)
	switch {
	case err != nil:
		return nil, fmt.Errorf("credentials for %s: %w", r.host.name, err)
	case creds.RegistryToken != "":
		return &grant{header: "Bearer " + creds.RegistryToken}, nil
	case strings.EqualFold(challenge.Scheme, "bearer"):
		return r.host.token(ctx, origin, *challenge, creds, scopes)
	case creds.Username != "":
		return &grant{header: "Basic " + base64.StdEncoding.EncodeToString([]byte(creds.Username+":"+creds.Password)), login: r.host.login(creds)}, nil
	case creds.Auth != "":
		return &grant{header: "Basic " + creds.Auth, login: r.host.login(creds)}, nil
	}
	return &grant{}, nil
}

// askAnonymously answers the 401 of another registry that a request was redirected to, as
// registry.k8s.io redirects to Google's. It gets a token there without credentials, since
// the user's are for the first registry only.
func (h *host) askAnonymously(ctx context.Context, refusal *http.Response, req request) (*http.Response, error) {
	challenge := challengeOf(ctx, refusal)
	if !strings.EqualFold(challenge.Scheme, "bearer") {
		return refusal, nil
	}
	discard(refusal)
	req.url = refusal.Request.URL
	grant, err := h.exchange(ctx, req.url, *challenge, authn.AuthConfig{}, strings.Fields(challenge.Parameters["scope"]))
	if err != nil {
		return nil, err
	}
	return h.follow(ctx, req.url, grant.header, req)
}

func (h *host) login(creds authn.AuthConfig) *login {
	return h.logins.get(creds, func() *login { return new(login) })
}

// token calls exchange, unless the token server has refused these credentials before.
func (h *host) token(ctx context.Context, origin *url.URL, challenge transport.Challenge, creds authn.AuthConfig, scopes []string) (g *grant, err error) {
	if creds == (authn.AuthConfig{}) {
		return h.exchange(ctx, origin, challenge, creds, scopes)
	}
	err = h.login(creds).try(ctx, func() (err error) {
		g, err = h.exchange(ctx, origin, challenge, creds, scopes)
		return err
	}, func() error {
		_, err := h.exchange(ctx, origin, challenge, creds, nil) // as docker login does
		return err
	})
	return g, err
}

// exchange trades credentials for a token.
func (h *host) exchange(ctx context.Context, origin *url.URL, challenge transport.Challenge, creds authn.AuthConfig, scopes []string) (*grant, error) {
	realm, err := url.Parse(challenge.Parameters["realm"])
	if err != nil || realm.Host == "" {
		return nil, fmt.Errorf("%s names no valid token server", h.name)
	}
	// go-containerregistry refuses a realm at a private address unless it is the registry
	// itself. Here another port of the registry's host is allowed too.
	self := origin
	if realm.Hostname() == origin.Hostname() {
		self = realm
	}
	registry, err := name.NewRegistry(self.Host)
	if err != nil {
		return nil, err
	}
	challenge.Insecure = true // roundTrip has the rule for plain HTTP
	send := roundTripper(func(req *http.Request) (*http.Response, error) {
		if !sameOrigin(req.URL, realm) && (req.Body != nil || req.Header.Get("Authorization") != "") {
			return nil, fmt.Errorf("refusing to follow a redirect to %s with credentials", req.URL.Host)
		}
		return h.roundTrip(req, 0)
	})
	asked := time.Now()
	token, err := transport.Exchange(ctx, registry, authn.FromConfig(creds), send, scopes, &challenge)
	if err != nil {
		return nil, tokenError(err, realm.Host, creds)
	}
	life := time.Duration(cmp.Or(max(token.ExpiresIn, 0), defaultTokenLife)) * time.Second
	return &grant{header: "Bearer " + cmp.Or(token.AccessToken, token.Token), renewAt: asked.Add(life / 10 * 9)}, nil
}

// tokenError rewrites an error of go-containerregistry's, which may quote addresses and bodies.
func tokenError(err error, host string, creds authn.AuthConfig) error {
	if failure, ok := errors.AsType[*transientError](err); ok {
		return failure
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		e := newStatusError(answer, false)
		e.message = scrub(e.message, creds.IdentityToken)
		if err := e.classify(nil); e.refused() || isTransient(err) {
			return err
		}
		return fmt.Errorf("token server %s", e.Error()) // not wrapped: its 404 is no missing tag
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("token server %s: %s", host, strings.TrimSuffix(scrub(err.Error()), ":"))
}

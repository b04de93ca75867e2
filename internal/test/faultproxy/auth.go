package faultproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

const tokenPath = "/token"

// Auth is the one account of a registry, which may pull and push everywhere.
type Auth struct {
	User, Password string
	// AnonymousPull lets anyone have a token to pull with.
	AnonymousPull bool
	// Basic asks for the password with each request, instead of a token.
	Basic bool
	// TokenLife is how long a token works. Zero means an hour.
	TokenLife time.Duration
	// Rotating, if set, returns the password of the moment, in place of Password.
	// With Basic, any other password of the user gets 403, as an expired one does on ECR.
	Rotating func() string
	// DeadEndRealm answers an expired token with a token server that serves nobody, as nvcr.io does.
	DeadEndRealm bool
}

func (x *exchange) signedIn() bool {
	user, password, _ := x.r.BasicAuth()
	if x.opts.Auth.Rotating != nil {
		return user == x.opts.Auth.User && password == x.opts.Auth.Rotating()
	}
	return user == x.opts.Auth.User && password == x.opts.Auth.Password
}

// issueToken grants what it can of the scopes asked for, and is silent about the rest, as real servers are.
func (x *exchange) issueToken() {
	if x.r.Header.Get("Authorization") != "" && !x.signedIn() {
		x.fail(http.StatusUnauthorized, "UNAUTHORIZED")
		return
	}
	var rights []string
	for _, scope := range x.r.URL.Query()["scope"] {
		repository, actions, _ := strings.Cut(strings.TrimPrefix(scope, "repository:"), ":")
		for action := range strings.SplitSeq(actions, ",") {
			if x.signedIn() || action == "pull" && x.opts.Auth.AnonymousPull {
				rights = append(rights, repository+":"+action)
			}
		}
	}
	life := cmp.Or(x.opts.Auth.TokenLife, time.Hour)
	body, _ := json.Marshal(map[string]any{
		"token":      x.signer.issue(rights, life),
		"expires_in": math.Ceil(life.Seconds()),
	})
	x.respond(http.StatusOK, bytes.NewReader(body), int64(len(body)))
}

// authorized reports whether a request may go on, and otherwise answers it.
func (x *exchange) authorized() bool {
	if x.opts.Auth.Basic {
		if x.opts.Auth.Rotating != nil && x.r.Header.Get("Authorization") != "" && !x.signedIn() {
			x.fail(http.StatusForbidden, "DENIED")
			return false
		}
		return x.signedIn() || x.challenge(`Basic realm="faultproxy"`)
	}
	challenge := fmt.Sprintf(`Bearer realm="%s%s",service="faultproxy"`, x.scheme()+x.r.Host, tokenPath)
	rights, valid := x.redeem(strings.TrimPrefix(x.r.Header.Get("Authorization"), "Bearer "))
	if !valid && x.opts.Auth.DeadEndRealm && x.r.Header.Get("Authorization") != "" {
		return x.challenge(fmt.Sprintf(`Bearer realm="%s/nowhere",error="invalid_token"`, x.scheme()+x.r.Host))
	}
	if x.route.repository == "" {
		return valid || x.challenge(challenge)
	}
	action, scope := "pull", "repository:"+x.route.repository+":pull"
	if x.route.kind == "uploads" || x.r.Method == http.MethodPut {
		action, scope = "push", scope+",push"
	}
	allowed := slices.Contains(rights, x.route.repository+":"+action)
	if from := x.r.URL.Query().Get("from"); from != "" {
		allowed = allowed && slices.Contains(rights, from+":pull")
		scope += " repository:" + from + ":pull"
	}
	return allowed || x.challenge(fmt.Sprintf("%s,scope=%q", challenge, scope))
}

func (x *exchange) challenge(header string) bool {
	x.w.Header().Set("WWW-Authenticate", header)
	x.fail(http.StatusUnauthorized, "UNAUTHORIZED")
	return false
}

func (x *exchange) scheme() string {
	if x.opts.TLS {
		return "https://"
	}
	return "http://"
}

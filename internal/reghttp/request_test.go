package reghttp

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// TestMain sets the proxy variables, which net/http reads only once. They apply to *.test alone.
func TestMain(m *testing.M) {
	os.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	os.Setenv("NO_PROXY", ".example,.localhost,10.0.0.0/8")
	os.Exit(m.Run())
}

func TestProxyVariablesAreObeyed(t *testing.T) {
	w := newWorld(t)
	w.serve("https://behind-the-proxy:443", ok)
	w.serve("http://proxy.example:3128", func(rw http.ResponseWriter, r *http.Request) {
		if r.Host != "proxied.test:443" {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		upstream, err := net.Dial("tcp", w.servers["behind-the-proxy:443"])
		if err != nil {
			panic(err)
		}
		rw.WriteHeader(http.StatusOK)
		conn, _, _ := http.NewResponseController(rw).Hijack()
		go func() { _, _ = io.Copy(upstream, conn); upstream.Close() }()
		go func() { _, _ = io.Copy(conn, upstream); conn.Close() }()
	})
	w.want(w.pull(w.repository("proxied.test")), "")
	w.want(w.pull(w.repository("mistyped.test")), "proxy.example:3128 answered 502 (tried 3 times)")
	if len(w.requests("CONNECT proxied.test:443")) == 0 {
		t.Error("the proxy was not asked")
	}
}

func TestPlainHTTPNeedsLoopbackOrInsecure(t *testing.T) {
	for _, c := range []struct {
		host, serves string
		insecure     bool
		want         string
	}{
		{"localhost:5000", "localhost:5000", false, ""},
		{"[::1]:5000", "[::1]:5000", false, ""},
		{"dev.localhost", "dev.localhost:80", false, ""},
		{"10.0.0.1:5000", "10.0.0.1:5000", false, "needs --insecure"},
		{"10.0.0.1:5000", "10.0.0.1:5000", true, ""},
		{"registry.example", "registry.example:80", false, "cannot reach registry.example"},
		{"registry.example", "registry.example:80", true, ""},
	} {
		t.Run(fmt.Sprint(c.host, c.insecure), func(t *testing.T) {
			w := newWorld(t)
			w.insecure = c.insecure
			w.serve("http://"+c.serves, ok)
			w.want(w.pull(w.repository(c.host)), c.want)
			if c.want != "" && len(w.requests("")) > 0 {
				t.Error("a request went out in the clear")
			}
		})
	}
}

func TestARegistryCannotPointAtPlainHTTP(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"redirect":    redirect("http://plain.example/x?sig=" + secret),
		"to itself":   redirect("http://registry.example/x"),
		"to loopback": redirect("http://localhost/x"),
		"realm":       guarded("http://plain.example/token", ok),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for _, host := range []string{"plain.example", "registry.example", "localhost"} {
				w.serve("http://"+host+":80", func(http.ResponseWriter, *http.Request) { t.Error("a request went out in the clear") })
			}
			w.want(w.pull(w.registry(handler)), "only HTTPS is allowed")
		})
	}
}

func TestRedirectsCarryNoSecrets(t *testing.T) {
	w := newWorld(t)
	w.serve("https://auth.example:443", tokens)
	w.serve("https://cdn.registry.example:443", redirect("https://registry.example:8443/y"))
	w.serve("https://registry.example:8443", ok)
	w.want(w.pull(w.registry(guarded("https://auth.example/", redirect("https://cdn.registry.example/x?sig="+secret)))), "")
	hops := slices.Concat(w.requests("GET cdn."), w.requests("GET registry.example:8443"))
	if len(hops) != 2 || slices.ContainsFunc(hops, func(r *http.Request) bool { return r.Header.Get("Authorization")+r.Referer() != "" }) {
		t.Errorf("got %v", hops)
	}
}

func TestAnotherRegistryIsVisitedAsAStranger(t *testing.T) {
	w := newWorld(t)
	w.serve("https://auth.example:443", tokens)
	w.serve("https://other.example:443", guarded("https://auth.example/", ok))
	w.serve("https://vanity.example:443", redirect("https://other.example/v2/app/manifests/tag"))
	w.want(w.pull(w.repository("vanity.example")), "")
	if asked := w.requests("GET auth."); len(asked) != 1 || asked[0].Header.Get("Authorization") != "" {
		t.Errorf("got %v", asked)
	}
}

func TestARefreshTokenIsNotRedirected(t *testing.T) {
	w := newWorld(t)
	w.creds = authn.AuthConfig{IdentityToken: secret}
	w.serve("https://auth.example:443", redirect("https://other.example/?sig="+secret))
	w.serve("https://other.example:443", tokens)
	w.want(w.pull(w.registry(guarded("https://auth.example/", ok))), "refusing to follow")
}

func TestARealmMayBeAnotherPortOfAPrivateAddress(t *testing.T) {
	w := newWorld(t)
	w.serve("https://10.0.0.1:5001", tokens)
	w.serve("https://10.0.0.1:5000", guarded("https://10.0.0.1:5001/", ok))
	w.want(w.pull(w.repository("10.0.0.1:5000")), "")
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	echo := `{"errors":[{"code":"DENIED","message":"bad password ` + secret + `\nbye"}]}`
	toOther, signInAtOther := redirect("https://other.example/x?sig="+secret), guarded("https://other.example/?key="+secret, ok)
	for name, c := range map[string]struct {
		registry, other http.HandlerFunc
		want            string
	}{
		"CDN refuses":         {toOther, answer(http.StatusForbidden, echo), "other.example answered 403"},
		"CDN hangs up":        {toOther, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "other.example: EOF"},
		"CDN unknown":         {redirect("https://none.example/x?sig=" + secret), ok, "no such host (tried 3 times)"},
		"CDN loops":           {toOther, toOther, "redirects more than"},
		"bad Location":        {redirect("https://%zz/?sig=" + secret), ok, "without a valid Location"},
		"password echoed":     {signInAtOther, answer(http.StatusUnauthorized, echo), "access denied"},
		"token server absent": {signInAtOther, answer(http.StatusNotFound, secret), "token server other.example answered 404"},
		"no token":            {signInAtOther, answer(http.StatusOK, `{"refresh_token":"`+secret+`"}`), "no token"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serve("https://other.example:443", c.other)
			w.want(w.pull(w.registry(c.registry)), c.want)
		})
	}
}

func TestRetryAfterHoldsBackEveryRequest(t *testing.T) {
	w := newWorld(t)
	var refused atomic.Pointer[time.Time]
	repo := w.registry(func(rw http.ResponseWriter, r *http.Request) {
		if refused.CompareAndSwap(nil, new(time.Now())) {
			answer(http.StatusTooManyRequests, "", "Retry-After", "1")(rw, r)
		} else if time.Since(*refused.Load()) < time.Second {
			t.Error("a request came too early")
		}
	})
	resp, err := repo.send(t.Context(), repo.manifestRequest(http.MethodGet, "first"))
	if err == nil {
		resp.Body.Close()
	}
	w.want(err, "429")
	w.want(w.pull(repo), "")
}

func TestALongRetryAfterIsAnError(t *testing.T) {
	w := newWorld(t)
	tomorrow := time.Now().Add(24 * time.Hour).UTC().Format(http.TimeFormat)
	w.want(w.pull(w.registry(answer(http.StatusTooManyRequests, "", "Retry-After", tomorrow))), "more than the limit of 10m")
}

func TestCancellingEndsAPause(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := w.registry(func(rw http.ResponseWriter, r *http.Request) {
		time.AfterFunc(50*time.Millisecond, cancel)
		answer(http.StatusServiceUnavailable, "", "Retry-After", "590")(rw, r)
	}).Head(ctx, "tag")
	w.want(err, "context canceled")
}

func TestHeadWithoutADigestFallsBackToGet(t *testing.T) {
	w := newWorld(t)
	if digest, err := w.registry(ok).Head(t.Context(), "tag"); digest != describeBlob([]byte("{}")).Digest {
		t.Errorf("got %s: %v", digest, err)
	}
}

func TestTagsArePaged(t *testing.T) {
	var all []string
	for i := range 3 * tagsPerPage {
		all = append(all, fmt.Sprintf("%04d", i))
	}
	for name, link := range map[string]string{
		"by link":      `</x>; rel="prev", </v2/app/tags/list?n=700&last=%s>; rel="next"`,
		"without link": "",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tags, err := w.registry(func(rw http.ResponseWriter, r *http.Request) {
				n, _ := strconv.Atoi(r.FormValue("n"))
				rest := all[slices.Index(all, r.FormValue("last"))+1:]
				if len(rest) == 0 {
					fmt.Fprint(rw, `{"tags":null}`)
					return
				}
				if len(rest) > n && link != "" {
					rw.Header().Set("Link", fmt.Sprintf(link, rest[n-1]))
				}
				fmt.Fprintf(rw, `{"tags":["%s"]}`, strings.Join(rest[:min(n, len(rest))], `","`))
			}).Tags(t.Context())
			if !slices.Equal(tags, all) {
				t.Errorf("got %d tags: %v", len(tags), err)
			}
		})
	}
	t.Run("in a circle", func(t *testing.T) {
		w := newWorld(t)
		_, err := w.registry(answer(http.StatusOK, `{"tags":["a"]}`, "Link", `<?page=2>; rel=next`)).Tags(t.Context())
		w.want(err, "circle")
	})
}

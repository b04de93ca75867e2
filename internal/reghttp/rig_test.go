package reghttp

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const secret = "s3cr3t"

// A world has made-up hosts, which are all servers on loopback. Its clients can dial nothing else.
type world struct {
	t        *testing.T
	insecure bool
	creds    authn.AuthConfig
	servers  map[string]string // addresses, by HOST:PORT

	mu   sync.Mutex
	seen []*http.Request
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return &world{t: t, servers: map[string]string{}, creds: authn.AuthConfig{Username: "ci", Password: secret}}
}

func (w *world) see(r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, r.Clone(r.Context()))
}

// serve puts a handler at SCHEME://HOST:PORT.
func (w *world) serve(address string, handler http.HandlerFunc) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.see(r)
		handler(rw, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	scheme, host, _ := strings.Cut(address, "://")
	if scheme == "https" {
		s.StartTLS()
	} else {
		s.Start()
	}
	w.t.Cleanup(s.Close)
	w.servers[host] = s.Listener.Addr().String()
}

// registry serves https://registry.example, which answers its ping with 200.
func (w *world) registry(handler http.HandlerFunc) *Repository {
	w.serve("https://registry.example:443", func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			handler(rw, r)
		}
	})
	return w.repository("registry.example")
}

// registryInMemory serves http://registry.example without sockets, so that a test may run on
// the clock of synctest. Like some proxies, it never answers 100 Continue.
func (w *world) registryInMemory(handler http.HandlerFunc) *Repository {
	var serving sync.WaitGroup
	w.t.Cleanup(serving.Wait)
	w.insecure = true
	repo := w.repository("registry.example")
	repo.host.wire.dial = func(_ context.Context, _, address string) (net.Conn, error) {
		if address != "registry.example:80" {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}
		client, conn := net.Pipe()
		serving.Go(func() {
			defer conn.Close()
			if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				recorder := httptest.NewRecorder()
				if w.see(r); r.URL.Path != "/v2/" {
					handler(recorder, r)
				}
				_ = recorder.Result().Write(conn) // the client may have gone
			}
		})
		return client, nil
	}
	return repo
}

func (w *world) Credentials(context.Context, name.Repository, bool) (authn.AuthConfig, error) {
	return w.creds, nil
}

func (*world) TLS(string) (*tls.Config, error) { return &tls.Config{InsecureSkipVerify: true}, nil }
func (*world) Advice(name.Repository) string   { return "log in" }

func (w *world) repository(host string) *Repository {
	c := New(Options{Access: w, Insecure: w.insecure})
	c.wire.dial = func(ctx context.Context, network, host string) (net.Conn, error) {
		if address, ok := w.servers[host]; ok {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}}
	}
	c.opts.StallTimeout = 10 * time.Millisecond // for short pauses; the wire keeps the default
	repo, err := name.NewRepository(host + "/app")
	if err != nil {
		w.t.Fatal(err)
	}
	return c.Push(repo)
}

// requests returns those so far whose "METHOD HOST/PATH" has a prefix.
func (w *world) requests(prefix string) (found []*http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.seen {
		if strings.HasPrefix(r.Method+" "+r.Host+r.URL.Path, prefix) {
			found = append(found, r)
		}
	}
	return found
}

// want checks that err has a phrase, or that there is no error if the phrase is "".
func (w *world) want(err error, phrase string) {
	w.t.Helper()
	if (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
		w.t.Errorf("got error %v, want %q", err, phrase)
	}
	if err != nil && (strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), "\n") || errors.As(err, new(*url.Error))) {
		w.t.Errorf("error %q has a secret, an address or several lines", err)
	}
}

func (w *world) pull(r *Repository) error {
	_, err := r.Manifest(w.t.Context(), "tag")
	return err
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func redirect(to string) http.HandlerFunc {
	return answer(http.StatusTemporaryRedirect, "", "Location", to)
}

// guarded wants the token "T" from a realm.
func guarded(realm string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer T" {
			next(w, r)
		} else {
			answer(http.StatusUnauthorized, "", "WWW-Authenticate", `Bearer realm="`+realm+`",scope="repository:app:pull"`)(w, r)
		}
	}
}

var (
	ok     = answer(http.StatusOK, "{}")
	tokens = answer(http.StatusOK, `{"access_token":"T"}`)
)

func describeBlob(blob []byte) v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(blob))
	return v1.Descriptor{Digest: digest, Size: size}
}

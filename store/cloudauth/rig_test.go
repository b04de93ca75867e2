package cloudauth

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// TestMain points the metadata clients at an unusable loopback port for the whole
// process, since a login that timed out may outlive its test's environment.
func TestMain(m *testing.M) {
	_ = os.Setenv("GCE_METADATA_HOST", "127.0.0.1:0")
	_ = os.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:0")
	m.Run()
}

// A machine is an environment with no logins, no programs and no way out.
// Every cloud is its mux: by an injected client that dials nothing, and by
// endpoint variables for the libraries that keep a client of their own.
type machine struct {
	*testing.T
	home    string
	clouds  *http.ServeMux
	timeout time.Duration
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t, t.TempDir(), http.NewServeMux(), cloudTimeout}
	for _, pair := range os.Environ() {
		key, _, _ := strings.Cut(pair, "=")
		switch prefix, _, _ := strings.Cut(key, "_"); prefix {
		case "AWS", "AZURE", "CLOUDSDK", "GITHUB", "GOOGLE", "IDENTITY", "IMDS", "MSI", "XDG":
			t.Setenv(key, "")
			_ = os.Unsetenv(key)
		}
	}
	server := httptest.NewServer(m.clouds)
	t.Cleanup(server.Close)
	for _, key := range []string{"HOME", "USERPROFILE", "APPDATA"} {
		t.Setenv(key, m.home)
	}
	t.Setenv("PATH", m.path("bin"))
	t.Setenv("AWS_CONFIG_FILE", m.path(".aws/config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", m.path(".aws/credentials"))
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	return m
}

// RoundTrip serves a request from the mux, whatever its host.
func (m *machine) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = r.URL.Host
	recorder := httptest.NewRecorder()
	m.clouds.ServeHTTP(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (m *machine) path(name string) string { return filepath.Join(m.home, filepath.FromSlash(name)) }

func (m *machine) write(name, content string) string {
	m.Helper()
	if err := os.MkdirAll(filepath.Dir(m.path(name)), 0o700); err != nil {
		m.Fatal(err)
	}
	if err := os.WriteFile(m.path(name), []byte(content), 0o700); err != nil {
		m.Fatal(err)
	}
	return m.path(name)
}

// want checks a repository's credentials: USER:PASSWORD or "anonymous".
func (m *machine) want(repository, want string) {
	m.Helper()
	target, err := name.NewRepository(repository)
	if err != nil {
		m.Fatal(err)
	}
	authenticator, err := authn.Resolve(m.Context(), keychain{m.timeout, &http.Client{Transport: m}}, target)
	if err != nil {
		m.Fatal(err)
	}
	got := "anonymous"
	if config, _ := authenticator.Authorization(); authenticator != authn.Anonymous {
		got = config.Username + ":" + config.Password
	}
	if got != want {
		m.Errorf("%s: got %s, want %s", repository, got, want)
	}
}

func encode(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }

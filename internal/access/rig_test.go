package access

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// A machine is an environment with no logins and no programs.
type machine struct {
	*testing.T
	home string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t, t.TempDir()}
	for _, key := range []string{"DOCKER_CONFIG", "DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE", "XDG_CONFIG_HOME"} {
		t.Setenv(key, "")
	}
	for _, key := range []string{"HOME", "USERPROFILE"} {
		t.Setenv(key, m.home)
	}
	t.Setenv("PATH", m.path("bin"))
	t.Setenv("XDG_RUNTIME_DIR", m.path("run"))
	return m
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

func (m *machine) access(opts Options) *Access {
	m.Helper()
	a, err := New(opts)
	if err != nil {
		m.Fatal(err)
	}
	return a
}

func (m *machine) resolve(a *Access, repository string) (authn.AuthConfig, error) {
	m.Helper()
	target, err := name.NewRepository(repository)
	if err != nil {
		m.Fatal(err)
	}
	return a.Credentials(m.Context(), target, false)
}

// want checks a repository's credentials: USER:PASSWORD, "token TOKEN" or "anonymous".
func (m *machine) want(a *Access, repository, want string) {
	m.Helper()
	config, err := m.resolve(a, repository)
	if err != nil {
		m.Fatal(err)
	}
	got := config.Username + ":" + config.Password
	if config == (authn.AuthConfig{}) {
		got = "anonymous"
	} else if config.IdentityToken != "" {
		got = "token " + config.IdentityToken
	}
	if got != want {
		m.Errorf("%s: got %s, want %s", repository, got, want)
	}
}

func encode(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }

// auths makes an auth file of alternating keys and USER:PASSWORD.
func auths(pairs ...string) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		entries = append(entries, `"`+pairs[i]+`": {"auth": "`+encode(pairs[i+1])+`"}`)
	}
	return "{\n\"auths\": {\n" + strings.Join(entries, ",\n") + "}}\n"
}

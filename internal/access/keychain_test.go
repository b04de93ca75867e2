package access

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
)

type cloud struct{}

func (cloud) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "cloud", Password: "1"}, nil
}

func TestSourcesInOrder(t *testing.T) {
	m := newMachine(t)
	const repo = "ghcr.io/ml/app"
	m.want(m.access(Options{}), repo, "anonymous")
	m.want(m.access(Options{Keychain: cloud{}}), repo, "cloud:1")
	m.write(".config/containers/auth.json", auths("ghcr.io", "kept:2"))
	m.want(m.access(Options{Keychain: cloud{}}), repo, "kept:2")
	m.write("run/containers/auth.json", auths("ghcr.io", "podman:3"))
	m.want(m.access(Options{}), repo, "podman:3")
	m.write(".docker/config.json", auths("ghcr.io", "docker:4"))
	m.want(m.access(Options{}), repo, "docker:4")
	t.Setenv("DOCKER_AUTH_CONFIG", auths("ghcr.io", "inline:5"))
	m.want(m.access(Options{}), repo, "inline:5")
	t.Setenv("REGISTRY_AUTH_FILE", m.write("env.json", auths("ghcr.io", "env:6")))
	m.want(m.access(Options{}), repo, "env:6")
	flag := m.write("flag.json", auths("ghcr.io", "flag:7"))
	m.want(m.access(Options{AuthFile: flag}), repo, "flag:7")
	m.want(m.access(Options{AuthFile: flag, Creds: "me:8:9"}), repo, "me:8:9")
}

func TestAuthFileOptionReplacesTheUsualFiles(t *testing.T) {
	m := newMachine(t)
	m.write(".docker/config.json", auths("registry.example", "docker:1"))
	m.want(m.access(Options{AuthFile: m.write("empty.json", "{}")}), "registry.example/app", "anonymous")
}

func TestScopes(t *testing.T) {
	m := newMachine(t)
	m.write(".docker/config.json", auths("https://index.docker.io/v1/", "hub:1", "https://Registry.Example/v2/", "host:2"))
	m.write("run/containers/auth.json", auths("registry.example/team", "team:3", "registry.example/team/app", "app:4",
		"other.example/only", "only:5", "docker.io/me", "me:6", "podman.example:5000", "port:7"))
	a := m.access(Options{})
	for repo, want := range map[string]string{
		"python":                      "hub:1",
		"me/app":                      "me:6",
		"registry.example/app":        "host:2",
		"registry.example:443/app":    "host:2",
		"registry.example:5000/app":   "anonymous",
		"registry.example/teammate":   "host:2",
		"registry.example/team/other": "team:3",
		"registry.example/team/app":   "app:4",
		"other.example/only/app":      "only:5",
		"other.example/else":          "anonymous",
		"podman.example:5000/app":     "port:7",
		"podman.example/app":          "anonymous",
	} {
		m.want(a, repo, want)
	}
}

func TestFilesAsSaved(t *testing.T) {
	clean := auths("registry.example", "me:pw")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for label, text := range map[string]string{
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":        utf16,
		"echo | base64": auths("registry.example", "me:pw\n"),
		"plain fields":  `{"auths": {"registry.example": {"username": "me", "password": "pw"}}}`,
	} {
		t.Run(label, func(t *testing.T) {
			m := newMachine(t)
			m.want(m.access(Options{AuthFile: m.write("auth.json", text)}), "registry.example/app", "me:pw")
		})
	}
}

func TestMistakesAreNamedWithoutSecrets(t *testing.T) {
	m := newMachine(t)
	for want, opts := range map[string]Options{
		"absent.json":            {AuthFile: m.path("absent.json")},
		"line 2: not valid JSON": {AuthFile: m.write("a.json", "{\n§hunter2")},
		"wrong type":             {AuthFile: m.write("b.json", `{"auths": {"registry.example": "hunter2"}}`)},
		"registry.example":       {AuthFile: m.write("c.json", auths("https://me:hunter2@registry.example", "hunter2"))},
		"limit of 16 MiB":        {AuthFile: m.write("d.json", strings.Repeat(" ", maxFileSize+1))},
		"USER:PASSWORD":          {Creds: "hunter2"},
	} {
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	m.write(".docker/config.json", "{")
	if _, err := m.resolve(m.access(Options{}), "registry.example/app"); err == nil || !strings.Contains(err.Error(), "config.json") {
		t.Errorf("a broken Docker config: got %v", err)
	}
}

// The images of skopeo and Podman set the variable to a file that only a login makes.
func TestAMissingRegistryAuthFileHoldsNoLogins(t *testing.T) {
	m := newMachine(t)
	t.Setenv("REGISTRY_AUTH_FILE", m.path("absent.json"))
	m.want(m.access(Options{}), "registry.example/app", "anonymous")
	t.Setenv("REGISTRY_AUTH_FILE", m.write("broken.json", "{"))
	if _, err := New(Options{}); err == nil || !strings.Contains(err.Error(), "REGISTRY_AUTH_FILE") {
		t.Errorf("a broken file: got %v", err)
	}
}

func (m *machine) helper(name, script string) {
	m.Helper()
	if runtime.GOOS == "windows" {
		m.Skip("the mock helper is a shell script")
	}
	m.write("bin/docker-credential-"+name, "#!/bin/sh\nread -r host\n"+script)
}

func TestHelpers(t *testing.T) {
	m := newMachine(t)
	m.helper("own", `echo '{"Username": "<token>", "Secret": "identity"}'`)
	m.helper("store", `echo "$host" >> "$HOME/asked"
case $host in
https://index.docker.io/v1/) echo '{"Username": "hub", "Secret": "1"}' ;;
*) echo 'credentials not found in native keychain'; exit 1 ;;
esac`)
	m.write(".docker/config.json", `{"credsStore": "store", "credHelpers": {"own.example": "own"}, "auths": {"podman.example": {}}}`)
	m.write("run/containers/auth.json", auths("podman.example", "podman:2"))
	a := m.access(Options{})
	m.want(a, "own.example/app", "token identity")
	m.want(a, "python", "hub:1")
	m.want(a, "pytorch/pytorch", "hub:1")
	m.want(a, "podman.example/app", "podman:2")
	if asked, _ := os.ReadFile(m.path("asked")); string(asked) != authn.DefaultAuthKey+"\npodman.example\n" {
		t.Errorf("want each host asked about once, got:\n%s", asked)
	}
}

func TestBrokenHelperIsReportedAndPassedOver(t *testing.T) {
	m := newMachine(t)
	m.helper("fails", `echo hunter2; exit 3`)
	m.helper("babbles", `echo hunter2`)
	for _, helper := range []string{"fails", "babbles", "absent", "x/../fails"} {
		var log bytes.Buffer
		a := m.access(Options{AuthFile: m.write("auth.json", `{"credsStore": "`+helper+`"}`)})
		got, err := a.Credentials(zerolog.New(&log).WithContext(t.Context()), name.MustParseReference("registry.example/app").Context(), false)
		if got != (authn.AuthConfig{}) || err != nil || !strings.Contains(log.String(), helper) || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%s: got %v, %v and the log %s", helper, got, err, &log)
		}
	}
}

func TestHangingHelperIsCancelled(t *testing.T) {
	m := newMachine(t)
	m.helper("hangs", `while :; do :; done`)
	a := m.access(Options{AuthFile: m.write("auth.json", `{"credsStore": "hangs"}`)})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := a.Credentials(ctx, name.MustParseReference("registry.example/app").Context(), false); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAnswersAreRenewedAndOutliveAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache answers
		for _, step := range []struct {
			wait         time.Duration
			answer, want string
			err          error
		}{
			{0, "first", "first", nil},
			{answerLife / 2, "unasked", "first", nil},
			{answerLife, "second", "second", nil},
			{0, "refresh", "refresh", nil},
			{answerLife, "", "refresh", errors.New("no answer")},
		} {
			time.Sleep(step.wait)
			got := cache.get(t.Context(), "key", step.answer == "refresh", func() (authn.AuthConfig, error) { return authn.AuthConfig{Password: step.answer}, step.err })
			if got.Password != step.want {
				t.Errorf("got %q, want %q", got.Password, step.want)
			}
		}
	})
}

func FuzzAuthFile(f *testing.F) {
	f.Add(auths("https://registry.example/v1/", "me:pw", "docker.io/me", "a:b"))
	f.Add(`{"credsStore": "x", "credHelpers": {"a": "b"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseAuthFile([]byte(text))
		if err != nil {
			return
		}
		for scope, config := range file.logins {
			if strings.Contains(scope, "://") || config == (authn.AuthConfig{}) {
				t.Errorf("entry %q: %v", scope, config)
			}
		}
	})
}

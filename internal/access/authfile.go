package access

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

const dockerHub = "docker.io"

// An authFile is Docker's config.json or Podman's auth.json. Docker's own
// parser is not used: it quotes secrets in errors, and it takes an entry for
// one repository as valid for the whole host.
type authFile struct {
	logins  map[string]authn.AuthConfig // by scope: HOST or HOST/PATH
	helpers map[string]string           // by host
	store   string                      // the helper for every other host
}

type login struct {
	Auth, Username, Password, IdentityToken, RegistryToken string
}

func readAuthFile(path string) (*authFile, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("auth file: %w", err)
	}
	file, err := parseAuthFile(text)
	if err != nil {
		return nil, fmt.Errorf("auth file %s: %w", path, err)
	}
	return file, nil
}

func parseAuthFile(text []byte) (*authFile, error) {
	var raw struct {
		Auths       map[string]login
		CredHelpers map[string]string
		CredsStore  string
	}
	if len(bytes.TrimSpace(text)) > 0 {
		if err := json.Unmarshal(text, &raw); err != nil {
			return nil, withoutContent(err, text)
		}
	}
	file := &authFile{map[string]authn.AuthConfig{}, map[string]string{}, raw.CredsStore}
	// Sorted, so that two spellings of one scope always resolve alike.
	for _, key := range slices.Sorted(maps.Keys(raw.Auths)) {
		config, err := raw.Auths[key].decode()
		if err != nil {
			return nil, fmt.Errorf("the entry for %s: %w", scopeOf(key), err)
		}
		if config != (authn.AuthConfig{}) && (key == scopeOf(key) || file.logins[scopeOf(key)] == authn.AuthConfig{}) {
			file.logins[scopeOf(key)] = config
		}
	}
	for _, key := range slices.Sorted(maps.Keys(raw.CredHelpers)) {
		file.helpers[scopeOf(key)] = raw.CredHelpers[key]
	}
	return file, nil
}

// withoutContent says where JSON went wrong. The decoder's own message may quote a secret.
func withoutContent(err error, text []byte) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not valid JSON", line(syntax.Offset))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: a value of the wrong type", line(wrong.Offset))
	}
	return errors.New("not valid JSON")
}

func (l login) decode() (authn.AuthConfig, error) {
	config := authn.AuthConfig{Username: l.Username, Password: l.Password, IdentityToken: l.IdentityToken, RegistryToken: l.RegistryToken}
	if l.Auth == "" {
		return config, nil
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(l.Auth, "=\r\n"))
	var ok bool
	// "echo USER:PASSWORD | base64" leaves a line end.
	if config.Username, config.Password, ok = strings.Cut(strings.TrimRight(string(pair), "\r\n"), ":"); err != nil || !ok {
		return authn.AuthConfig{}, errors.New(`"auth" is not USER:PASSWORD in base64`)
	}
	return config, nil
}

// scopeOf returns what a key stands for. The path of a URL, such as /v1/, is no repository.
func scopeOf(key string) string {
	_, address, isURL := strings.Cut(key, "://")
	if !isURL {
		address = key
	}
	host, path, _ := strings.Cut(address, "/")
	host = canonicalHost(host[strings.LastIndex(host, "@")+1:])
	if path = strings.Trim(path, "/"); isURL || path == "" {
		return host
	}
	return host + "/" + path
}

func canonicalHost(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == name.DefaultRegistry || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}

// helper returns the credential helper for a scope, or "". Helpers know only hosts.
func (f *authFile) helper(scope string) string {
	if helper, ok := f.helpers[scope]; ok || strings.Contains(scope, "/") {
		return helper
	}
	return f.store
}

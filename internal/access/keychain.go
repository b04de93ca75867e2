package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/rs/zerolog"
)

type keychain struct {
	creds   authn.AuthConfig
	named   []*authFile
	usual   func() ([]*authFile, error)
	answers answers

	cloudTimeout time.Duration
	cloudClient  *http.Client // nil but in tests
}

var _ authn.ContextKeychain = (*keychain)(nil)

func newKeychain() *keychain {
	return &keychain{usual: sync.OnceValues(readUsualFiles), cloudTimeout: cloudTimeout}
}

// useFiles reads the auth file that the user named, by option or in the environment.
func (k *keychain) useFiles(option string) error {
	if option != "" {
		k.usual = func() ([]*authFile, error) { return nil, nil }
	}
	path := cmp.Or(option, os.Getenv("REGISTRY_AUTH_FILE"))
	if path == "" {
		return nil
	}
	file, err := readAuthFile(path)
	if err != nil && option == "" {
		return fmt.Errorf("REGISTRY_AUTH_FILE: %w", err)
	}
	k.named = []*authFile{file}
	return err
}

func readUsualFiles() ([]*authFile, error) {
	inline, err := parseAuthFile([]byte(os.Getenv("DOCKER_AUTH_CONFIG")))
	if err != nil {
		return nil, fmt.Errorf("DOCKER_AUTH_CONFIG: %w", err)
	}
	files := []*authFile{inline}
	for _, path := range usualAuthFiles() {
		file, err := readAuthFile(path)
		switch {
		case err == nil:
			files = append(files, file)
		// A container's user often has no home, or another user's.
		case !errors.Is(err, os.ErrNotExist) && !errors.Is(err, os.ErrPermission) && !errors.Is(err, syscall.ENOTDIR):
			return nil, err
		}
	}
	return files, nil
}

// Resolve implements authn.Keychain.
func (k *keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

// ResolveContext implements authn.ContextKeychain.
func (k *keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	config, err := k.find(ctx, target)
	if err != nil {
		return nil, err
	}
	if config == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return renewing{k, target}, nil
}

// find returns the credentials for a target, which are zero if there are none.
func (k *keychain) find(ctx context.Context, target authn.Resource) (authn.AuthConfig, error) {
	var none authn.AuthConfig
	if k.creds != none {
		return k.creds, nil
	}
	scope := scopeOf(target.String())
	if config := k.inFiles(ctx, k.named, scope); config != none {
		return config, nil
	}
	usual, err := k.usual()
	if err != nil {
		return none, err
	}
	if config := k.inFiles(ctx, usual, scope); config != none {
		return config, nil
	}
	return k.ambient(ctx, canonicalHost(target.RegistryStr())), ctx.Err()
}

// inFiles returns the credentials for the narrowest scope that any file has.
func (k *keychain) inFiles(ctx context.Context, files []*authFile, scope string) authn.AuthConfig {
	for ; scope != "." && scope != "/"; scope = path.Dir(scope) {
		for _, file := range files {
			if config := cmp.Or(k.fromHelper(ctx, file.helper(scope), scope), file.logins[scope]); config != (authn.AuthConfig{}) {
				return config
			}
		}
	}
	return authn.AuthConfig{}
}

// fromHelper goes on without a helper that fails, as one is often left in a
// config that was copied from another machine, and the image may be public.
func (k *keychain) fromHelper(ctx context.Context, helper, host string) authn.AuthConfig {
	if helper == "" {
		return authn.AuthConfig{}
	}
	return k.answers.get(ctx, helper+" "+host, func() (authn.AuthConfig, error) {
		config, err := askHelper(ctx, helper, host)
		if err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("registry", host).Msg("going on without the credential helper")
		}
		return config, err
	})
}

// renewing looks its credentials up at each use, since a job can outlast a cloud's token.
type renewing struct {
	keychain *keychain
	target   authn.Resource
}

// Authorization implements authn.Authenticator.
func (r renewing) Authorization() (*authn.AuthConfig, error) {
	return r.AuthorizationContext(context.Background())
}

// AuthorizationContext implements authn.ContextAuthenticator.
func (r renewing) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	config, err := r.keychain.find(ctx, r.target)
	return &config, err
}

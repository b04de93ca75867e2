package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/rs/zerolog"
)

// readNamedFile reads the auth file that the user named, by option or in the environment.
func (a *Access) readNamedFile() error {
	if a.opts.AuthFile != "" {
		file, err := readAuthFile(a.opts.AuthFile)
		a.named, a.usual = []*authFile{file}, func() ([]*authFile, error) { return nil, nil }
		return err
	}
	// As for skopeo, a missing file holds no logins. The images of skopeo and
	// Podman set the variable to /tmp/auth.json, which only a login makes.
	switch file, err := readAuthFile(os.Getenv("REGISTRY_AUTH_FILE")); {
	case err == nil:
		a.named = []*authFile{file}
	case !errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("REGISTRY_AUTH_FILE: %w", err)
	}
	return nil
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

// Credentials returns the login for a repository, which is zero if there is none. It takes the first of:
//
//  1. Options.Creds
//  2. Options.AuthFile, or else $REGISTRY_AUTH_FILE
//  3. without Options.AuthFile: $DOCKER_AUTH_CONFIG, Docker's config and
//     Podman's logins, where an entry for a repository beats one for its host
//  4. Options.Keychain
//
// With refresh, credential helpers and the keychain are asked again even if they
// have just answered. That is for when a registry has refused their last answer.
func (a *Access) Credentials(ctx context.Context, repo name.Repository, refresh bool) (authn.AuthConfig, error) {
	var none authn.AuthConfig
	if a.creds != none {
		return a.creds, nil
	}
	scope := scopeOf(repo.String())
	if config := a.inFiles(ctx, a.named, scope, refresh); config != none {
		return config, nil
	}
	usual, err := a.usual()
	if err != nil {
		return none, err
	}
	if config := a.inFiles(ctx, usual, scope, refresh); config != none {
		return config, nil
	}
	return a.fromKeychain(ctx, repo.Registry, refresh), ctx.Err()
}

// inFiles returns the credentials for the narrowest scope that any file has.
func (a *Access) inFiles(ctx context.Context, files []*authFile, scope string, refresh bool) authn.AuthConfig {
	for ; scope != "." && scope != "/"; scope = path.Dir(scope) {
		for _, file := range files {
			if config := cmp.Or(a.fromHelper(ctx, file.helper(scope), scope, refresh), file.logins[scope]); config != (authn.AuthConfig{}) {
				return config
			}
		}
	}
	return authn.AuthConfig{}
}

// fromHelper goes on without a helper that fails, as one is often left in a
// config that was copied from another machine, and the image may be public.
func (a *Access) fromHelper(ctx context.Context, helper, host string, refresh bool) authn.AuthConfig {
	if helper == "" {
		return authn.AuthConfig{}
	}
	return a.answers.get(ctx, helper+" "+host, refresh, func() (authn.AuthConfig, error) {
		config, err := askHelper(ctx, helper, host)
		if err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("registry", host).Msg("going on without the credential helper")
		}
		return config, err
	})
}

func (a *Access) fromKeychain(ctx context.Context, registry name.Registry, refresh bool) authn.AuthConfig {
	if a.opts.Keychain == nil {
		return authn.AuthConfig{}
	}
	return a.answers.get(ctx, registry.Name(), refresh, func() (authn.AuthConfig, error) {
		var config *authn.AuthConfig
		authenticator, err := authn.Resolve(ctx, a.opts.Keychain, registry)
		if err == nil {
			config, err = authn.Authorization(ctx, authenticator)
		}
		if err == nil {
			return *config, nil
		}
		if ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Stringer("registry", registry).Msg("going on without the keychain")
		}
		return authn.AuthConfig{}, err
	})
}

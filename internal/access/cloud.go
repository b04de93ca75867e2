package access

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/authn/github"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/rs/zerolog"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// cloudTimeout is the most that a public image waits for a cloud that is not there.
const cloudTimeout = 5 * time.Second

// A cloudLogin asks one cloud for a registry's credentials. A nil client is the library's own.
type cloudLogin func(ctx context.Context, client *http.Client, host string) (authn.AuthConfig, error)

// cloudOf returns the cloud that runs a registry, or nil. A host with a port is none of theirs.
func cloudOf(host string) (string, cloudLogin) {
	switch {
	case host == "ghcr.io":
		return "GitHub", githubLogin
	case host == "gcr.io", strings.HasSuffix(host, ".gcr.io"), strings.HasSuffix(host, ".pkg.dev"):
		return "Google", googleLogin
	case host == "public.ecr.aws", host == "ecr-public.aws.com":
		return "AWS", ecrPublicLogin
	case ecrHost().MatchString(host):
		return "AWS", ecrLogin
	}
	if _, ok := azureCloudOf(host); ok {
		return "Azure", azureLogin
	}
	return "", nil
}

// ambient returns the credentials that this machine has for a cloud's registry, if any.
func (k *keychain) ambient(ctx context.Context, host string) authn.AuthConfig {
	cloud, login := cloudOf(host)
	if login == nil {
		return authn.AuthConfig{}
	}
	return k.answers.get(ctx, host, func() (authn.AuthConfig, error) {
		config, err := k.loginWithin(ctx, login, host)
		if err != nil {
			// Not the error itself: the libraries quote what programs and servers told them.
			zerolog.Ctx(ctx).Debug().Str("registry", host).Bool("timed_out", errors.Is(err, context.DeadlineExceeded)).
				Msgf("no ambient %s credentials", cloud)
		}
		return config, err
	})
}

// loginWithin does not wait for a login past its time: Google's probe for its metadata server takes no context.
func (k *keychain) loginWithin(ctx context.Context, login cloudLogin, host string) (authn.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, k.cloudTimeout)
	defer cancel()
	var config authn.AuthConfig
	done := make(chan error, 1)
	go func() {
		var err error
		config, err = login(ctx, k.cloudClient, host)
		done <- err
	}()
	select {
	case err := <-done:
		return config, err
	case <-ctx.Done():
		return authn.AuthConfig{}, ctx.Err()
	}
}

// githubLogin uses $GITHUB_TOKEN.
func githubLogin(_ context.Context, _ *http.Client, host string) (authn.AuthConfig, error) {
	registry, err := name.NewRegistry(host)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	authenticator, err := github.Keychain.Resolve(registry)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	config, err := authenticator.Authorization()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return *config, nil
}

// googleLogin uses Application Default Credentials. It does not run gcloud,
// which is slow and writes logs; "gcloud auth configure-docker" makes it a helper.
func googleLogin(ctx context.Context, client *http.Client, _ string) (authn.AuthConfig, error) {
	if client != nil {
		ctx = context.WithValue(ctx, oauth2.HTTPClient, client)
	}
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return authn.AuthConfig{}, err
	}
	token, err := source.Token()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}

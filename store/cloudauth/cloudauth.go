// Package cloudauth logs in to the registries of AWS, Azure, Google and GitHub
// with the credentials that the machine already has, such as an instance role
// or $GITHUB_TOKEN. It is apart from package store because it links the clouds' SDKs.
package cloudauth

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

	"github.com/layerpatch/layerpatch/internal/interruptible"
)

// cloudTimeout bounds the wait for a metadata service, which off that cloud may never answer.
const cloudTimeout = 5 * time.Second

// A cloudLogin asks one cloud for a registry's credentials. A nil client is the library's own.
type cloudLogin func(ctx context.Context, client *http.Client, host string) (authn.AuthConfig, error)

// cloudOf returns the name and the login of the cloud that runs a registry, or nil. A host with a port is no cloud's.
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

// Keychain returns a keychain for the Keychain field of store.Options, or for
// go-containerregistry. It asks a cloud only about that cloud's own hosts: AWS
// about 123456789012.dkr.ecr.eu-west-1.amazonaws.com, for example, and nobody
// about registry.example. A machine without credentials gets anonymous access.
// It runs no program, writes no file and remembers no answer.
func Keychain() authn.Keychain { return keychain{timeout: cloudTimeout} }

type keychain struct {
	timeout time.Duration
	client  *http.Client // nil except in tests
}

// Resolve implements authn.Keychain.
func (k keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

// ResolveContext implements authn.ContextKeychain.
func (k keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	host := strings.TrimSuffix(strings.ToLower(target.RegistryStr()), ":443")
	cloud, login := cloudOf(host)
	if login == nil {
		return authn.Anonymous, nil
	}
	limited, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	// Google's probe for its metadata server takes no context.
	config, err := interruptible.Call(limited, func() (authn.AuthConfig, error) { return login(limited, k.client, host) })
	if err != nil {
		// The error is not logged: the SDKs quote answers, which may hold secrets.
		zerolog.Ctx(ctx).Debug().Str("registry", host).Bool("timed_out", errors.Is(err, context.DeadlineExceeded)).
			Msgf("no ambient %s credentials", cloud)
	}
	if err != nil || config == (authn.AuthConfig{}) {
		return authn.Anonymous, ctx.Err()
	}
	return authn.FromConfig(config), nil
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

// Package access finds what a registry asks of a client: credentials and TLS
// settings. It knows where Docker, Podman and the clouds keep them, and nothing
// of images. No error or log line of its own holds a secret.
package access

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Options are what the user said; the environment supplies the rest.
type Options struct {
	// Insecure accepts any server certificate.
	Insecure bool
	// AuthFile is a credentials file to use instead of Docker's and Podman's.
	AuthFile string
	// Creds is USER:PASSWORD. It is the answer for every registry that is asked about.
	Creds string
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
	// CertDir is used for every host, instead of its certs.d directories.
	CertDir string
}

// Access answers for any number of registries. It is safe for concurrent use.
type Access struct {
	keychain *keychain

	insecure bool
	given    certificates // from the options
	certsD   []string     // directories that hold a directory per host
}

// New reads the files that the user named, so that a mistake shows at once.
// All else is looked at only when a registry is asked about.
func New(opts Options) (*Access, error) {
	a := &Access{keychain: newKeychain(), insecure: opts.Insecure}
	if opts.Creds != "" {
		user, password, ok := strings.Cut(opts.Creds, ":")
		if !ok || user == "" {
			return nil, errors.New("credentials: want USER:PASSWORD")
		}
		a.keychain.creds = authn.AuthConfig{Username: user, Password: password}
	}
	if err := a.keychain.useFiles(opts.AuthFile); err != nil {
		return nil, err
	}
	if err := a.given.addOptions(opts); err != nil {
		return nil, err
	}
	if opts.CertDir == "" {
		a.certsD = certsDirs()
	}
	return a, nil
}

// Keychain returns the credentials, as an [authn.ContextKeychain] too. It takes the first of:
//
//  1. Options.Creds
//  2. Options.AuthFile, or else $REGISTRY_AUTH_FILE
//  3. without Options.AuthFile: $DOCKER_AUTH_CONFIG, Docker's config and
//     Podman's logins, where an entry for a repository beats one for its host
//  4. the ambient credentials of the cloud that runs the registry
//  5. anonymous access
func (a *Access) Keychain() authn.Keychain { return a.keychain }

// TLS returns a new configuration for HOST or HOST:PORT.
func (a *Access) TLS(host string) (*tls.Config, error) {
	certs, err := a.given.with(hostDirs(a.certsD, host))
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: certs.pool(), Certificates: certs.clients, InsecureSkipVerify: a.insecure}, nil
}

// Package access finds what a registry asks of a client: credentials and TLS
// settings. It knows where Docker and Podman keep them, and nothing
// of images. No error or log line of its own holds a secret.
package access

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// Options give credentials and certificates. The zero value uses Docker's and Podman's.
type Options struct {
	// Insecure allows plain HTTP and unverified TLS. Plain HTTP to loopback is always allowed.
	Insecure bool
	// AuthFile is a credentials file to use instead of Docker's and Podman's.
	AuthFile string
	// Creds is USER:PASSWORD. It is the answer for every registry that is asked about.
	Creds string
	// Keychain is asked about a registry for which no file has a login, as in
	// Resolve("ghcr.io"). Its answers are kept for two minutes. It may be nil.
	// Package cloudauth has the keychain of the clouds.
	Keychain authn.Keychain
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
	// CertDir holds *.crt, *.cert and *.key files for every host, in place of Docker's certs.d/HOST.
	CertDir string
}

// Access answers for any number of registries. It is safe for concurrent use.
type Access struct {
	opts Options

	creds   authn.AuthConfig
	named   []*authFile // by Options.AuthFile or $REGISTRY_AUTH_FILE
	usual   func() ([]*authFile, error)
	answers answers

	given  certificates // from the options
	certsD []string     // directories that hold a directory per host
}

// New reads the files that the user named, so that a mistake shows at once.
// All else is looked at only when a registry is asked about.
func New(opts Options) (*Access, error) {
	a := &Access{opts: opts, usual: sync.OnceValues(readUsualFiles)}
	if opts.Creds != "" {
		user, password, ok := strings.Cut(opts.Creds, ":")
		if !ok || user == "" {
			return nil, errors.New("credentials: want USER:PASSWORD")
		}
		a.creds = authn.AuthConfig{Username: user, Password: password}
	}
	if err := a.readNamedFile(); err != nil {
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

// Advice tells a user whom a registry has refused which credentials to check.
func (a *Access) Advice(repo name.Repository) string {
	const check = "check the repository's name and "
	switch {
	case a.opts.Creds != "":
		return check + "the user and password that were given"
	case a.opts.AuthFile != "":
		return fmt.Sprintf(check+"the entry for %s in %s", repo.RegistryStr(), a.opts.AuthFile)
	}
	return fmt.Sprintf(check+"your login to %s (docker login, podman login, REGISTRY_AUTH_FILE or the cloud's credentials)", repo.RegistryStr())
}

// TLS returns a new configuration for HOST or HOST:PORT.
func (a *Access) TLS(host string) (*tls.Config, error) {
	certs, err := a.given.with(hostDirs(a.certsD, host))
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: certs.pool(), Certificates: certs.clients, InsecureSkipVerify: a.opts.Insecure}, nil
}

package access

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// certificates are the authorities to trust and the identities to offer.
type certificates struct {
	authorities [][]byte // PEM
	clients     []tls.Certificate
}

// certsDirs lists where Podman and Docker (rootless, Desktop and engine) keep certs.d.
func certsDirs() []string {
	dirs := []string{
		under(configHome(), "containers", "certs.d"),
		under(configHome(), "docker", "certs.d"),
		under(DockerHome(), "certs.d"),
	}
	if runtime.GOOS == "windows" {
		return append(dirs, under(os.Getenv("ProgramData"), "docker", "certs.d"))
	}
	return append(dirs, "/etc/containers/certs.d", "/etc/docker/certs.d")
}

// hostDirs returns a host's directories in each certs.d that has one.
func hostDirs(certsD []string, host string) []string {
	if host = canonicalHost(host); runtime.GOOS == "windows" {
		host = strings.ReplaceAll(host, ":", "") // as Docker names them there
	}
	if !filepath.IsLocal(host) || filepath.Base(host) != host {
		return nil
	}
	var dirs []string
	for _, parent := range certsD {
		// A directory that only root can read belongs to the Docker engine, and is passed over.
		if _, err := os.ReadDir(under(parent, host)); err == nil {
			dirs = append(dirs, under(parent, host))
		}
	}
	return dirs
}

func (c *certificates) addOptions(opts Options) error {
	if opts.CAFile != "" {
		if err := c.addAuthority(opts.CAFile); err != nil {
			return err
		}
	}
	if opts.KeyFile != "" && opts.CertFile == "" {
		return errors.New("a client key needs its certificate")
	}
	if opts.CertFile != "" {
		// One file may hold both.
		if err := c.addClient(opts.CertFile, cmp.Or(opts.KeyFile, opts.CertFile)); err != nil {
			return err
		}
	}
	if opts.CertDir != "" {
		return errors.Join(c.addDir(opts.CertDir)...)
	}
	return nil
}

// with returns c and the certificates of certs.d directories, except those that only root can read.
func (c *certificates) with(dirs []string) (*certificates, error) {
	all := &certificates{slices.Clone(c.authorities), slices.Clone(c.clients)}
	for _, dir := range dirs {
		for _, err := range all.addDir(dir) {
			if err != nil && !errors.Is(err, os.ErrPermission) {
				return nil, err
			}
		}
	}
	return all, nil
}

// addDir reads NAME.crt as authorities, and NAME.cert with NAME.key as a client certificate.
func (c *certificates) addDir(dir string) []error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return []error{fmt.Errorf("certificate directory: %w", err)}
	}
	var errs []error
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch stem := strings.TrimSuffix(path, filepath.Ext(path)); filepath.Ext(path) {
		case ".crt":
			errs = append(errs, c.addAuthority(path))
		case ".cert":
			errs = append(errs, c.addClient(path, stem+".key"))
		case ".key":
			if _, err := os.Stat(stem + ".cert"); err != nil {
				errs = append(errs, fmt.Errorf("client key %s has no certificate: %w", path, err))
			}
		}
	}
	return errs
}

func (c *certificates) addAuthority(path string) error {
	pem, err := readText(path)
	if err != nil {
		return fmt.Errorf("CA certificate: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(pem) {
		return fmt.Errorf("CA certificate %s: no certificate in PEM form", path)
	}
	c.authorities = append(c.authorities, pem)
	return nil
}

func (c *certificates) addClient(certFile, keyFile string) error {
	cert, err := readText(certFile)
	if err != nil {
		return fmt.Errorf("client certificate: %w", err)
	}
	key, err := readText(keyFile)
	if err != nil {
		return fmt.Errorf("client key: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("client certificate %s with key %s: %w", certFile, keyFile, err)
	}
	c.clients = append(c.clients, pair)
	return nil
}

// pool returns the system's authorities and ours, or nil for the system's alone.
func (c *certificates) pool() *x509.CertPool {
	if len(c.authorities) == 0 {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, pem := range c.authorities {
		pool.AppendCertsFromPEM(pem)
	}
	return pool
}

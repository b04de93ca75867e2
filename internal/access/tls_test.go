package access

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
)

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// mutualServer starts a server that demands one client certificate, and returns the PEM that a client needs.
func mutualServer(t *testing.T) (host, ca, cert, key string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(private)
	cert, key = pemOf("CERTIFICATE", der), pemOf("PRIVATE KEY", keyDER)
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AppendCertsFromPEM([]byte(cert))
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), pemOf("CERTIFICATE", server.Certificate().Raw), cert, key
}

// connect reaches host with the settings for settingsOf.
func connect(a *Access, settingsOf, host string) error {
	config, err := a.TLS(settingsOf)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get("https://" + host)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestCertificateOptions(t *testing.T) {
	m := newMachine(t)
	host, ca, cert, key := mutualServer(t)
	caFile := m.write("dir/ca.crt", "\ufeff"+strings.ReplaceAll(ca, "\n", "\r\n"))
	certFile, keyFile := m.write("dir/me.cert", cert), m.write("dir/me.key", key)
	for opts, want := range map[Options]bool{
		{CAFile: caFile}:                                          false,
		{CertFile: certFile, KeyFile: keyFile}:                    false,
		{CAFile: caFile, CertFile: certFile, KeyFile: keyFile}:    true,
		{Insecure: true, CertFile: m.write("both.pem", key+cert)}: true,
		{CertDir: m.path("dir")}:                                  true,
	} {
		if err := connect(m.access(opts), host, host); (err == nil) != want {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func TestCertsDirectoriesServeOnlyTheirHost(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory's name cannot hold a colon")
	}
	host, ca, cert, key := mutualServer(t)
	for _, parent := range []string{".docker/certs.d/", ".config/docker/certs.d/", ".config/containers/certs.d/"} {
		m := newMachine(t)
		m.write(parent+host+"/ca.crt", ca)
		m.write(parent+host+"/client.cert", cert)
		m.write(parent+host+"/client.key", key)
		a := m.access(Options{})
		if err := connect(a, host, host); err != nil {
			t.Errorf("%s: %v", parent, err)
		}
		for _, other := range []string{"registry.example", "x/../" + host} {
			if config, err := a.TLS(other); err != nil || config.RootCAs != nil || len(config.Certificates) > 0 {
				t.Errorf("%s got the settings of %s, or %v", other, host, err)
			}
		}
	}
}

func TestCertificateMistakes(t *testing.T) {
	m := newMachine(t)
	_, ca, _, key := mutualServer(t)
	keyFile := m.write("dir/me.key", key)
	for want, opts := range map[string]Options{
		"no certificate in PEM form": {CAFile: keyFile},
		"absent.crt":                 {CAFile: m.path("absent.crt")},
		"needs its certificate":      {KeyFile: keyFile},
		"does not match":             {CertFile: m.write("other.cert", ca), KeyFile: keyFile},
		"me.key has no certificate":  {CertDir: m.path("dir")},
		"certificate directory":      {CertDir: m.path("absent")},
	} {
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

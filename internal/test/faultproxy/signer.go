package faultproxy

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// SecretPrefix starts every token and every address's signature, so that a test can search output for them.
const SecretPrefix = "faultproxy-secret-"

// A signer hands out secrets that stand for rights, for a while.
type signer struct {
	mu      sync.Mutex
	permits map[string]permit
}

type permit struct {
	rights []string
	until  time.Time
}

func newSigner() *signer { return &signer{permits: map[string]permit{}} }

func (s *signer) issue(rights []string, life time.Duration) string {
	secret := SecretPrefix + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.permits[secret] = permit{rights, time.Now().Add(life)}
	return secret
}

// Expire ends the life of every token and signed address so far.
func (p *Proxy) Expire() {
	p.signer.mu.Lock()
	defer p.signer.mu.Unlock()
	clear(p.signer.permits)
}

// redeem returns the rights of a secret that is still good.
func (p *Proxy) redeem(secret string) (rights []string, valid bool) {
	p.signer.mu.Lock()
	permit := p.signer.permits[secret]
	p.signer.mu.Unlock()
	if time.Now().Before(permit.until) {
		return permit.rights, true
	}
	if secret != "" {
		p.count(func(s *Stats) { s.Expired++ })
	}
	return nil, false
}

// signedAddress returns the CDN's address for a path and its query.
func (p *Proxy) signedAddress(u *url.URL) string {
	query := u.Query()
	query.Set("signature", p.signer.issue([]string{u.Path}, cmp.Or(p.opts.AddressLife, time.Hour)))
	return p.cdn.URL + u.Path + "?" + query.Encode()
}

func (p *Proxy) serveCDN(x *exchange) {
	signature := x.r.URL.Query().Get("signature")
	if paths, _ := p.redeem(signature); !slices.Contains(paths, x.r.URL.Path) {
		x.w.WriteHeader(http.StatusForbidden) // with the signature in the body, as S3 has it
		fmt.Fprintf(x.w, "<Error><Code>AccessDenied</Code><Signature>%s</Signature></Error>", signature)
		return
	}
	x.forward()
}

// Package reghttp speaks the OCI distribution protocol over a network that fails.
//
// Every call goes down through the same three steps:
//
//	retry.go    decides what is worth another try, and pauses
//	request.go  signs in (auth.go, login.go), renews tokens and follows redirects
//	wire.go     pools connections, times out stalls (stall.go) and obeys rate limits
//
// The package moves bytes. It neither parses nor verifies manifests and blobs.
package reghttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// DefaultStallTimeout is how long a connection may be silent unless Options say otherwise.
const DefaultStallTimeout = 30 * time.Second

// Access supplies what a registry asks of a client. Package access implements it.
type Access interface {
	// Credentials are zero for anonymous access. Refresh asks for none that are remembered.
	Credentials(ctx context.Context, repo name.Repository, refresh bool) (authn.AuthConfig, error)
	// TLS returns the configuration for a HOST[:PORT].
	TLS(host string) (*tls.Config, error)
	// Advice tells a user whom a registry has refused which credentials to check.
	Advice(repo name.Repository) string
}

// Options say how to reach registries.
type Options struct {
	Access Access
	// Insecure allows plain HTTP beyond loopback.
	Insecure     bool
	UserAgent    string
	StallTimeout time.Duration
}

// A Client shares connections and tokens between its repositories.
// It is safe for concurrent use, as they are.
type Client struct {
	opts  Options
	wire  *wire
	parts *partBudget
	hosts table[string, *host]
}

// New returns a client. It makes no request.
func New(opts Options) *Client {
	opts.StallTimeout = cmp.Or(opts.StallTimeout, DefaultStallTimeout)
	return &Client{opts: opts, wire: newWire(opts), parts: newPartBudget()}
}

// A Repository is one repository, with the right to pull from it or to push to it too.
type Repository struct {
	name       name.Repository
	host       *host
	scope      string
	pushDenial lazy[error] // a nil error if pushes are allowed
}

// Pull returns a repository to read from.
func (c *Client) Pull(repo name.Repository) *Repository { return c.repository(repo, "pull") }

// Push returns a repository to read from and write to.
func (c *Client) Push(repo name.Repository) *Repository { return c.repository(repo, "pull,push") }

func (c *Client) repository(repo name.Repository, actions string) *Repository {
	h := c.hosts.get(repo.RegistryStr(), func() *host { return &host{Client: c, name: repo.RegistryStr()} })
	scope := repo.Scope(actions)
	return h.repositories.get(scope, func() *Repository { return &Repository{name: repo, host: h, scope: scope} })
}

// A table makes each of its values once, on first use.
type table[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (t *table[K, V]) get(key K, create func() V) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, ok := t.values[key]
	if !ok {
		if t.values == nil {
			t.values = map[K]V{}
		}
		value = create()
		t.values[key] = value
	}
	return value
}

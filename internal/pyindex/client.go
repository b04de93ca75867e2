// Package pyindex finds wheels in package indexes (PEP 503 and 691) and in
// directories, and fetches them, verified, through a cache. It knows nothing of
// what they are installed into.
//
// A URL may hold a password or a token, so no error or log has more of one than its host.
package pyindex

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

// Sources are the places to look for wheels, as pip's options of these names give them.
type Sources struct {
	IndexURL       string
	ExtraIndexURLs []string
	FindLinks      []string // directories, and pages of links
	NoIndex        bool     // use only FindLinks
	TrustedHosts   []string // HOST or HOST:PORT, reached without TLS or without verifying it
}

// With returns s and more. The IndexURL of more wins.
func (s Sources) With(more Sources) Sources {
	return Sources{
		IndexURL:       cmp.Or(more.IndexURL, s.IndexURL),
		ExtraIndexURLs: slices.Concat(s.ExtraIndexURLs, more.ExtraIndexURLs),
		FindLinks:      slices.Concat(s.FindLinks, more.FindLinks),
		NoIndex:        s.NoIndex || more.NoIndex,
		TrustedHosts:   slices.Concat(s.TrustedHosts, more.TrustedHosts),
	}
}

// Options say how to reach wheels. They add to pip's own settings: its variables and pip.conf.
type Options struct {
	Sources
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// Cache keeps downloads between runs.
	Cache Cache
	// StallTimeout is how long a connection may be silent. Zero means 30 seconds.
	StallTimeout time.Duration
	UserAgent    string
	// Watch, if set, wraps each download of a wheel, of which size bytes are to come.
	Watch func(file string, size int64, r io.ReadCloser) io.ReadCloser
}

// A Client reads each page and each wheel once, however many callers ask for
// it, and keeps the wheels open. It is safe for concurrent use.
type Client struct {
	opts  Options
	setup func() (*web, error)
	pages memo[[]Link]
	files memo[*File]
}

// New returns a client. It reads no setting and makes no request until it is asked for something remote.
func New(opts Options) *Client {
	opts.StallTimeout = cmp.Or(opts.StallTimeout, 30*time.Second)
	return &Client{opts: opts, setup: sync.OnceValues(func() (*web, error) { return newWeb(opts) })}
}

// With returns a client that also uses more sources, such as those of a requirements file.
func (c *Client) With(more Sources) *Client {
	opts := c.opts
	opts.Sources = opts.With(more)
	return New(opts)
}

// A memo has one caller fetch each value while the others wait. It keeps no failure.
type memo[V any] struct{ slots sync.Map }

type slot[V any] struct {
	turn  chan struct{}
	value V
	known bool
}

func (m *memo[V]) get(ctx context.Context, key string, fetch func() (V, error)) (value V, err error) {
	stored, _ := m.slots.LoadOrStore(key, &slot[V]{turn: make(chan struct{}, 1)})
	s := stored.(*slot[V])
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if !s.known {
		s.value, err = fetch()
		s.known = err == nil
	}
	return s.value, err
}

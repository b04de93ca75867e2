package mirror

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

// DefaultJobs is how many images are patched at once unless Options say otherwise.
const DefaultJobs = 4

// tagsAtOnce is high because most of a tag's time is spent waiting for small answers.
const tagsAtOnce = 32

// Options say how to run a config.
type Options struct {
	Source, Destination *store.Client
	// Cache keeps scans between runs. Without one that can be written, the run has a temporary one.
	Cache layer.Cache
	// Jobs is how many images are patched at once, and how many layers are scanned.
	Jobs  int
	Shard Shard
	// DryRun finds the tags that have work left, and neither reads a layer nor writes.
	DryRun bool
	// Reports keeps the patcher's report for each tag.
	Reports bool
}

type run struct {
	Options
	patchers map[*entry]*patch.Patcher
	patching *semaphore.Weighted
	// relays are the destinations of failed tags. They stay open, as one may be uploading a layer that other tags need.
	relays []*store.Destination
	mu     sync.Mutex
	// recordLocks has a *sync.Mutex for each record, since two groups can have one result.
	recordLocks sync.Map
}

func (r *run) keepRelay(relay *store.Destination) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.relays = append(r.relays, relay)
}

func (r *run) closeRelays() {
	for _, relay := range r.relays {
		relay.Close()
	}
}

// Run brings the shard's tags up to date, and returns them in the config's order.
// A tag that fails has its own Err. An error means that the run was refused before
// any write, or interrupted.
func (c *Config) Run(ctx context.Context, opts Options) ([]*Tag, error) {
	cache, discard := usableCache(ctx, opts.Cache)
	defer discard()
	patchers, err := c.patchers(layer.NewScanner(cache, opts.Jobs))
	if err != nil {
		return nil, err
	}
	r := &run{Options: opts, patchers: patchers, patching: semaphore.NewWeighted(int64(cmp.Or(opts.Jobs, DefaultJobs)))}
	defer r.closeRelays()

	tags, err := r.plan(ctx, c.entries)
	if err != nil {
		return nil, err
	}
	each(ctx, withStatus(tags, Pending), func(_ int, t *Tag) {
		if err := r.check(ctx, t); err != nil {
			t.fail(ctx, err)
		}
	})
	each(ctx, groupsOf(tags), func(_ int, g group) { r.work(ctx, g) })
	return slices.DeleteFunc(tags, func(t *Tag) bool { return t.elsewhere }), context.Cause(ctx)
}

// patchers returns one Patcher for each entry, so that a tag gains from the work on those before it.
func (c *Config) patchers(scanner *layer.Scanner) (_ map[*entry]*patch.Patcher, err error) {
	patchers := map[*entry]*patch.Patcher{}
	for _, e := range c.entries {
		opts := e.options
		opts.Scanner = scanner
		if patchers[e], err = patch.New(opts); err != nil {
			return nil, err
		}
	}
	return patchers, nil
}

func withStatus(tags []*Tag, status Status) []*Tag {
	return slices.DeleteFunc(slices.Clone(tags), func(t *Tag) bool { return t.Status != status })
}

// each calls f for many items at once, and starts no more once ctx has ended.
func each[T any](ctx context.Context, items []T, f func(int, T)) {
	var calls errgroup.Group
	calls.SetLimit(tagsAtOnce)
	for i, item := range items {
		if ctx.Err() != nil {
			break
		}
		calls.Go(func() error { f(i, item); return nil })
	}
	_ = calls.Wait() // f has no error to return
}

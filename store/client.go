// Package store reads and writes images where they live: in registries, OCI
// layouts, archives and a Docker engine. It knows nothing of what is inside a layer.
//
// A [Source] is an image or index that was resolved once and is read by digest.
// A [Destination] takes blobs at any time, and changes no tag before
// [Destination.Commit]. Manifests and configs pass through byte for byte.
//
// Transfers are made for layers of many gigabytes: downloads and uploads resume
// after a cut, a slow download is split into ranges, rate limits are obeyed, and
// blobs are mounted within a registry. With [Destination.Relay], a layer that a
// patch has to scan is uploaded from the same download.
//
// Logins come from Docker's and Podman's files. For those of AWS, Azure and Google,
// set Keychain in [Options] to the one of package cloudauth. Warnings go to the
// zerolog logger in the context, if there is one.
package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/semaphore"

	"github.com/layerpatch/layerpatch/internal/access"
	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/engine"
	"github.com/layerpatch/layerpatch/internal/reghttp"
)

const defaultJobs = 8

// A Client shares connections, tokens and uploads between all that it opens.
// It is safe for concurrent use.
type Client struct {
	opts         Options
	registries   *reghttp.Client
	jobs         *semaphore.Weighted
	smallUploads *semaphore.Weighted
	ledger       *ledger

	engineMu sync.Mutex
	engine   *engine.Engine // nil until it is needed
}

// New returns a client. It makes no request.
func New(opts Options) (*Client, error) {
	keys, err := access.New(opts.Access)
	if err != nil {
		return nil, err
	}
	jobs, smallUploads := int64(defaultJobs), int64(math.MaxInt64)
	if opts.Jobs > 0 {
		jobs, smallUploads = int64(opts.Jobs), descriptor.SmallAtOnce(opts.Jobs)
	}
	opts.UserAgent = cmp.Or(opts.UserAgent, "layerpatch")
	return &Client{
		opts: opts,
		registries: reghttp.New(reghttp.Options{
			Access: keys, Insecure: opts.Insecure,
			UserAgent: opts.UserAgent, StallTimeout: max(opts.StallTimeout, 0),
		}),
		jobs:         semaphore.NewWeighted(jobs),
		smallUploads: semaphore.NewWeighted(smallUploads),
		ledger:       newLedger(),
	}, nil
}

// Head returns the digest that an image in a registry has now, or fails with
// ErrNotFound. It asks by HEAD, which does not count as a pull.
func (c *Client) Head(ctx context.Context, ref Ref) (v1.Hash, error) {
	if ref.Transport != Registry {
		return v1.Hash{}, fmt.Errorf("%s is not in a registry", ref)
	}
	return c.registries.Pull(ref.Name.Context()).Head(ctx, ref.Name.Identifier())
}

// Tags returns all tags of a repository, sorted.
func (c *Client) Tags(ctx context.Context, repo name.Repository) ([]string, error) {
	return c.registries.Pull(repo).Tags(ctx)
}

// startRead waits until a blob may be read, and returns the call that ends the job.
func (c *Client) startRead(ctx context.Context, desc v1.Descriptor) (end func(), err error) {
	if descriptor.IsSmall(desc.Size) {
		return func() {}, nil
	}
	return acquire(ctx, c.jobs)
}

// startUpload waits until a blob may be written, and returns the call that ends the job.
func (c *Client) startUpload(ctx context.Context, desc v1.Descriptor) (end func(), err error) {
	if descriptor.IsSmall(desc.Size) {
		return acquire(ctx, c.smallUploads)
	}
	return acquire(ctx, c.jobs)
}

func acquire(ctx context.Context, slots *semaphore.Weighted) (release func(), err error) {
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { slots.Release(1) }, nil
}

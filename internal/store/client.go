// Package store reads and writes images where they live: in registries, OCI
// layouts and archives. It knows nothing of what is inside a layer.
//
// A [Source] is an image or index that was resolved once and is read by digest.
// A [Destination] takes blobs at any time, and changes no tag before
// [Destination.Commit]. Manifests and configs pass through byte for byte.
package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/semaphore"

	"github.com/layerpatch/layerpatch/internal/store/access"
	"github.com/layerpatch/layerpatch/internal/store/reghttp"
)

// A Client shares connections, tokens and uploads between all that it opens.
// It is safe for concurrent use.
type Client struct {
	opts       Options
	registries *reghttp.Client
	jobs       *semaphore.Weighted
	ledger     *ledger
}

// New returns a client. It makes no request.
func New(opts Options) (*Client, error) {
	keys, err := access.New(access.Options{
		Insecure: opts.Insecure, AuthFile: opts.AuthFile, Creds: opts.Creds,
		CAFile: opts.CAFile, CertFile: opts.CertFile, KeyFile: opts.KeyFile, CertDir: opts.CertDir,
	})
	if err != nil {
		return nil, err
	}
	return &Client{
		opts: opts,
		registries: reghttp.New(reghttp.Options{
			Keychain: keys.Keychain(), TLS: keys.TLS, Advice: opts.advice, Insecure: opts.Insecure,
			UserAgent: cmp.Or(opts.UserAgent, "layerpatch"), StallTimeout: max(opts.StallTimeout, 0),
		}),
		jobs:   semaphore.NewWeighted(int64(cmp.Or(max(opts.Jobs, 0), DefaultJobs))),
		ledger: newLedger(),
	}, nil
}

// advice says where the credentials that a registry refused came from.
func (o Options) advice(repo name.Repository) string {
	const check = "check the repository's name and "
	switch {
	case o.Creds != "":
		return check + "the user and password that were given"
	case o.AuthFile != "":
		return fmt.Sprintf(check+"the entry for %s in %s", repo.RegistryStr(), o.AuthFile)
	}
	return fmt.Sprintf(check+"your login to %s (docker login, podman login, REGISTRY_AUTH_FILE or the cloud's credentials)", repo.RegistryStr())
}

// Head returns the digest that ref has now, or fails with ErrNotFound.
// It asks a registry by HEAD, which does not count as a pull.
func (c *Client) Head(ctx context.Context, ref Ref) (v1.Hash, error) {
	if ref.Transport == Registry {
		return c.registries.Pull(ref.Name.Context()).Head(ctx, ref.Name.Identifier())
	}
	r, err := openFile(ctx, ref, c.opts)
	if err != nil {
		return v1.Hash{}, err
	}
	defer r.Close()
	desc, err := r.resolve(ctx)
	return desc.Digest, err
}

// Tags returns all tags of a repository, sorted.
func (c *Client) Tags(ctx context.Context, repo name.Repository) ([]string, error) {
	return c.registries.Pull(repo).Tags(ctx)
}

// startJob waits until a blob may be transferred, and returns the call that ends the job.
func (c *Client) startJob(ctx context.Context, desc v1.Descriptor) (end func(), err error) {
	if desc.Size <= reghttp.SmallBlob {
		return func() {}, nil
	}
	if err := c.jobs.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { c.jobs.Release(1) }, nil
}

// Package engine reads and writes the images of a Docker engine, or of Podman's
// socket, which has the same API. That API moves an image only as a whole archive,
// so the package's job is to move as few archives, and as little of them, as it can.
// It knows nothing of what is in a layer.
package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/moby/client"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// Prefix starts the references to images in an engine.
const Prefix = "docker-daemon"

// An Engine is a connection to one engine. It is safe for concurrent use.
type Engine struct {
	api     *client.Client
	host    string
	version string

	mu sync.Mutex
	// sources has the diff IDs of each image that was opened.
	sources [][]string
}

// Connect finds the engine as the docker command does, and fails if it does not answer.
func Connect(ctx context.Context, userAgent string) (*Engine, error) {
	at, err := findEndpoint()
	if err != nil {
		return nil, err
	}
	options, err := at.options()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.origin, err)
	}
	api, err := client.New(append(options, client.WithUserAgent(userAgent))...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.origin, err)
	}
	ping, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	if client.IsErrConnectionFailed(err) {
		return nil, fmt.Errorf("no Docker engine answers at %s, from %s (%w); start one, or set DOCKER_HOST to its socket or Podman's", at.host, at.origin, err)
	} else if err != nil {
		return nil, fmt.Errorf("the Docker engine at %s: %w", at.host, err)
	}
	return &Engine{api: api, host: at.host, version: ping.APIVersion}, nil
}

// Origin names the engine to a cache of scans.
func (e *Engine) Origin() string { return Prefix + " " + e.host }

// Platform returns the platform whose images the engine runs.
func (e *Engine) Platform(ctx context.Context) (v1.Platform, error) {
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	return v1.Platform{OS: version.Os, Architecture: version.Arch}, err
}

// inspect returns an image's ID and the diff IDs of its layers, or fails with descriptor.ErrNotFound.
func (e *Engine) inspect(ctx context.Context, name string) (id v1.Hash, diffIDs []string, err error) {
	image, err := e.api.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		err = fmt.Errorf("%w in the engine at %s", descriptor.ErrNotFound, e.host)
	}
	if err == nil {
		id, err = v1.NewHash(image.ID)
	}
	if err != nil {
		return id, nil, fmt.Errorf("%s:%s: %w", Prefix, name, err)
	}
	return id, image.RootFS.Layers, nil
}

// Package testregistry runs real registries on loopback, for tests and benchmarks.
package testregistry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Program is the name of the usual server: Distribution 2, as Debian has it.
const Program = string(Distribution2)

// A Registry is a running server. It speaks plain HTTP and asks for no credentials.
type Registry struct {
	// Host is 127.0.0.1:PORT.
	Host string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the usual server, or Distribution 3 if LAYERPATCH_TEST_REGISTRY is distribution3.
func Start(ctx context.Context, dir string) (*Registry, error) {
	return cmp.Or(Server(os.Getenv("LAYERPATCH_TEST_REGISTRY")), Distribution2).Start(ctx, dir)
}

// Start runs a server until Close or the end of ctx. Its images, config and
// log are in dir, where a later server finds the images again.
func (s Server) Start(ctx context.Context, dir string) (r *Registry, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for range 3 { // another process may take the port before the server does
		if r, err = s.start(ctx, dir); err == nil {
			break
		}
	}
	return r, err
}

func (s Server) start(ctx context.Context, dir string) (*Registry, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Registry{Host: listener.Addr().String(), exited: make(chan struct{})}
	listener.Close()

	args, err := s.args(dir, r.Host)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	r.cmd = exec.CommandContext(ctx, string(s), args...)
	r.cmd.Stdout, r.cmd.Stderr = log, log
	// Distribution would take REGISTRY_AUTH_FILE and the like for its own settings, and version 3 would send traces.
	r.cmd.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = r.cmd.Wait() // it only ever ends by being killed, or with a line in the log
		close(r.exited)
	}()
	if err := r.await(); err != nil {
		r.Close()
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s %w: %s", s, err, strings.TrimSpace(string(text)))
	}
	return r, nil
}

func (r *Registry) await() error {
	client := http.Client{Timeout: time.Second}
	deadline := time.After(30 * time.Second)
	for {
		if resp, err := client.Get("http://" + r.Host + "/v2/"); err == nil {
			return resp.Body.Close()
		}
		select {
		case <-r.exited:
			return errors.New("has exited")
		case <-deadline:
			return errors.New("does not answer")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// PID returns the server's process ID.
func (r *Registry) PID() int { return r.cmd.Process.Pid }

// Close ends the server and waits for it.
func (r *Registry) Close() {
	_ = r.cmd.Process.Kill() // which fails only if it has already ended
	<-r.exited
}

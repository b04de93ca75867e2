// Package uv has the program uv choose versions. It knows neither images nor indexes.
//
// uv cannot know what an image has installed, or which wheels run there. So it
// is given an index of its own, on loopback, with just the releases that a
// [Catalog] offers, each as a pure wheel whose markers are evaluated already.
// It never sees a credential, and reaches no other server.
package uv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// ErrMissing means that there is no uv to call.
var ErrMissing = errors.New("uv is not on PATH")

// ErrUnusable is a catalog's answer for a release that turns out not to be installable.
var ErrUnusable = errors.New("the release cannot be installed")

// An UnsolvableError is uv's account of why no choice meets the requirements.
type UnsolvableError string

func (e UnsolvableError) Error() string { return string(e) }

// A Catalog is the releases to choose from. It is called concurrently.
type Catalog interface {
	Releases(ctx context.Context, project string) ([]Release, error)
	// Requires returns what a release needs, by extra. The key "" is for the release itself.
	Requires(ctx context.Context, project string, version pyspec.Version) (map[string][]pyspec.Requirement, error)
}

// A Release is a version that can be had.
type Release struct {
	Version pyspec.Version
	Yanked  bool // so that only a pin chooses it
}

// A Problem is what to solve. Markers in it are ignored.
type Problem struct {
	Catalog      Catalog
	Requirements []pyspec.Requirement
	Constraints  []pyspec.Requirement
	// Preferred versions are kept where they serve.
	Preferred map[string]pyspec.Version
	Pre       bool
}

// Solve returns a version for each package that the requirements need.
func Solve(ctx context.Context, p Problem) (map[string]pyspec.Version, error) {
	program, err := exec.LookPath("uv")
	if err != nil {
		return nil, ErrMissing
	}
	dir, err := os.MkdirTemp("", "layerpatch-uv-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := p.write(dir); err != nil {
		return nil, err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	index := newIndex(p.Catalog, fail)
	server := &http.Server{Handler: index, BaseContext: func(net.Listener) context.Context { return ctx }}
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	defer func() { server.Close(); <-served }()

	cmd := exec.CommandContext(ctx, program, "pip", "compile", "wanted.in", "--constraint", "constraints.in", "--output-file", "chosen.txt",
		"--quiet", "--color", "never", "--no-header", "--no-annotate", "--no-config", "--cache-dir", "cache", "--no-python-downloads", "--no-build",
		"--index-url", "http://"+listener.Addr().String()+index.root)
	if p.Pre {
		cmd.Args = append(cmd.Args, "--prerelease", "allow")
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, environment(), &stderr
	err = cmd.Run()
	account := strings.Join(strings.Fields(stderr.String()), " ")
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case cmd.ProcessState.ExitCode() == 1: // any other failure is 2
		return nil, UnsolvableError(account)
	case err != nil:
		return nil, fmt.Errorf("uv: %w: %s", err, account)
	}
	return readChoice(filepath.Join(dir, "chosen.txt"))
}

// environment is ours without what would send uv to other indexes, or through a proxy.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "UV_") || strings.HasSuffix(name, "_PROXY")
	})
	return append(env, "NO_PROXY=127.0.0.1", "UV_HTTP_TIMEOUT=3600") // an answer may wait for a download
}

func (p Problem) write(dir string) error {
	files := map[string][]byte{"wanted.in": nil, "constraints.in": nil, "chosen.txt": nil}
	for _, r := range p.Requirements {
		files["wanted.in"] = fmt.Appendln(files["wanted.in"], r)
	}
	for _, r := range p.Constraints {
		files["constraints.in"] = fmt.Appendln(files["constraints.in"], r.Name+r.Range.String())
	}
	for name, version := range p.Preferred { // uv prefers what its output file has
		files["chosen.txt"] = fmt.Appendf(files["chosen.txt"], "%s==%s\n", name, version)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func readChoice(file string) (map[string]pyspec.Version, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	chosen := map[string]pyspec.Version{}
	for pin := range strings.FieldsSeq(string(text)) {
		name, version, _ := strings.Cut(pin, "==")
		if chosen[name], err = pyspec.ParseVersion(version); err != nil {
			return nil, fmt.Errorf("uv answered %q, which is no pin", pin)
		}
	}
	return chosen, nil
}

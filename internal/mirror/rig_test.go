package mirror

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/store"
)

const site = "opt/venv/lib/python3.12/site-packages"

// torchImage has torch in a layer that all such images share, and a note in another.
func torchImage(note string) v1.Image {
	return testimage.Image(testimage.Torch(site), []testimage.Entry{testimage.File("note", note)})
}

func plainImage(note string) v1.Image {
	return testimage.Image([]testimage.Entry{testimage.File("note", note)})
}

// A server is a registry that keeps a log, and lets a test step in.
type server struct {
	host string

	mu       sync.Mutex
	requests []string
	// refuse sees each request first, and returns a status to answer it with, or 0.
	refuse func(*http.Request) int
}

func newServer(t *testing.T) *server {
	t.Helper()
	s := &server{}
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "layerpatch") {
			s.mu.Lock()
			s.requests = append(s.requests, r.Method+" "+r.URL.String())
			refuse := s.refuse
			s.mu.Unlock()
			if refuse != nil {
				if status := refuse(r); status != 0 {
					w.WriteHeader(status)
					return
				}
			}
		}
		inner.ServeHTTP(w, r)
	}))
	t.Cleanup(running.Close)
	s.host = strings.TrimPrefix(running.URL, "http://")
	return s
}

func (s *server) intercept(refuse func(*http.Request) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuse = refuse
}

// peek returns a request's body, and leaves it to be read again.
func peek(req *http.Request) []byte {
	body, _ := io.ReadAll(req.Body) // the registry refuses what is cut short
	req.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// count returns how many of the last run's requests have a method, and text in their address.
func (s *server) count(method, text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, method+" ") && strings.Contains(request, text) {
			n++
		}
	}
	return n
}

func (s *server) push(t *testing.T, repoAndTag string, artifact remote.Taggable) {
	t.Helper()
	ref, err := name.ParseReference(s.host + "/" + repoAndTag)
	must(t, err)
	must(t, remote.Push(ref, artifact))
}

func (s *server) image(t *testing.T, repoAndTag string) v1.Image {
	t.Helper()
	img, err := crane.Pull(s.host + "/" + repoAndTag)
	must(t, err)
	return img
}

// digests returns the tags of "app" except those of records and signatures, and none if it does not exist.
func (s *server) digests(t *testing.T) map[string]string {
	t.Helper()
	tags, _ := crane.ListTags(s.host + "/app")
	digests := map[string]string{}
	for _, tag := range slices.DeleteFunc(tags, attachment.MatchString) {
		var err error
		digests[tag], err = crane.Digest(s.host + "/app:" + tag)
		must(t, err)
	}
	return digests
}

// A rig mirrors from one registry to another. Each run starts with nothing, like a fresh machine.
type rig struct {
	*testing.T
	src, dst *server
	dir      string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return &rig{t, newServer(t), newServer(t), t.TempDir()}
}

// app is an entry from and to the repository "app", with more keys.
func app(keys string) string { return "{from: SRC/app, to: DST/app, " + keys + "}" }

func (r *rig) write(name, text string) string {
	r.Helper()
	path := filepath.Join(r.dir, name)
	must(r.T, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (r *rig) try(ctx context.Context, opts Options, entries ...string) ([]*Tag, error) {
	r.Helper()
	text := "version: 1\nmirrors:\n- " + strings.Join(entries, "\n- ")
	config, err := Load(r.write("mirror.yaml", strings.NewReplacer("SRC", r.src.host, "DST", r.dst.host).Replace(text)), nil)
	must(r.T, err)
	opts.Source, err = store.New(store.Options{Access: store.Access{AuthFile: r.write("auth.json", "{}")}})
	must(r.T, err)
	opts.Destination = opts.Source
	for _, s := range []*server{r.src, r.dst} {
		s.mu.Lock()
		s.requests = nil
		s.mu.Unlock()
	}
	return config.Run(ctx, opts)
}

// logged returns a run's tags and its log.
func (r *rig) logged(entries ...string) ([]*Tag, string) {
	r.Helper()
	var text strings.Builder
	tags, err := r.try(zerolog.New(zerolog.SyncWriter(&text)).WithContext(r.Context()), Options{}, entries...)
	must(r.T, err)
	return tags, text.String()
}

// outcome is a run's tags, by their names in the destination.
type outcome struct {
	t    *testing.T
	tags map[string]*Tag
}

func (r *rig) run(entries ...string) outcome { r.Helper(); return r.runWith(Options{}, entries...) }

func (r *rig) runWith(opts Options, entries ...string) outcome {
	r.Helper()
	tags, err := r.try(r.Context(), opts, entries...)
	must(r.T, err)
	o := outcome{r.T, map[string]*Tag{}}
	for _, t := range tags {
		o.tags[t.to] = t
	}
	return o
}

type statuses = map[string]Status

func (o outcome) want(want statuses) map[string]*Tag {
	o.t.Helper()
	got, errs := statuses{}, map[string]error{}
	for name, t := range o.tags {
		got[name], errs[name] = t.Status, t.Err
	}
	if !maps.Equal(got, want) {
		o.t.Fatalf("got  %v\nwant %v\nerrors: %v", got, want, errs)
	}
	return o.tags
}

// wantIdle checks that the last run pulled nothing from the source, and wrote nothing.
func (r *rig) wantIdle() {
	r.Helper()
	if r.src.count("GET", "/blobs/")+r.src.count("GET", "/manifests/")+r.dst.count("GET", "/blobs/")+r.dst.count("PUT", "")+r.dst.count("POST", "") > 0 {
		r.Fatalf("the run was not idle:\nsource: %q\ndestination: %q", r.src.requests, r.dst.requests)
	}
}

func digest(t *testing.T, of interface{ Digest() (v1.Hash, error) }) string {
	t.Helper()
	digest, err := of.Digest()
	must(t, err)
	return digest.String()
}

func layerDigest(t *testing.T, img v1.Image, i int) string {
	t.Helper()
	layers, err := img.Layers()
	must(t, err)
	return digest(t, layers[i])
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

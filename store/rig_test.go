package store_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testregistry"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/store"
)

const mb = 1 << 20

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(tb testing.TB, err, sentinel error, phrases ...string) {
	tb.Helper()
	if err == nil || sentinel != nil && !errors.Is(err, sentinel) {
		tb.Fatalf("got error %v, want %v %q", err, sentinel, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			tb.Errorf("error %q lacks %q", err, phrase)
		}
	}
	if text := err.Error(); strings.Contains(text, "\n") || strings.Contains(text, faultproxy.SecretPrefix) || strings.Contains(text, password) {
		tb.Errorf("error %q has several lines or a secret", text)
	}
}

// A server starts a registry and returns its address.
type server func(testing.TB) string

func serve(tb testing.TB, handler http.Handler) string {
	tb.Helper()
	s := httptest.NewServer(handler)
	tb.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func memoryHandler() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func inMemory(tb testing.TB) string {
	tb.Helper()
	return serve(tb, memoryHandler())
}

func distribution(tb testing.TB) string {
	tb.Helper()
	testtool.Need(tb, testregistry.Program)
	r := must(testregistry.Start(tb.Context(), tb.TempDir()))
	tb.Cleanup(r.Close)
	return r.Host
}

// servers are the registry that Go alone provides, and the real one.
var servers = map[string]server{"memory": inMemory, "distribution": distribution}

const password = "hunter2-of-the-test"

var account = &faultproxy.Auth{User: "ci", Password: password}

// A site is a registry behind a fault proxy. Tests set it up and check it
// around the proxy, with go-containerregistry's client.
type site struct {
	*faultproxy.Proxy
	tb     testing.TB
	direct string
	opts   faultproxy.Options
}

func newSite(tb testing.TB, start server, opts faultproxy.Options) *site {
	tb.Helper()
	opts.Upstream = start(tb)
	s := &site{must(faultproxy.Start(opts)), tb, opts.Upstream, opts}
	tb.Cleanup(s.Close)
	return s
}

func tempFile(tb testing.TB, content []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// options let a client in, and keep it from the logins of whoever runs the test.
func (s *site) options() store.Options {
	opts := store.Options{Access: store.Access{AuthFile: tempFile(s.tb, []byte("{}"))}}
	if s.opts.TLS {
		opts.CAFile = tempFile(s.tb, s.CA())
	}
	if s.opts.Auth != nil {
		opts.Creds = "ci:" + password
	}
	return opts
}

func (s *site) client(changes ...func(*store.Options)) *store.Client {
	opts := s.options()
	for _, change := range changes {
		change(&opts)
	}
	return must(store.New(opts))
}

func (s *site) ref(image string) store.Ref { return must(store.ParseRef(s.Host + "/" + image)) }

// source is the image that tests read.
const source = "app:1"

func (s *site) open(c *store.Client) *store.Source {
	src := must(c.Open(s.tb.Context(), s.ref(source)))
	s.tb.Cleanup(func() { src.Close() })
	return src
}

func (s *site) create(c *store.Client, image string, opts store.CreateOptions) *store.Destination {
	dst := must(c.Create(s.tb.Context(), s.ref(image), opts))
	s.tb.Cleanup(func() { dst.Close() })
	return dst
}

// A fixture is a manifest with all that it refers to.
type fixture struct {
	v1.Descriptor
	raw      []byte
	blobs    [][]byte
	children []fixture
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return data
}

func describe(mediaType types.MediaType, content []byte) v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(content))
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}
}

func digestOf(content []byte) string { return describe("", content).Digest.String() }

// manifestOf spells its JSON as no encoder here would, so that to serialise it again changes the digest.
func manifestOf(mediaType types.MediaType, fields map[string]any, blobs ...[]byte) fixture {
	fields["schemaVersion"], fields["mediaType"], fields["x-vendor"] = 2, mediaType, "kept"
	raw := must(json.MarshalIndent(fields, " ", "\t"))
	return fixture{Descriptor: describe(mediaType, raw), raw: raw, blobs: blobs}
}

var plainConfig = []byte(`{"os":"linux",  "x-vendor":1}`)

func imageOf(layers ...[]byte) fixture {
	descs := []v1.Descriptor{}
	for _, layer := range layers {
		descs = append(descs, describe(types.OCILayer, layer))
	}
	fields := map[string]any{"config": describe(types.OCIConfigJSON, plainConfig), "layers": descs}
	return manifestOf(types.OCIManifestSchema1, fields, append(layers, plainConfig)...)
}

func indexOf(children ...fixture) fixture {
	descs := []v1.Descriptor{}
	for _, child := range children {
		descs = append(descs, child.Descriptor)
	}
	index := manifestOf(types.OCIImageIndex, map[string]any{"manifests": descs})
	index.children = children
	return index
}

func (s *site) url(repo, kind, id string) string {
	return "http://" + s.direct + "/v2/" + repo + "/" + kind + "/" + id
}

// push stores a fixture as REPO:TAG.
func (s *site) push(image string, f fixture) fixture {
	s.tb.Helper()
	repo, tag, _ := strings.Cut(image, ":")
	for _, blob := range f.blobs {
		if err := remote.WriteLayer(must(name.NewRepository(s.direct+"/"+repo)), static.NewLayer(blob, "")); err != nil {
			s.tb.Fatal(err)
		}
	}
	for _, child := range f.children {
		s.push(repo+":"+child.Digest.String(), child)
	}
	if f.raw == nil {
		return f
	}
	req := must(http.NewRequest(http.MethodPut, s.url(repo, "manifests", tag), bytes.NewReader(f.raw)))
	req.Header.Set("Content-Type", string(f.MediaType))
	if status, body := fetch(req); status != http.StatusCreated {
		s.tb.Fatalf("push %s: %d %s", image, status, body)
	}
	return f
}

func fetch(req *http.Request) (int, []byte) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode, must(io.ReadAll(resp.Body))
}

// get returns what the registry holds, or nil.
func (s *site) get(repo, kind, id string) []byte {
	req := must(http.NewRequest(http.MethodGet, s.url(repo, kind, id), nil))
	req.Header.Set("Accept", string(types.OCIImageIndex+","+types.OCIManifestSchema1))
	if status, body := fetch(req); status == http.StatusOK {
		return body
	}
	return nil
}

// wantHeld checks that REPO:TAG is the fixture, to the last byte of every blob.
func (s *site) wantHeld(image string, f fixture) {
	s.tb.Helper()
	repo, tag, _ := strings.Cut(image, ":")
	if got := s.get(repo, "manifests", tag); !bytes.Equal(got, f.raw) {
		s.tb.Errorf("%s has the manifest %q, want %q", image, got, f.raw)
	}
	for _, blob := range f.blobs {
		if !bytes.Equal(s.get(repo, "blobs", digestOf(blob)), blob) {
			s.tb.Errorf("%s lacks a blob of %d bytes", image, len(blob))
		}
	}
	for _, child := range f.children {
		s.wantHeld(repo+":"+child.Digest.String(), child)
	}
}

func layersOf(a store.Artifact) []v1.Layer { return must(a.(v1.Image).Layers()) }

var errCorrupt = errors.New("the layer is corrupt")

// scan reads a layer to its end and verifies it.
func scan(layer v1.Layer) error {
	r, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer r.Close()
	digest, _, err := v1.SHA256(r)
	if err == nil && digest != must(layer.Digest()) {
		return errCorrupt
	}
	return err
}

// relayImage does as a patch does, but changes nothing.
func relayImage(ctx context.Context, from, to *store.Client, srcRef, dstRef store.Ref) error {
	src, err := from.Open(ctx, srcRef)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := to.Create(ctx, dstRef, store.CreateOptions{})
	if err != nil {
		return err
	}
	defer dst.Close()
	img := dst.Relay(src)
	if _, err := img.(v1.Image).RawConfigFile(); err != nil {
		return err
	}
	for _, layer := range layersOf(img) {
		if err := scan(layer); err != nil {
			return err
		}
	}
	_, err = dst.Commit(ctx, img)
	return err
}

func (s *site) relay(c *store.Client, to *site, as string) {
	s.tb.Helper()
	if err := relayImage(s.tb.Context(), c, c, s.ref(source), to.ref(as)); err != nil {
		s.tb.Fatal(err)
	}
}

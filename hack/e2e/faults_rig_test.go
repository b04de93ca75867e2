//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

const standInSite = "usr/lib/python3.12/site-packages"

// bulkyImage is the stand-in for torch in 7 MB, of which 6 are in the first
// layer. Its text does not compress, so that the cache has weight too.
func bulkyImage() v1.Image {
	return testimage.Image(
		[]testimage.Entry{testimage.File("usr/share/a.txt", noise(1, 6<<20))},
		append(testimage.Torch(standInSite), testimage.File("usr/share/b.txt", noise(2, 1<<20))),
		[]testimage.Entry{testimage.File("etc/motd", "hello\n")},
	)
}

// noise is random bytes without a zero, which a scan takes for text.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(bytes.ReplaceAll(data, []byte{0}, []byte{' '}))
}

func upload(t *testing.T, ref string, artifact remote.Taggable) string {
	t.Helper()
	parsed, err := name.ParseReference(ref)
	must(t, err)
	must(t, remote.Push(parsed, artifact, remote.WithContext(t.Context())))
	return ref
}

// cleanDigest is what apply makes of src when nothing goes wrong. It leaves the cache empty.
func (l *lab) cleanDigest(t *testing.T, src string) string {
	t.Helper()
	return printedDigest(l.layerpatch(t, "apply", "--no-cache", src, l.ref("clean:latest")).ok(t))
}

func printedDigest(stdout string) string {
	_, digest, _ := strings.Cut(strings.TrimSpace(stdout), "@")
	return digest
}

func (r result) gives(t *testing.T, digest string) {
	t.Helper()
	if got := printedDigest(r.ok(t)); got != digest {
		t.Fatalf("digest = %s, want %s\n%s", got, digest, r.stderr)
	}
}

func anotherRegistry(t *testing.T) string {
	t.Helper()
	registry, err := fixture.StartRegistry(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, registry.Close()) })
	return registry.Host
}

// A front is a fault proxy with TLS and tokens, and an account of its own.
type front struct {
	*faultproxy.Proxy
	creds, caFile string
}

func newFront(t *testing.T, user string, opts faultproxy.Options) front {
	t.Helper()
	opts.TLS = true
	opts.Auth = &faultproxy.Auth{User: user, Password: faultproxy.SecretPrefix + "of-" + user}
	proxy, err := faultproxy.Start(opts)
	must(t, err)
	t.Cleanup(proxy.Close)
	f := front{proxy, user + ":" + opts.Auth.Password, filepath.Join(t.TempDir(), "ca.pem")}
	writeFile(t, f.caFile, string(proxy.CA()))
	return f
}

// applyThrough returns the arguments of an apply. All fronts have the same certificate.
func applyThrough(from front, src string, to front, dst string, more ...string) []string {
	args := []string{"apply", from.Host + "/" + src, to.Host + "/" + dst, "--ca-file", from.caFile, "--src-creds", from.creds, "--dest-creds", to.creds}
	return append(args, more...)
}

// wantNoSecret looks for passwords, tokens and signatures in output and at the CDN.
func (f front) wantNoSecret(t *testing.T, output ...string) {
	t.Helper()
	all := strings.Join(output, "\n")
	if strings.Contains(all, faultproxy.SecretPrefix) || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(f.creds))) {
		t.Errorf("a secret is in:\n%s", all)
	}
	if leaks := f.Stats().Leaks; len(leaks) > 0 {
		t.Errorf("the CDN was sent %q", leaks)
	}
}

// intercept returns another host for a registry, where a test sees each answer before the client does.
func intercept(t *testing.T, upstream string, see func(*http.Response)) string {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.FlushInterval = -1
	proxy.ModifyResponse = func(resp *http.Response) error { see(resp); return nil }
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// isBulk recognises the download of bulkyImage's first layer.
func isBulk(resp *http.Response) bool {
	return resp.Request.Method == http.MethodGet && resp.ContentLength > 2<<20
}

// halting returns another name for bulkyImage, whose first layer stops after
// 2 MB for as long as the client stays, and a channel that closes when it has.
func (l *lab) halting(t *testing.T, src string) (string, <-chan struct{}) {
	t.Helper()
	halted := make(chan struct{})
	announce := sync.OnceFunc(func() { close(halted) })
	host := intercept(t, l.registry.Host, func(resp *http.Response) {
		if isBulk(resp) {
			resp.Body = &haltingBody{resp.Body, 2 << 20, func() { announce(); <-resp.Request.Context().Done() }}
		}
	})
	return strings.Replace(src, l.registry.Host, host, 1), halted
}

type haltingBody struct {
	io.ReadCloser
	left int
	halt func()
}

func (b *haltingBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		b.halt()
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A process is a program that runs while the test goes on.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
	ended          chan struct{}
}

// hangTimeout tells a hang from a slow machine. It is no measure of speed.
const hangTimeout = 3 * time.Minute

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{cmd: cmd, ended: make(chan struct{})}
	if cmd.Stderr = &p.stderr; cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	must(t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the result has the exit code
	}()
	t.Cleanup(func() { <-p.ended }) // the test's context has ended it by then
	return p
}

// runUntil reports whether a condition came true before the process ended.
func (p *process) runUntil(t *testing.T, condition func() bool) bool {
	t.Helper()
	for start := time.Now(); !isClosed(p.ended); time.Sleep(time.Millisecond) {
		if condition() {
			return true
		}
		if time.Since(start) > hangTimeout {
			t.Fatalf("%s hangs", p.cmd)
		}
	}
	return false
}

// reach is runUntil for a condition that must come true.
func (p *process) reach(t *testing.T, condition func() bool) {
	t.Helper()
	if !p.runUntil(t, condition) {
		t.Fatalf("%s ended too early:\n%s", p.cmd, &p.stderr)
	}
}

// wait gives the exit code -1 for a process that a signal has killed.
func (p *process) wait(t *testing.T) result {
	t.Helper()
	p.runUntil(t, func() bool { return false })
	return result{p.cmd.String(), p.stdout.String(), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

// filesBelow describes all that is in a directory, which may be changing, by path.
func filesBelow(t *testing.T, dir string) map[string]fs.FileInfo {
	t.Helper()
	found := map[string]fs.FileInfo{}
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = e.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && path != dir {
			found[path] = info
		}
		return err
	}))
	return found
}

// hasLargeFile reports whether a file of a megabyte, with a name that ends in suffix, is below dir.
func hasLargeFile(t *testing.T, dir, suffix string) bool {
	t.Helper()
	for path, info := range filesBelow(t, dir) {
		if info.Size() >= 1<<20 && strings.HasSuffix(path, suffix) {
			return true
		}
	}
	return false
}

func occupantImage(label any) v1.Image {
	return testimage.Image([]testimage.Entry{testimage.File("occupant", fmt.Sprint(label))})
}

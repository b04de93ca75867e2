package pyindex

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/test/testwheel"
)

const one = "a_b-1.0+cpu-py3-none-any.whl"

// A rig is an index with a wheel of 2 MB, behind a hook that may answer in its place.
type rig struct {
	*httptest.Server
	index testwheel.Index
	hook  func(w http.ResponseWriter, r *http.Request, n int) bool

	mu       sync.Mutex
	requests []string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	testwheel.Isolate(t)
	g := &rig{index: testwheel.Index{Dir: t.TempDir()}}
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	testwheel.Write(g.index.Dir, one, map[string]string{"z": string(noise)}, "Requires-Dist: c")
	g.Server = httptest.NewServer(g)
	t.Cleanup(g.Close)
	return g
}

func (g *rig) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	g.mu.Lock()
	g.requests = append(g.requests, strings.Join(strings.Fields(fmt.Sprint(r.URL.Path, " ", r.Header.Get("Range"), " ", user+password, r.Referer())), " "))
	n := len(g.requests)
	g.mu.Unlock()
	if g.hook == nil || !g.hook(w, r, n) {
		g.index.ServeHTTP(w, r)
	}
}

func (g *rig) options() Options {
	return Options{Sources: Sources{IndexURL: g.URL + "/simple"}, StallTimeout: 300 * time.Millisecond}
}

func (g *rig) want(t *testing.T, requests ...string) {
	t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Equal(g.requests, requests) {
		t.Errorf("requests: %q\nwant %q", g.requests, requests)
	}
	g.requests = nil
}

func fetch(t *testing.T, c *Client) error {
	t.Helper()
	links, err := c.Find(t.Context(), "a-b")
	if err != nil || len(links) == 0 {
		return errors.Join(err, errors.New("no link"))
	}
	_, err = c.Open(t.Context(), links[0])
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustFetch(t *testing.T, opts Options) {
	t.Helper()
	err := fetch(t, New(opts))
	must(t, err)
}

const page, download = "/simple/a-b/", "/files/" + one

func TestEverySourceListsTheSame(t *testing.T) {
	g := newRig(t)
	testwheel.Write(g.index.Dir, "a_b-2-py3-none-any.whl", nil)
	for _, name := range []string{"a_b-2-py3-none-any.whl.yanked", "a_b-3.tar.gz", "c-1-py3-none-any.whl"} {
		must(t, os.WriteFile(filepath.Join(g.index.Dir, name), nil, 0o644))
	}
	for i, sources := range []Sources{
		{IndexURL: g.URL + "/simple"},
		{IndexURL: g.URL + "/simple/nothing", ExtraIndexURLs: []string{g.URL + "/simple/"}},
		{NoIndex: true, FindLinks: []string{g.URL + page}},
		{NoIndex: true, FindLinks: []string{g.index.Dir}},
	} {
		g.index.Plain = i > 0
		links, err := New(Options{Sources: sources}).Find(t.Context(), "a-b")
		must(t, err)
		if remote := i < 3; len(links) != 2 || links[0].File != one || links[0].Yanked || links[1].Yanked != remote || links[0].Hash.IsStrong() != remote {
			t.Errorf("%v: %v", sources, links)
		}
	}
}

func TestAWheelIsDownloadedOnceAndCheckedEveryTime(t *testing.T) {
	g := newRig(t)
	opts := g.options()
	opts.StallTimeout, opts.Cache.Dir = 0, t.TempDir()
	c := New(opts)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if err := fetch(t, c); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	mustFetch(t, opts)
	g.want(t, page, download, page)

	cached, _ := filepath.Glob(filepath.Join(opts.Cache.Dir, "wheels", "*"))
	must(t, os.Truncate(cached[0], 10))
	mustFetch(t, opts)
	g.want(t, page, download)
	if removed, err := opts.Cache.Prune(1 << 20); err != nil || removed.Wheels != 1 || removed.Size < 2<<20 {
		t.Errorf("pruned %v: %v", removed, err)
	}
}

func TestAWrongHashLeavesNothing(t *testing.T) {
	g := newRig(t)
	g.hook = func(_ http.ResponseWriter, _ *http.Request, n int) bool { return n > 1 }
	opts := g.options()
	opts.Cache.Dir = t.TempDir()
	err := fetch(t, New(opts))
	if usage, _ := opts.Cache.Usage(); !errors.Is(err, ErrHash) || usage != (Usage{}) {
		t.Errorf("%v, and %v is cached", err, usage)
	}
}

func TestADownloadOutlastsErrorsCutsAndStalls(t *testing.T) {
	g := newRig(t)
	content, _ := os.ReadFile(filepath.Join(g.index.Dir, one))
	g.hook = func(w http.ResponseWriter, r *http.Request, n int) bool {
		switch n {
		case 1, 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 4, 5: // the second time, the server ignores the range
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write(content[:n*1000])
			if w.(http.Flusher).Flush(); n == 5 {
				<-r.Context().Done()
			}
		default:
			return false
		}
		return true
	}
	opts := g.options()
	opts.StallTimeout = time.Second
	mustFetch(t, opts)
	g.want(t, page, page, download, download, download+" bytes=4000-", download+" bytes=5000-")
}

func TestALoginStaysWithItsServer(t *testing.T) {
	g, other := newRig(t), newRig(t)
	g.hook = func(w http.ResponseWriter, r *http.Request, n int) bool {
		if n == 2 {
			http.Redirect(w, r, other.URL+r.URL.Path+"?signature=secret", http.StatusFound)
		}
		return n == 2
	}
	other.hook = func(w http.ResponseWriter, _ *http.Request, _ int) bool {
		w.WriteHeader(http.StatusForbidden)
		return true
	}
	var logs bytes.Buffer
	ctx := zerolog.New(&logs).WithContext(t.Context())
	c := New(Options{Sources: Sources{IndexURL: strings.Replace(g.URL, "//", "//secret:secret@", 1) + "/simple"}})
	links, err := c.Find(ctx, "a-b")
	must(t, err)
	_, err = c.Open(ctx, links[0])
	g.want(t, page+" secretsecret", download+" secretsecret")
	other.want(t, download)
	if told := fmt.Sprint(err, &logs, links[0].URL()); !strings.Contains(told, "403 Forbidden") || strings.Contains(told, "secret") {
		t.Error(told)
	}
}

func TestAnIndexWithoutItsSchemeIsRefused(t *testing.T) {
	testwheel.Isolate(t)
	_, err := New(Options{Sources: Sources{IndexURL: "me:secret@index.example/secret/simple"}}).Find(t.Context(), "a")
	if want := "looking for a: index.example/… is neither"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Error(err)
	}
}

func TestPipsSettingsAreObeyed(t *testing.T) {
	g := newRig(t)
	server := httptest.NewUnstartedServer(g)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	write := func(variable, text string) {
		name := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(name, []byte(text), 0o600))
		t.Setenv(variable, name)
	}
	write("NETRC", "# mine\r\nmachine 127.0.0.1\r\n login me password \"a b\"\r\ndefault login any password thing\r\n")
	write("PIP_CONFIG_FILE", "\ufeff[global]\r\nindex_url = "+g.URL+"/simple/nothing\r\n[install]\r\nextra-index-url =\r\n  "+server.URL+"/simple\r\n")
	t.Setenv("PIP_INDEX_URL", g.URL+"/simple/other")
	if err := fetch(t, New(Options{})); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: %v", err)
	}
	g.want(t, "/simple/other/a-b/ mea b")
	mustFetch(t, Options{Sources: Sources{TrustedHosts: []string{server.Listener.Addr().String()}}})
	write("PIP_CERT", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	mustFetch(t, Options{})
}

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	// With no transports, a request that passed the check could not be sent.
	req := &http.Request{URL: &url.URL{Scheme: "http", Host: "index.example"}}
	if _, err := new(web).RoundTrip(req); err == nil || !strings.Contains(err.Error(), "--trusted-host index.example") { //nolint:bodyclose // there is none
		t.Error(err)
	}
}

func TestAPreviewDownloadsNoWheel(t *testing.T) {
	g := newRig(t)
	for _, plain := range []bool{false, true} {
		g.index.Plain = plain
		c := New(Options{Sources: g.options().Sources})
		links, err := c.Find(t.Context(), "a-b")
		must(t, err)
		if m, err := c.Preview(t.Context(), links[0]); err != nil || fmt.Sprint(m.Requires) != "[c]" {
			t.Errorf("%v: %v", m, err)
		}
	}
	g.want(t, page, download+".metadata", page, download+" bytes=-524288", download+" bytes=0-524287")
}

func FuzzPagesAndSettings(f *testing.F) {
	f.Add(`<base href="/x/"><a href="a-1-py3-none-any.whl#md5=0" data-requires-python="&gt;=3" data-yanked><a href="file:///a-1-py3-none-any.whl">`, false)
	f.Add(`{"files": [{"filename": "a-1-py3-none-any.whl", "url": "//other/a", "yanked": "why", "core-metadata": {}}]}`, true)
	f.Add("[global]\na =\n b\nmachine a login \"b", false)
	base := &url.URL{Scheme: "https", Host: "index.example", User: url.User("token")}
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		parseINI(text, map[string]map[string]string{})
		parseNetrc(text)
		links, _ := parsePage([]byte(text), isJSON, base)
		for _, l := range links {
			if l.Path != "" || !sameServer(l.url, base) && l.url.User.String() == "token" && !strings.Contains(text, "token") {
				t.Fatalf("%v", l)
			}
		}
	})
}

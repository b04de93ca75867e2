package faultproxy_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

const blobPath = "/v2/some/repo/blobs/sha256:abc"

var blob = bytes.Repeat([]byte("0123456789"), 1000)

// start returns a proxy before a server that has the same content at every path.
func start(t *testing.T, content []byte, opts faultproxy.Options) *faultproxy.Proxy {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	t.Cleanup(upstream.Close)
	opts.Upstream = upstream.Listener.Addr().String()
	proxy, err := faultproxy.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy
}

type answer struct {
	status int
	body   string
	broken bool
}

func get(proxy *faultproxy.Proxy, path string, header http.Header) answer {
	req, _ := http.NewRequest(http.MethodGet, "http://"+proxy.Host+path, nil)
	req.Header, req.Close = header, true // net/http would repeat a request that fails on a used connection
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{broken: true}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(body), err != nil}
}

func TestTheSeedDecidesTheFaults(t *testing.T) {
	proxy := start(t, blob, faultproxy.Options{})
	run := func(seed uint64) (answers []answer) {
		proxy.SetFaults(seed, faultproxy.Faults{Cut: 0.2, Flip: 0.2, Throttle: 0.2, ServerError: 0.2})
		for range 40 {
			answers = append(answers, get(proxy, blobPath, nil))
		}
		return answers
	}
	first := run(1)
	seen := map[faultproxy.Fault]int{}
	for _, a := range first {
		switch {
		case a.broken:
			seen[faultproxy.Cut]++
		case a.status == http.StatusTooManyRequests:
			seen[faultproxy.Throttle]++
		case a.status >= http.StatusInternalServerError:
			seen[faultproxy.ServerError]++
		case a.body != string(blob):
			seen[faultproxy.Flip]++
		}
	}
	if counted := proxy.Stats().Faults; len(seen) != 4 || !maps.Equal(seen, counted) {
		t.Errorf("the client saw %v, and the proxy counted %v", seen, counted)
	}
	if !slices.Equal(first, run(1)) || slices.Equal(first, run(2)) {
		t.Error("want the same faults from the same seed, and others from another")
	}
}

func TestCutEveryCountsAcrossRequests(t *testing.T) {
	proxy := start(t, blob, faultproxy.Options{Faults: faultproxy.Faults{CutEvery: 15_000, IgnoreRanges: true}})
	first, second := get(proxy, blobPath, http.Header{"Range": {"bytes=0-9"}}), get(proxy, blobPath, nil)
	if len(first.body) != 10_000 || first.broken || len(second.body) != 5000 || !second.broken {
		t.Errorf("got %d and %d bytes", len(first.body), len(second.body))
	}
	if stats := proxy.Stats(); stats.Down != 15_000 || stats.DownByDigest["sha256:abc"] != 15_000 || stats.ByKind["GET blobs"] != 2 {
		t.Errorf("counted %+v", stats)
	}
}

// Go's own client sends Authorization on to another port of the same host.
func TestTheCDNRecordsLeakedTokens(t *testing.T) {
	proxy := start(t, blob, faultproxy.Options{Redirect: true, Auth: &faultproxy.Auth{User: "u", Password: "p", AnonymousPull: true}})
	var grant struct{ Token string }
	if err := json.Unmarshal([]byte(get(proxy, "/token?scope=repository:some/repo:pull", nil).body), &grant); err != nil {
		t.Fatal(err)
	}
	header := http.Header{"Authorization": {"Bearer " + grant.Token}}
	if got := get(proxy, blobPath, header); got.body != string(blob) {
		t.Fatalf("got status %d", got.status)
	}
	if leaks := proxy.Stats().Leaks; len(leaks) != 1 || !strings.Contains(leaks[0], faultproxy.SecretPrefix) {
		t.Errorf("leaks: %q", leaks)
	}
	otherRepository := get(proxy, "/v2/other/blobs/sha256:abc", header)
	proxy.Expire()
	if expired := get(proxy, blobPath, header); otherRepository.status != http.StatusUnauthorized || expired.status != http.StatusUnauthorized {
		t.Errorf("got %d for another repository and %d for an expired token", otherRepository.status, expired.status)
	}
}

func TestJunkLeavesAListOfTagsValid(t *testing.T) {
	junk := `{"tags":[null,"sha256:` + strings.Repeat("0", 64) + `"`
	for tags, want := range map[string]string{`["a"]`: junk + `,"a"]}`, `[]`: junk + `]}`, `null`: junk + `]}`} {
		proxy := start(t, []byte(`{"tags":`+tags+`}`), faultproxy.Options{Quirks: faultproxy.Quirks{JunkTags: true}})
		if got := get(proxy, "/v2/some/repo/tags/list", nil); got.body != want {
			t.Errorf("%s became %s, want %s", tags, got.body, want)
		}
	}
}

func TestOnlyLoopbackIsProxied(t *testing.T) {
	if _, err := faultproxy.Start(faultproxy.Options{Upstream: "registry.example:5000"}); err == nil {
		t.Error("want an error")
	}
}

package reghttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// An uploadServer takes one upload, and keeps the part that arrived of a
// broken request, as the distribution specification has it since 1.1.
type uploadServer struct {
	cutEvery, maxBody int64
	loseLastAnswer    bool

	mu     sync.Mutex
	held   bytes.Buffer
	stored bool
}

func (s *uploadServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, start := http.StatusAccepted, 0
	_, _ = fmt.Sscanf(r.Header.Get("Content-Range"), "%d-", &start)
	switch {
	case r.Method == http.MethodPost:
		s.held.Reset()
	case r.Method == http.MethodHead && s.stored:
		status = http.StatusOK
	case r.Method == http.MethodHead:
		status = http.StatusNotFound
	case r.Method == http.MethodGet, r.Method == http.MethodDelete:
		status = http.StatusNoContent
	case s.maxBody > 0 && r.ContentLength > s.maxBody:
		status = http.StatusRequestEntityTooLarge
	case r.Method == http.MethodPatch && start != s.held.Len():
		status = http.StatusRequestedRangeNotSatisfiable
	case s.cutEvery > 0 && r.ContentLength > s.cutEvery:
		_, _ = io.CopyN(&s.held, r.Body, s.cutEvery)
		panic(http.ErrAbortHandler)
	default:
		_, _ = s.held.ReadFrom(r.Body)
	}
	if r.Method == http.MethodPut {
		if s.stored = r.URL.RawQuery == "state=a%2fb&digest=sha256%3A"+describeBlob(s.held.Bytes()).Digest.Hex; !s.stored {
			answer(http.StatusBadRequest, `{"errors":[{"code":"DIGEST_INVALID"}]}`)(w, r)
			return
		}
		if status = http.StatusCreated; s.loseLastAnswer {
			panic(http.ErrAbortHandler)
		}
	}
	answer(status, "", "Location", "/upload?state=a%2fb", "Range", fmt.Sprintf("0-%d", max(s.held.Len()-1, 0)))(w, r)
}

func TestUploadsResumeWhereTheRegistryIs(t *testing.T) {
	for name, c := range map[string]struct {
		server *uploadServer
		size   int
		want   []int64 // the offsets at which the source is opened
	}{
		"empty":            {&uploadServer{}, 0, nil},
		"small":            {&uploadServer{}, 10, []int64{0}},
		"cut":              {&uploadServer{cutEvery: 1 << 20}, 3 << 20, []int64{0, 1 << 20, 2 << 20}},
		"body limit":       {&uploadServer{maxBody: chunkSize}, chunkSize + 1, []int64{0, chunkSize}},
		"low body limit":   {&uploadServer{maxBody: minChunkSize}, 2*minChunkSize + 1, []int64{0, minChunkSize, 2 * minChunkSize}},
		"last answer lost": {&uploadServer{loseLastAnswer: true}, 2 << 20, []int64{0}},
	} {
		t.Run(name, func(t *testing.T) {
			w, blob := newWorld(t), noise(c.size)
			var offsets []int64
			w.want(w.registry(c.server.ServeHTTP).PutBlob(t.Context(), describeBlob(blob), func(offset int64) (io.ReadCloser, error) {
				offsets = append(offsets, offset)
				return io.NopCloser(bytes.NewReader(blob[offset:])), nil
			}), "")
			// A body may be started before a slow server has refused it.
			if !c.server.stored || !slices.Equal(slices.Compact(offsets), c.want) {
				t.Errorf("stored: %t, from the offsets %v", c.server.stored, offsets)
			}
		})
	}
}

func TestABadSourceEndsItsUpload(t *testing.T) {
	for want, c := range map[string]struct {
		source func() io.Reader
		tries  int
	}{
		"disk on fire":              {func() io.Reader { return iotest.ErrReader(errors.New("disk on fire")) }, 1},
		"unexpected EOF":            {func() io.Reader { return strings.NewReader("goo") }, 1},
		"do not match their digest": {func() io.Reader { return strings.NewReader("evil") }, 2},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.want(w.registry(new(uploadServer).ServeHTTP).PutBlob(t.Context(), describeBlob([]byte("good")), func(int64) (io.ReadCloser, error) {
				return io.NopCloser(c.source()), nil
			}), want)
			if opened, cancelled := len(w.requests("POST")), len(w.requests("DELETE")); opened != c.tries || cancelled != opened {
				t.Errorf("opened %d uploads and cancelled %d", opened, cancelled)
			}
		})
	}
}

func TestABodyLimitBelowTheSmallestChunkIsAnError(t *testing.T) {
	w, blob := newWorld(t), noise(3*minChunkSize)
	w.want(w.registry((&uploadServer{maxBody: 1000}).ServeHTTP).PutBlob(t.Context(), describeBlob(blob), opener(blob)), "413")
	var sizes []int64
	for _, r := range w.requests("PATCH") {
		sizes = append(sizes, r.ContentLength/minChunkSize)
	}
	if !slices.Equal(slices.Compact(sizes), []int64{3, 2, 1}) { // a refusal may be lost with its connection
		t.Errorf("tried the sizes %v", sizes)
	}
}

func opener(blob []byte) func(int64) (io.ReadCloser, error) {
	return func(offset int64) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob[offset:])), nil }
}

// The answer may take twice the default stall timeout of 30 s, and 100 ms for these 2 MB.
func TestABufferingProxyGetsTimeToPassAnUploadOn(t *testing.T) {
	blob := noise(2e6)
	for silence, wantBreaks := range map[time.Duration]int{60*time.Second + 99*time.Millisecond: 0, 60*time.Second + 101*time.Millisecond: 1} {
		synctest.Test(t, func(t *testing.T) {
			w, server := &world{t: t}, new(uploadServer)
			repo := w.registryInMemory(func(rw http.ResponseWriter, r *http.Request) {
				if server.ServeHTTP(rw, r); r.Method == http.MethodPatch {
					time.Sleep(silence)
				}
			})
			w.want(repo.PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
			if n := len(w.requests("GET registry.example/upload")); n != wantBreaks {
				t.Errorf("with a silence of %s the upload was broken off %d times", silence, n)
			}
		})
	}
}

func TestAStallSaysHowLongItWas(t *testing.T) {
	req, dog := watch(httptest.NewRequest(http.MethodPatch, "/", strings.NewReader("x")), 100*time.Millisecond, 30*time.Millisecond)
	_, _ = io.ReadAll(req.Body)
	<-dog.ctx.Done()
	if err := context.Cause(dog.ctx); !strings.Contains(err.Error(), "stalled for 230ms") {
		t.Error(err)
	}
}

// Two cuts make an upload try chunks, which neither registry takes. With one cut it tries to resume.
func TestAnUploadGoesBackToOneRequestWhereThereAreNoChunks(t *testing.T) {
	for name, second := range map[string]http.HandlerFunc{
		"Google": answer(http.StatusMethodNotAllowed, ""),
		"ECR":    answer(http.StatusCreated, "", "Range", "0-999", "Location", "/upload?state=a%2fb"),
	} {
		for _, kept := range []int64{0, 1000} {
			t.Run(fmt.Sprint(name, kept), func(t *testing.T) {
				w, blob, server := newWorld(t), noise(3<<20), new(uploadServer)
				w.want(w.registry(func(rw http.ResponseWriter, r *http.Request) {
					switch {
					case r.Method != http.MethodPatch:
					case r.Header.Get("Content-Range") != "" && !strings.HasPrefix(r.Header.Get("Content-Range"), "0-"):
						_, _ = io.Copy(io.Discard, r.Body)
						second(rw, r)
						return
					case len(w.requests("PATCH")) <= 2:
						_, _ = io.CopyN(io.Discard, r.Body, 1)
						server.mu.Lock()
						defer server.mu.Unlock()
						server.held.Write(blob[:kept])
						panic(http.ErrAbortHandler)
					}
					server.ServeHTTP(rw, r)
				}).PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
				if patches := w.requests("PATCH"); !server.stored || patches[len(patches)-1].ContentLength != int64(len(blob)) {
					t.Errorf("stored: %t, after %d requests", server.stored, len(patches))
				}
			})
		}
	}
}

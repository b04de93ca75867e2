package reghttp

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"
)

func TestARefusedUploadLeavesItsSourceUnread(t *testing.T) {
	w, blob, server := newWorld(t), noise(4<<20), new(uploadServer)
	opened := make(chan struct{})
	repo := w.registry(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPatch {
			server.ServeHTTP(rw, r)
			return
		}
		select {
		case <-opened:
			t.Error("the source was opened before the registry asked for the body")
		case <-time.After(50 * time.Millisecond):
		}
		rw.WriteHeader(http.StatusForbidden)
	})
	open := sync.OnceFunc(func() { close(opened) })
	w.want(repo.PutBlob(t.Context(), describeBlob(blob), func(offset int64) (io.ReadCloser, error) {
		open()
		return opener(blob)(offset)
	}), "403")
}

func TestAProxyMayRefuseExpectAndARegistrySmallChunks(t *testing.T) {
	const least = 3 << 20
	w, blob, server := newWorld(t), noise(4<<20), &uploadServer{maxBody: least}
	w.want(w.registry(func(rw http.ResponseWriter, r *http.Request) {
		if rw.Header().Set("OCI-Chunk-Min-Length", fmt.Sprint(least)); r.Header.Get("Expect") != "" {
			rw.WriteHeader(http.StatusExpectationFailed)
		} else {
			server.ServeHTTP(rw, r)
		}
	}).PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
	if patches := w.requests("PATCH"); !server.stored || patches[len(patches)-2].ContentLength != least {
		t.Errorf("stored: %t, after %d requests", server.stored, len(patches))
	}
}

func TestAnUploadThatIsRefusedByItsHeadersGoesOnInChunks(t *testing.T) {
	for name, refuse := range map[string]http.HandlerFunc{
		"400":    answer(http.StatusBadRequest, ""),
		"403":    answer(http.StatusForbidden, ""),
		"502":    answer(http.StatusBadGateway, ""),
		"closed": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			w, blob, server := newWorld(t), noise(5<<20), new(uploadServer)
			w.want(w.registry(func(rw http.ResponseWriter, r *http.Request) {
				if r.ContentLength > 2<<20 {
					refuse(rw, r)
				} else {
					server.ServeHTTP(rw, r)
				}
			}).PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
			if !server.stored {
				t.Error("the blob was not stored")
			}
		})
	}
}

func TestARateLimitIsNoReasonForChunks(t *testing.T) {
	w, blob, server := newWorld(t), noise(2<<20), new(uploadServer)
	w.want(w.registry(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch && len(w.requests("PATCH")) <= cutsPerSize {
			_, _ = io.Copy(io.Discard, r.Body)
			rw.WriteHeader(http.StatusTooManyRequests)
		} else {
			server.ServeHTTP(rw, r)
		}
	}).PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
	if n := len(w.requests("PATCH")); !server.stored || n != cutsPerSize+1 {
		t.Errorf("stored: %t, after %d requests", server.stored, n)
	}
}

func TestOnlyAHostThatAnswersExpectIsAskedAgain(t *testing.T) {
	for want, start := range map[string]func(*world, http.HandlerFunc) *Repository{
		`["100-continue" "100-continue"]`: (*world).registry,
		`["100-continue" ""]`:             (*world).registryInMemory,
	} {
		t.Run(want, func(t *testing.T) {
			w, blob := newWorld(t), noise(2<<20)
			repo := start(w, new(uploadServer).ServeHTTP)
			for range 2 {
				w.want(repo.PutBlob(t.Context(), describeBlob(blob), opener(blob)), "")
			}
			var expected []string
			for _, r := range w.requests("PATCH") {
				expected = append(expected, r.Header.Get("Expect"))
			}
			if got := fmt.Sprintf("%q", expected); got != want {
				t.Errorf("the uploads had Expect: %s", got)
			}
		})
	}
}

package store_test

import (
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/store"
)

// copyTo commits the source as it is.
func (s *site) copyTo(c *store.Client, to *site, image string, tags ...string) {
	s.tb.Helper()
	if _, err := to.create(c, image, store.CreateOptions{Tags: tags}).Commit(s.tb.Context(), s.open(c).Artifact()); err != nil {
		s.tb.Fatal(err)
	}
}

// collect deletes from the repository "copy", as a garbage collector would.
func (s *site) collect(kind, digest string) {
	s.tb.Helper()
	if status, body := fetch(must(http.NewRequest(http.MethodDelete, s.url("copy", kind, digest), nil))); status != http.StatusAccepted {
		s.tb.Fatalf("delete: %d %s", status, body)
	}
}

func TestARerunMendsWhatWasCollected(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, inMemory, faultproxy.Options{})
	first, nested := imageOf([]byte("first")), imageOf([]byte("nested"))
	index := from.push(source, indexOf(first, indexOf(nested)))
	from.copyTo(from.client(), to, "copy:1")
	to.collect("manifests", first.Digest.String())
	to.collect("manifests", nested.Digest.String())
	from.copyTo(from.client(), to, "copy:1")
	to.wantHeld("copy:1", index)
}

func TestABlobThatTheLedgerWronglyHasIsUploadedAgain(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"BLOB_UNKNOWN", "MANIFEST_BLOB_UNKNOWN"} {
		layer := []byte("layer")
		var to *site
		to = newSite(t, intercepted(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/manifests/") || to.get("copy", "blobs", digestOf(layer)) != nil {
				return false
			}
			http.Error(w, `{"errors":[{"code":"`+code+`"}]}`, http.StatusBadRequest)
			return true
		}), faultproxy.Options{})
		from := newSite(t, inMemory, faultproxy.Options{})
		img, c := from.push(source, imageOf(layer)), from.client(impatient)
		from.copyTo(c, to, "copy:1")
		to.collect("blobs", digestOf(layer))
		from.copyTo(c, to, "copy:2")
		to.wantHeld("copy:2", img)
	}
}

func TestARerunSuitsImmutableTags(t *testing.T) {
	t.Parallel()
	for _, f := range []fixture{imageOf(), indexOf(imageOf())} {
		var written sync.Map
		from, to := newSite(t, inMemory, faultproxy.Options{}), newSite(t, intercepted(func(w http.ResponseWriter, r *http.Request) (refused bool) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
				if _, refused = written.LoadOrStore(path.Base(r.URL.Path), nil); refused {
					w.WriteHeader(http.StatusPreconditionFailed)
				}
			}
			return refused
		}), faultproxy.Options{})
		from.push(source, f)
		from.copyTo(from.client(), to, "copy:1")
		from.copyTo(from.client(), to, "copy:1")
		from.copyTo(from.client(), to, "copy:1", "latest")
		to.wantHeld("copy:1", f)
		to.wantHeld("copy:latest", f)
	}
}

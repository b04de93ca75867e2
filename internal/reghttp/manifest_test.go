package reghttp

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

func TestARefusedManifestIsSentAgainIfThatMayHelp(t *testing.T) {
	for _, c := range []struct {
		code            string
		refusals, tries int
		phrase          string
	}{
		{"DIGEST_INVALID", 2, 3, ""},
		{"MANIFEST_BLOB_UNKNOWN", 2, 3, ""},
		{"MANIFEST_BLOB_UNKNOWN", 99, triesRaced, "MANIFEST_BLOB_UNKNOWN"},
		{"MANIFEST_INVALID", 1, 2, ""},
		{"MANIFEST_INVALID", 99, triesCorrupt, "MANIFEST_INVALID"},
		{"TAG_INVALID", 99, 1, "TAG_INVALID"},
	} {
		t.Run(c.code, func(t *testing.T) {
			w := newWorld(t)
			var tries atomic.Int32
			repo := w.registry(func(rw http.ResponseWriter, r *http.Request) {
				if int(tries.Add(1)) <= c.refusals {
					answer(http.StatusBadRequest, `{"errors":[{"code":"`+c.code+`"}]}`)(rw, r)
				}
			})
			raw := []byte("{}")
			w.want(repo.PutManifest(t.Context(), "tag", describeBlob(raw), raw), c.phrase)
			if got := int(tries.Load()); got != c.tries {
				t.Errorf("tried %d times, want %d", got, c.tries)
			}
		})
	}
}

func TestATagThatTookDamagedBytesIsMendedWhateverComesNext(t *testing.T) {
	w := newWorld(t)
	var tries atomic.Int32
	repo := w.registry(func(rw http.ResponseWriter, r *http.Request) {
		switch n := tries.Add(1); {
		case n == 1:
			answer(http.StatusCreated, "", "Docker-Content-Digest", describeBlob([]byte("{|")).Digest.String())(rw, r)
		case n < 5:
			answer(http.StatusBadRequest, "")(rw, r)
		}
	})
	raw := []byte("{}")
	w.want(repo.PutManifest(t.Context(), "tag", describeBlob(raw), raw), "")
	if got := tries.Load(); got != 5 {
		t.Errorf("tried %d times, want 5", got)
	}
}

func TestTheListOfTagsTellsWhatAForbiddenTagIs(t *testing.T) {
	for name, c := range map[string]struct {
		list            http.HandlerFunc
		missing, denied bool
		phrase          string
	}{
		"not listed":    {list: answer(http.StatusOK, `{"tags":["other"]}`), missing: true, phrase: "not found"},
		"no tags yet":   {list: answer(http.StatusOK, `{"tags":[]}`), missing: true, phrase: "not found"},
		"no repository": {list: answer(http.StatusNotFound, ""), missing: true, phrase: "not found"},
		"listed":        {list: answer(http.StatusOK, `{"tags":["tag"]}`), denied: true, phrase: "app:tag: access denied"},
		"list denied":   {list: answer(http.StatusForbidden, ""), denied: true, phrase: "app:tag: access denied"},
		"list damaged":  {list: answer(http.StatusOK, `{"tags":[,]}`), phrase: "not a list of tags"},
		"list fails":    {list: answer(http.StatusNotImplemented, ""), phrase: "501 Not Implemented"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			repo := w.registry(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/v2/app/tags/list" {
					c.list(rw, r)
				} else {
					rw.WriteHeader(http.StatusForbidden)
				}
			})
			_, err := repo.Current(t.Context(), "tag")
			w.want(err, c.phrase)
			if missing, denied := errors.Is(err, descriptor.ErrNotFound), errors.Is(err, ErrDenied); missing != c.missing || denied != c.denied {
				t.Errorf("%v: missing is %t, and denied is %t", err, missing, denied)
			}
		})
	}
}

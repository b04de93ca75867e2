package reghttp

import (
	"net/http"
	"sync/atomic"
	"testing"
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

package faultproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/time/rate"
)

// Quirks are ways in which hosted registries always differ from Distribution.
type Quirks struct {
	// ForbidMissing answers 403 for a manifest or blob that is not there, as a virtual repository of Artifactory does.
	ForbidMissing bool
	// JunkTags puts null into lists of tags, as Nexus does, and a digest, as Artifactory does.
	JunkTags bool
	// RequestRate is how many requests a second are served. The rest get 429 without Retry-After, as on ECR Public.
	RequestRate float64
	// OCIOnly answers 415 to a manifest with a Docker media type, as zot does.
	OCIOnly bool
	// PlainLists refuses a Docker manifest list that has annotations, as gcr.io does.
	PlainLists bool
	// MaxUpload is how many bytes of one upload request are read. A longer one then gets
	// CutStatus, or a closed connection if that is zero. zot ends a request so after a minute, with 500.
	MaxUpload int64
	CutStatus int
}

func (q Quirks) limiter() *rate.Limiter {
	if q.RequestRate == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(q.RequestRate), 1)
}

// withinRate reports whether a request may go on, and otherwise answers it.
func (x *exchange) withinRate() bool {
	if x.requests.Allow() {
		return true
	}
	x.struck(Throttle)
	x.fail(http.StatusTooManyRequests, "TOOMANYREQUESTS")
	return false
}

// refusedByQuirk answers a request that the played registry would refuse, and reports whether it has.
func (x *exchange) refusedByQuirk() bool {
	quirks, mediaType := x.opts.Quirks, x.r.Header.Get("Content-Type")
	switch {
	case quirks.OCIOnly && strings.HasPrefix(mediaType, "application/vnd.docker."):
		x.fail(http.StatusUnsupportedMediaType, "MANIFEST_INVALID")
	case quirks.PlainLists && strings.Contains(mediaType, ".docker.distribution.manifest.list.") && x.hasAnnotations():
		x.fail(http.StatusBadRequest, "MANIFEST_INVALID")
	case quirks.MaxUpload > 0 && x.route.kind == "uploads" && x.r.ContentLength > quirks.MaxUpload:
		_, _ = io.CopyN(io.Discard, x.requestBody(), quirks.MaxUpload)
		if x.struck(Cut); quirks.CutStatus == 0 {
			panic(http.ErrAbortHandler)
		}
		x.fail(quirks.CutStatus, "UNKNOWN")
	default:
		return false
	}
	return true
}

// hasAnnotations looks at the manifest in the request, and leaves it to be read again.
func (x *exchange) hasAnnotations() bool {
	body, _ := io.ReadAll(x.r.Body) // the registry refuses what is cut short
	x.r.Body = io.NopCloser(bytes.NewReader(body))
	var manifest struct{ Annotations json.RawMessage }
	return json.Unmarshal(body, &manifest) == nil && manifest.Annotations != nil
}

// distort changes an answer of the upstream registry to that of the played one.
func (x *exchange) distort(resp *http.Response) {
	switch quirks := x.opts.Quirks; {
	case quirks.ForbidMissing && resp.StatusCode == http.StatusNotFound && (x.route.kind == "manifests" || x.route.kind == "blobs"):
		resp.StatusCode = http.StatusForbidden
	case quirks.JunkTags && resp.StatusCode == http.StatusOK && x.route.kind == "tags":
		var list struct {
			Tags []any `json:"tags"`
		}
		if err := json.NewDecoder(resp.Body).Decode(&list); err != nil {
			resp.StatusCode = http.StatusBadGateway
		}
		list.Tags = append([]any{nil, "sha256:" + strings.Repeat("0", 64)}, list.Tags...)
		body, _ := json.Marshal(list) // what was decoded can be encoded
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	}
}

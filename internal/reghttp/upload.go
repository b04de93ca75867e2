package reghttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

const (
	// Chunks are for servers that limit the size or the duration of a request.
	// The smallest is what nginx allows by default.
	chunkSize    = 16 << 20
	minChunkSize = 1 << 20
	// cutsPerSize is how often requests of one size may be cut, with all their bytes lost, before smaller ones are sent.
	cutsPerSize = 2
	// slowMove is the rate, in bytes a second, at which a proxy may pass on a request
	// that it has buffered, or a registry move a finished upload into place.
	slowMove = 20e6
)

// timeToMove is how long a server may be silent while it moves bytes that it has.
func timeToMove(size int64) time.Duration {
	return time.Duration(float64(size) / slowMove * float64(time.Second))
}

// PutBlob uploads a blob, which the registry checks against its digest.
// After a fault it calls open again, at the offset that the registry has reached.
func (r *Repository) PutBlob(ctx context.Context, desc v1.Descriptor, open descriptor.Opener) error {
	u := &upload{repo: r, desc: desc, open: open, chunk: desc.Size, minChunk: minChunkSize, backoff: r.host.backoff()}
	if err := u.backoff.retry(ctx, func() error { return u.try(ctx) }); err != nil {
		u.abandon(ctx)
		return fmt.Errorf("push %s: %w", r.describe(desc.Digest.String()), err)
	}
	return nil
}

// An upload sends a blob in one request if it can, since Google's and Amazon's registries
// take no second one. It changes to chunks, and then to smaller ones, when the server
// answers 413 or keeps cutting it off: zot, for example, ends every request after a minute.
type upload struct {
	repo    *Repository
	desc    v1.Descriptor
	open    descriptor.Opener
	backoff backoff

	chunk     int64 // the most that one request carries
	minChunk  int64
	fits      bool // a request of that size has been accepted
	cuts      int  // how many of that size have been lost
	wholeOnly bool // the registry takes no request that starts in the middle of the blob

	address  *url.URL // of the session; nil while there is none
	offset   int64    // what the registry has
	furthest int64    // the highest offset so far, in any session
	unsure   bool     // a request with bytes beyond offset has failed, and some may have arrived
	doubtful bool     // the registry has accepted a chunk without counting it
	finished bool     // the last request was sent, and may have worked
}

func (u *upload) try(ctx context.Context) error {
	if u.finished {
		if stored, err := u.repo.HasBlob(ctx, u.desc.Digest); stored || err != nil {
			return err
		}
		u.finished = false
	}
	if u.unsure {
		if err := u.resume(ctx); err != nil {
			return err
		}
	}
	if u.address == nil {
		header, err := u.send(ctx, u.repo.uploadRequest(nil), 0)
		if err != nil {
			return err
		}
		if least, err := strconv.ParseInt(header.Get("OCI-Chunk-Min-Length"), 10, 64); err == nil {
			u.minChunk = max(least, minChunkSize)
		}
	}
	return u.judge(ctx, u.transfer(ctx))
}

func (u *upload) transfer(ctx context.Context) error {
	for !descriptor.IsSmall(u.desc.Size) && u.offset < u.desc.Size {
		if err := u.patch(ctx, min(u.chunk, u.desc.Size-u.offset)); err != nil {
			return err
		}
	}
	address := *u.address // with its query as it came, which may be signed
	if address.RawQuery != "" {
		address.RawQuery += "&"
	}
	address.RawQuery += "digest=" + url.QueryEscape(u.desc.Digest.String())
	u.finished = true
	_, err := u.send(ctx, request{
		method: http.MethodPut, url: &address, header: http.Header{}, want: []int{http.StatusCreated},
		extra: timeToMove(u.desc.Size),
	}, u.desc.Size-u.offset)
	return err
}

func (u *upload) patch(ctx context.Context, length int64) error {
	// With Expect, a server can refuse an expired token before the stream is used up.
	// It has to close the connection for that, as Go's does, or net/http sends the body all the same.
	header := http.Header{}
	if !u.repo.host.noExpect.Load() {
		header.Set("Expect", "100-continue")
	}
	var continued atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got100Continue: func() { continued.Store(true) }})
	if length < u.desc.Size {
		header.Set("Content-Range", fmt.Sprintf("%d-%d", u.offset, u.offset+length-1))
	}
	// The specification says 202, but ECR answers 201 and others 204.
	want := []int{http.StatusAccepted, http.StatusCreated, http.StatusNoContent}
	header, err := u.send(ctx, request{method: http.MethodPatch, url: u.address, header: header, want: want, extra: timeToMove(length)}, length)
	if err != nil {
		return err
	}
	if !continued.Load() {
		u.repo.host.noExpect.Store(true) // or each request would wait a second in vain
	}
	// ECR answers so to a chunk that it has dropped, but zot to one that it has kept. The last request tells.
	u.doubtful = u.doubtful || u.offset > 0 && heldBytes(header) < u.offset+length
	u.fits = u.fits || length == u.chunk
	u.reach(u.offset + length)
	return nil
}

// send makes a request with the next length bytes, and moves on to the address in the answer.
func (u *upload) send(ctx context.Context, req request, length int64) (http.Header, error) {
	feed := &feed{open: u.open, offset: u.offset, length: length}
	req.body, req.length = feed.body, length
	if req.header != nil {
		req.header.Set("Content-Type", "application/octet-stream")
	}
	resp, err := u.repo.send(ctx, req)
	sourceErr := feed.finish()
	if err != nil {
		// A refusal before the first byte counts too, since a proxy may go by Content-Length.
		// An expired token and a rate limit say nothing of the size.
		u.unsure = u.unsure || length > 0 && !hasStatus(err, http.StatusUnauthorized) && !hasStatus(err, http.StatusTooManyRequests)
		if sourceErr != nil {
			return nil, &sourceError{sourceErr}
		}
		return nil, err
	}
	defer discard(resp)
	if address, err := location(resp); err == nil {
		u.address = address
	} else if u.address == nil {
		return nil, err
	}
	return resp.Header, nil
}

// resume asks how much of a broken request arrived. Without a clear answer, which
// Distribution gives only since version 3, the upload starts over.
func (u *upload) resume(ctx context.Context) error {
	var held int64
	if !u.wholeOnly {
		header, err := u.send(ctx, request{method: http.MethodGet, url: u.address, want: []int{http.StatusNoContent}}, 0)
		if isTransient(err) && !IsAnswer(err) {
			return err
		}
		held = heldBytes(header)
	}
	if held <= u.offset {
		if u.cuts++; u.cuts >= cutsPerSize && u.canShrink() {
			u.shrink()
		}
	}
	if held == 0 || held > u.desc.Size {
		u.abandon(ctx)
		return nil
	}
	u.unsure = false
	u.reach(held)
	return nil
}

// heldBytes reads the Range of an upload's status. It takes "0-0" for no byte, though it may mean one.
func heldBytes(header http.Header) int64 {
	var last int64
	if _, _ = fmt.Sscanf(header.Get("Range"), "0-%d", &last); last <= 0 {
		return 0
	}
	return last + 1
}

func (u *upload) reach(offset int64) {
	u.offset = offset
	if offset > u.furthest {
		u.furthest = offset
		u.backoff.progressed()
	}
}

// judge marks the failures that another try may mend, and prepares that try.
func (u *upload) judge(ctx context.Context, err error) error {
	answer, answered := errors.AsType[*statusError](err)
	if !answered || errors.As(err, new(*sourceError)) {
		return err
	}
	tries := triesFlaky
	switch {
	case u.finished && u.doubtful && IsRejection(err):
		u.sendWhole()
	case answer.code == transport.DigestInvalidErrorCode:
		err, tries = fmt.Errorf("the bytes do not match their digest: %w", answer), triesCorrupt
	case answer.status == http.StatusExpectationFailed: // RFC 9110, section 10.1.1
		u.repo.host.noExpect.Store(true)
	case answer.status == http.StatusRequestEntityTooLarge:
		if !u.canShrink() {
			return err
		}
		u.shrink()
	case answer.status == http.StatusNotFound, answer.status == http.StatusRequestedRangeNotSatisfiable,
		answer.code == transport.BlobUploadInvalidErrorCode, answer.foreign:
		if u.unsure {
			return transient(answer, tries) // it may be a cut, which resume counts
		}
		err = answer // the session is lost, or its signed address has expired
	case isTransient(err), u.finished:
		return err
	case u.offset > 0 && !answer.refused():
		u.sendWhole()
	case u.unsure && u.canShrink():
		return transient(err, tries) // some proxies cut a long request off with 400 or 403
	default:
		return err
	}
	u.abandon(ctx)
	return transient(err, tries)
}

func (u *upload) canShrink() bool { return u.chunk > u.minChunk && !u.fits && !u.wholeOnly }

// shrink goes on to the next smaller chunk size. There are few sizes, so it also resets the count of tries.
func (u *upload) shrink() {
	size := int64(chunkSize)
	for size >= u.chunk {
		size /= 2
	}
	u.chunk, u.cuts = max(size, u.minChunk), 0
	u.backoff.progressed()
}

func (u *upload) sendWhole() { u.chunk, u.wholeOnly = u.desc.Size, true }

func (u *upload) abandon(ctx context.Context) {
	if u.address != nil {
		u.repo.cancelUpload(ctx, u.address)
	}
	u.address, u.offset, u.unsure, u.doubtful = nil, 0, false, false
}

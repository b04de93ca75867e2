package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	// SmallBlob is the size up to which round trips cost more than bytes do.
	SmallBlob = 1 << 20
	// Chunks are for registries behind a proxy that limits the size of a request.
	// The smallest is what nginx allows by default.
	chunkSize    = 16 << 20
	minChunkSize = 1 << 20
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
func (r *Repository) PutBlob(ctx context.Context, desc v1.Descriptor, open func(offset int64) (io.ReadCloser, error)) error {
	u := &upload{repo: r, desc: desc, open: open, chunk: desc.Size, backoff: r.host.backoff()}
	if err := u.backoff.retry(ctx, func() error { return u.try(ctx) }); err != nil {
		u.abandon(ctx)
		return fmt.Errorf("push %s: %w", r.describe(desc.Digest.String()), err)
	}
	return nil
}

// An upload sends a blob in one request if it can, as not every registry takes chunks.
type upload struct {
	repo    *Repository
	desc    v1.Descriptor
	open    func(offset int64) (io.ReadCloser, error)
	chunk   int64
	backoff backoff

	address  *url.URL // of the session; nil while there is none
	offset   int64    // what the registry has
	furthest int64    // the highest offset so far, in any session
	unsure   bool     // bytes were sent beyond offset, and not acknowledged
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
		if err := u.locate(ctx); err != nil {
			return err
		}
	}
	if u.address == nil {
		if _, err := u.send(ctx, u.repo.uploadRequest(nil), 0); err != nil {
			return err
		}
	}
	return u.judge(ctx, u.transfer(ctx))
}

func (u *upload) transfer(ctx context.Context) error {
	for u.desc.Size > SmallBlob && u.offset < u.desc.Size {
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
	// With Expect, an expired token or a rate limit is met before the stream is used up.
	header := http.Header{"Expect": {"100-continue"}}
	if length < u.desc.Size {
		header.Set("Content-Range", fmt.Sprintf("%d-%d", u.offset, u.offset+length-1))
	}
	// The specification says 202, but ECR answers 201 and others 204.
	want := []int{http.StatusAccepted, http.StatusCreated, http.StatusNoContent}
	_, err := u.send(ctx, request{method: http.MethodPatch, url: u.address, header: header, want: want, extra: timeToMove(length)}, length)
	if err == nil {
		u.reach(u.offset + length)
	}
	return err
}

// send makes a request with the next length bytes, and moves on to the address in the answer.
func (u *upload) send(ctx context.Context, req request, length int64) (http.Header, error) {
	feed := &feed{open: u.open, offset: u.offset, length: length}
	req.body, req.length = feed.body, length
	if req.header != nil {
		req.header.Set("Content-Type", "application/octet-stream")
	}
	resp, err := u.repo.send(ctx, req)
	used, sourceErr := feed.finish()
	if err != nil {
		u.unsure = u.unsure || used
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

// locate asks how much of a broken request arrived. Without a clear answer, which
// Distribution gives only since version 3, the upload starts over.
func (u *upload) locate(ctx context.Context) error {
	header, err := u.send(ctx, request{method: http.MethodGet, url: u.address, want: []int{http.StatusNoContent}}, 0)
	if isTransient(err) && !errors.As(err, new(*statusError)) {
		return err
	}
	var last int64 // "0-0" stands for no byte as well as for one
	_, _ = fmt.Sscanf(header.Get("Range"), "0-%d", &last)
	if last <= 0 || last >= u.desc.Size {
		u.abandon(ctx)
		return nil
	}
	u.unsure = false
	u.reach(last + 1)
	return nil
}

func (u *upload) reach(offset int64) {
	u.offset = offset
	if offset > u.furthest {
		u.furthest = offset
		u.backoff.progressed()
	}
}

// judge picks out the failures that a new session may mend.
func (u *upload) judge(ctx context.Context, err error) error {
	answer, ok := errors.AsType[*statusError](err)
	if !ok || errors.As(err, new(*sourceError)) {
		return err
	}
	tries := triesFlaky
	switch {
	case answer.code == transport.DigestInvalidErrorCode:
		err, tries = fmt.Errorf("the bytes do not match their digest: %w", answer), triesCorrupt
	case answer.status == http.StatusRequestEntityTooLarge && u.chunk > minChunkSize:
		u.shrink()
	case answer.status == http.StatusNotFound, answer.status == http.StatusRequestedRangeNotSatisfiable,
		answer.code == transport.BlobUploadInvalidErrorCode, answer.foreign:
		err = answer // the session is lost, or its signed address has expired
	default:
		return err
	}
	u.abandon(ctx)
	return transient(err, tries)
}

// shrink goes on to the next smaller chunk size. There are few, so that costs no patience.
func (u *upload) shrink() {
	refused := u.chunk
	for u.chunk = chunkSize; u.chunk >= refused; {
		u.chunk /= 2
	}
	u.backoff.progressed()
}

func (u *upload) abandon(ctx context.Context) {
	if u.address != nil {
		u.repo.cancelUpload(ctx, u.address)
	}
	u.address, u.offset, u.unsure = nil, 0, false
}

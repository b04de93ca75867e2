package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

var errRangeIgnored = errors.New("the server ignores ranges")

// A remoteBlob is what the requests for one blob share.
type remoteBlob struct {
	repo    *Repository
	desc    v1.Descriptor
	address atomic.Pointer[url.URL] // where the registry last redirected to
	ranged  atomic.Bool             // the last answer obeyed its range
	arrived atomic.Int64            // bytes, over all connections
}

// get asks for the bytes from start up to end. It goes straight to the signed
// address for as long as that works, which spares the registry a request per range.
func (b *remoteBlob) get(ctx context.Context, start, end int64) (*http.Response, error) {
	req := request{
		method: http.MethodGet,
		url:    b.repo.url("blobs/"+b.desc.Digest.String(), nil),
		want:   []int{http.StatusOK, http.StatusPartialContent},
	}
	if end-start < b.desc.Size {
		// Always with an end: some servers answer 416 to "bytes=N-".
		req.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", start, end-1)}}
	}
	if address := b.address.Load(); address != nil {
		direct := req
		direct.url = address
		if resp, err := b.repo.send(ctx, direct); err == nil {
			return resp, nil
		}
		b.address.CompareAndSwap(address, nil)
	}
	resp, err := b.repo.send(ctx, req)
	if IsRejection(err) && len(b.desc.URLs) > 0 {
		return b.getForeign(ctx, req)
	}
	if err == nil && resp.Request.Response != nil { // redirected
		b.address.Store(resp.Request.URL)
	}
	return resp, err
}

// getForeign fetches a layer from the addresses in its descriptor, as a runtime
// does. They come from the image, so they get no credentials.
func (b *remoteBlob) getForeign(ctx context.Context, req request) (resp *http.Response, err error) {
	nowhere := &url.URL{}
	for _, address := range b.desc.URLs {
		if req.url, err = url.Parse(address); err != nil {
			err = errors.New("its address is not valid") // not quoted: it may hold a password
			continue
		}
		if resp, err = b.repo.host.follow(ctx, nowhere, "", req); err != nil {
			continue
		}
		if err = check(resp, nowhere, req.want...); err == nil {
			return resp, nil
		}
		discard(resp)
	}
	return nil, err
}

// A span reads a range of a blob in one stream, and resumes it where it breaks.
type span struct {
	blob     *remoteBlob
	pos, end int64
	// stretch lets the span run to the blob's end if the server sends all of it anyway.
	stretch bool
	backoff backoff
	body    io.ReadCloser
}

func (b *remoteBlob) span(start, end int64) *span {
	return &span{blob: b, pos: start, end: end, backoff: b.repo.host.backoff()}
}

// read is like Read, but returns bytes or an error and never both.
func (s *span) read(ctx context.Context, p []byte) (n int, err error) {
	if s.pos == s.end {
		return 0, io.EOF
	}
	err = s.backoff.retry(ctx, func() (err error) {
		n, err = s.tryRead(ctx, p)
		return err
	})
	return n, err
}

func (s *span) tryRead(ctx context.Context, p []byte) (int, error) {
	if s.body == nil {
		if err := s.open(ctx); err != nil {
			return 0, err
		}
	}
	n, err := s.body.Read(p[:min(int64(len(p)), s.end-s.pos)])
	s.pos += int64(n)
	s.blob.arrived.Add(int64(n))
	if err != nil || s.pos == s.end {
		s.close()
	}
	if n > 0 {
		s.backoff.progressed()
		return n, nil
	}
	return 0, cutShort(err)
}

// cutShort is for a body that should have gone on.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return transient(io.ErrUnexpectedEOF, triesFlaky)
	}
	return err
}

func (s *span) open(ctx context.Context) error {
	resp, err := s.blob.get(ctx, s.pos, s.end) //nolint:bodyclose // the span keeps the body
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return fmt.Errorf("shorter than the %d bytes that its manifest says", s.blob.desc.Size)
	} else if err != nil {
		return err
	}
	s.body = resp.Body
	if err = s.seek(resp); err != nil {
		s.close()
	}
	return err
}

// seek checks what a response holds, and brings its body to the span's position.
func (s *span) seek(resp *http.Response) error {
	size := s.blob.desc.Size
	start, total := int64(0), resp.ContentLength
	partial := resp.StatusCode == http.StatusPartialContent
	if partial {
		total = -1 // and stays so if the header has "*"
		n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, new(int64), &total)
		if n < 2 || start < 0 || start > s.pos {
			return transient(errors.New("the server sent another range than the one asked for"), triesCorrupt)
		}
	}
	if total >= 0 && total != size {
		return fmt.Errorf("has %d bytes, but its manifest says %d", total, size)
	}
	s.blob.ranged.Store(partial)
	if !partial {
		if !s.stretch {
			return errRangeIgnored
		}
		s.end = size
	}
	_, err := io.CopyN(io.Discard, s.body, s.pos-start)
	return cutShort(err)
}

func (s *span) close() {
	if s.body != nil {
		s.body.Close()
		s.body = nil
	}
}

package reghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// maxSpan bounds one request. Parallel parts can start only where that request ends, so a longer one would delay them.
const maxSpan = 64 << 20

// Blob streams a blob from offset on. The first Read makes the first request,
// and Close interrupts a Read. Errors leave it to the caller to name the blob.
func (r *Repository) Blob(ctx context.Context, desc v1.Descriptor, offset int64) io.ReadCloser {
	ctx, cancel := context.WithCancelCause(ctx)
	return &download{ctx: ctx, cancel: cancel, blob: &remoteBlob{repo: r, desc: desc}, pos: offset, spanSize: partSize, claim: claim{budget: r.host.parts}}
}

// A download reads from a span, straight into the caller's buffer, and then
// from the parts that follow the span, if one stream was too slow (pace.go).
// No byte is asked for twice.
type download struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	blob   *remoteBlob

	mu       sync.Mutex
	pos      int64
	span     *span
	spanSize int64
	parts    []*part
	pace     pace
	claim    claim
	err      error
}

func (d *download) Read(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil && d.pos >= d.blob.desc.Size {
		d.err = io.EOF
	}
	if d.err != nil || len(p) == 0 {
		return 0, d.err
	}
	start := time.Now()
	n, err := d.read(p)
	if err != nil {
		d.release()
		if d.err = err; hasStatus(err, http.StatusNotFound) && len(d.blob.desc.URLs) == 0 {
			d.err = fmt.Errorf("%w in %s", descriptor.ErrNotFound, d.blob.repo.name.Name())
		}
		return 0, d.err
	}
	d.pos += int64(n)
	d.pace.observe(start, time.Now(), d.blob.arrived.Load(), processorsBusy)
	d.advance()
	return n, nil
}

func (d *download) read(p []byte) (int, error) {
	if d.ctx.Err() != nil {
		return 0, context.Cause(d.ctx)
	}
	if d.span == nil && len(d.parts) > 0 {
		n, err := d.parts[0].readAt(p, d.pos)
		if !errors.Is(err, errRangeIgnored) {
			return n, err
		}
		d.release()
	}
	if d.span == nil {
		d.startSpan()
	}
	return d.span.read(d.ctx, p)
}

// startSpan doubles the size of each request, for as long as one stream keeps up with the reader.
func (d *download) startSpan() {
	if d.pace.ahead > 0 {
		d.spanSize = partSize
	}
	end := d.pos + d.spanSize
	if d.blob.desc.Size-end < partSize {
		end = d.blob.desc.Size
	}
	d.span = d.blob.span(d.pos, end)
	d.span.stretch = true
	d.spanSize = min(2*d.spanSize, maxSpan)
}

// advance drops what has been read, and starts the parts that are due.
func (d *download) advance() {
	if d.span != nil && d.pos == d.span.end {
		d.span = nil
	}
	// More than one part is behind us if a span was stretched over them.
	for len(d.parts) > 0 && d.pos >= d.parts[0].end {
		d.parts[0].release()
		d.pace.fetched(d.parts[0].took, time.Now())
		d.parts = d.parts[1:]
	}
	limit := d.claim.share(d.pace.ahead)
	for len(d.parts) < limit && d.blob.ranged.Load() && d.asked() < d.blob.desc.Size {
		part := d.blob.prefetch(d.ctx, d.asked())
		if part == nil {
			break
		}
		d.parts = append(d.parts, part)
	}
}

// asked returns the offset up to which there are requests.
func (d *download) asked() int64 {
	end := d.pos
	if d.span != nil {
		end = d.span.end
	}
	if len(d.parts) > 0 {
		end = max(end, d.parts[len(d.parts)-1].end)
	}
	return end
}

func (d *download) release() {
	if d.span != nil {
		d.span.close()
	}
	for _, part := range d.parts {
		part.release()
	}
	d.span, d.parts = nil, nil
	d.claim.share(0)
}

func (d *download) Close() error {
	d.cancel(fs.ErrClosed)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.release()
	return nil
}

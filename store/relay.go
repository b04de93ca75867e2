package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

var errRelayEnded = errors.New("the upload no longer follows the read")

// tee returns a reader of r that also feeds an upload of the layer, unless the destination has it.
// If the upload fails, the read goes on, and Commit uploads the layer again.
func (d *Destination) tee(l *sourceLayer, r io.ReadCloser) io.ReadCloser {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reading.Err() != nil || l.desc.Size == 0 || descriptor.IsForeign(l.desc) && !d.ref.holdsForeignLayers() || descriptor.IsManifest(l.desc.MediaType) {
		return r
	}
	ctx, cancel := context.WithCancel(d.ctx)
	pr, pw := io.Pipe()
	t := &teeReader{ReadCloser: r, upload: pw, cancel: cancel}
	t.left.Store(l.desc.Size)
	// Commit must not wait for a reader that someone has left open.
	stop := context.AfterFunc(d.reading, t.abandon)
	d.background.Go(func() {
		defer cancel()
		defer stop()
		defer pr.Close()
		if err := d.relay(ctx, payloadOf(l.desc, l), pr); err != nil && !errors.Is(err, context.Canceled) {
			zerolog.Ctx(ctx).Debug().Err(err).Stringer("layer", l.desc.Digest).Msg("layer left for the commit")
		}
	})
	return t
}

// mountAhead stores a layer of the destination's own registry in the background. Commit deals with a failure.
func (d *Destination) mountAhead(l *sourceLayer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reading.Err() == nil && d.repo != nil && l.Origin() == registryOrigin(d.ref) {
		d.background.Go(func() { _ = d.store(d.ctx, payloadOf(l.desc, l), trustRecords) })
	}
}

// relay uploads a blob from stream. If that breaks, the stream is let go, and the
// upload continues with a read of its own from wherever the destination has got to.
func (d *Destination) relay(ctx context.Context, blob payload, stream io.ReadCloser) error {
	ctx, giveUp := context.WithCancel(ctx) // if another upload of this blob is under way, the read must not wait for it
	defer giveUp()
	return d.ensure(ctx, blob, trustRecords, giveUp, func() error {
		if descriptor.IsSmall(blob.desc.Size) { // a large blob has its reader's slot among the jobs, but a small one needs its own
			content, err := io.ReadAll(stream) // so that the reader does not wait for that slot
			if err != nil {
				return err
			}
			endJob, err := d.client.startUpload(ctx, blob.desc)
			if err != nil {
				return err
			}
			defer endJob()
			stream = io.NopCloser(bytes.NewReader(content))
		}
		var taken atomic.Bool
		return d.writer.PutBlob(ctx, blob.desc, func(offset int64) (io.ReadCloser, error) {
			if !taken.Swap(true) && offset == 0 {
				return stream, nil
			}
			stream.Close()
			return blob.open(ctx, offset)
		})
	})
}

type teeReader struct {
	io.ReadCloser
	upload *io.PipeWriter
	cancel context.CancelFunc
	left   atomic.Int64 // bytes that the upload has yet to be offered
}

func (t *teeReader) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if n > 0 {
		_, _ = t.upload.Write(p[:n]) // which fails at once when the upload has let go
		if t.left.Add(-int64(n)) == 0 {
			t.upload.Close()
		}
	}
	if err != nil {
		t.abandon()
	}
	return n, err
}

func (t *teeReader) Close() error {
	t.abandon()
	return t.ReadCloser.Close()
}

// abandon cancels the upload, unless the read is complete.
func (t *teeReader) abandon() {
	if t.left.Load() > 0 {
		t.cancel()
		t.upload.CloseWithError(errRelayEnded)
	}
}

package store

import (
	"bytes"
	"context"
	"io"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A sourceLayer is a blob that knows where it lives, so that it can be mounted from there.
type sourceLayer struct {
	view
	desc v1.Descriptor
}

func (l *sourceLayer) Digest() (v1.Hash, error)            { return l.desc.Digest, nil }
func (l *sourceLayer) MediaType() (types.MediaType, error) { return l.desc.MediaType, nil }
func (l *sourceLayer) Size() (int64, error)                { return l.desc.Size, nil }

// Descriptor lets partial.Descriptor see URLs and annotations.
func (l *sourceLayer) Descriptor() (*v1.Descriptor, error) { return new(l.desc), nil }

// Compressed streams the blob, unverified. Close interrupts a Read.
func (l *sourceLayer) Compressed() (io.ReadCloser, error) {
	endJob, err := l.source.client.startRead(l.source.ctx, l.desc)
	if err != nil {
		return nil, err
	}
	r, err := l.open(l.source.ctx, 0)
	if err != nil {
		endJob()
		return nil, err
	}
	if l.relay != nil {
		r = l.relay.tee(l, r)
	}
	return &finishing{r, sync.OnceFunc(endJob)}, nil
}

// open streams the blob until ctx or the source ends.
func (l *sourceLayer) open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.source.ctx, cancel)
	finish := func() { stop(); cancel() }
	r, err := l.content(ctx, offset)
	if err != nil {
		finish()
		return nil, aboutLayer(l.desc, err)
	}
	if r = (&finishing{r, finish}); descriptor.IsForeign(l.desc) {
		r = foreignReader{r, l.desc}
	}
	if watch := l.source.client.opts.Watch; watch != nil && !l.desc.MediaType.IsConfig() {
		r = watch(l.desc, offset, r)
	}
	return r, nil
}

func (l *sourceLayer) content(ctx context.Context, offset int64) (io.ReadCloser, error) {
	switch {
	case descriptor.IsInline(l.desc):
		return openBytes(l.desc.Data)(offset)
	case descriptor.IsManifest(l.desc.MediaType):
		n, err := l.source.child(l.desc)
		if err != nil {
			return nil, err
		}
		return openBytes(n.raw)(offset)
	}
	return l.source.reader.Blob(ctx, l.desc, offset)
}

func openBytes(content []byte) descriptor.Opener {
	return func(offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content[offset:])), nil
	}
}

// decompressed is the layer with what ggcr derives from its compressed bytes.
func (l *sourceLayer) decompressed() v1.Layer {
	layer, _ := partial.CompressedToLayer(struct{ partial.CompressedLayer }{l}) // which cannot fail
	return layer
}

func (l *sourceLayer) Uncompressed() (io.ReadCloser, error) { return l.decompressed().Uncompressed() }
func (l *sourceLayer) DiffID() (v1.Hash, error)             { return l.decompressed().DiffID() }

// A finishing reader calls finish when it fails, ends or is closed.
type finishing struct {
	io.ReadCloser
	finish func()
}

func (f *finishing) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if err != nil {
		f.finish()
	}
	return n, err
}

func (f *finishing) Close() error {
	defer f.finish()
	return f.ReadCloser.Close()
}

package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// A Scanner takes in layers as an engine sends them, and remembers images. It is store.Scanner.
type Scanner interface {
	// ScanAhead reads a layer whose digest is not known yet.
	ScanAhead(ctx context.Context, layer io.Reader, size int64, origin string) error
	// HasScan reports whether a layer need not be read again.
	HasScan(digest v1.Hash) bool
	// Note returns what SetNote was given for a key, in this run or an earlier one, or nil.
	Note(key string) []byte
	SetNote(key string, note []byte)
}

// A Reader is one image of an engine. It is safe for concurrent use.
//
// An engine gives an image's config only inside the whole archive, mostly after the
// layers. So Open reads the archive once, shows each layer to a Scanner as it passes,
// and keeps an outline of the rest. With the outline and the scans, a later Open reads
// nothing. Layers that are needed after all, as for a push, come from another archive.
type Reader struct {
	*ocifile.Reader
	// ID is what the engine calls the image.
	ID v1.Hash

	outline ocifile.Outline
	cursor  *cursor
}

// Open opens the image with a name or an ID, under ctx. The scanner may be nil.
func (e *Engine) Open(ctx context.Context, name string, scanner Scanner) (*Reader, error) {
	id, diffIDs, err := e.inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	e.sources = append(e.sources, diffIDs)
	e.mu.Unlock()

	// By its ID, so that the name may move meanwhile.
	save := func() (io.ReadCloser, error) {
		zerolog.Ctx(ctx).Debug().Str("image", name).Msg("asking the engine for the image's archive")
		return e.api.ImageSave(ctx, []string{id.String()})
	}
	r, ref := &Reader{ID: id, cursor: &cursor{save: save}}, ocifile.Ref{Form: Prefix, Path: name}
	key := fmt.Sprintln(e.Origin(), e.version, id) // another version may lay its archives out differently
	if scanner != nil && json.Unmarshal(scanner.Note(key), &r.outline) == nil {
		if r.Reader, err = r.outline.Open(ctx, ref); err == nil && r.isScanned(ctx, scanner) {
			return r, nil
		}
	}
	if r.outline, err = e.readOutline(ctx, save, scanner); err != nil {
		return nil, fmt.Errorf("%s:%s: %w", Prefix, name, err)
	}
	if r.Reader, err = r.outline.Open(ctx, ref); err != nil {
		return nil, err
	}
	if note, err := json.Marshal(r.outline); err == nil && scanner != nil {
		scanner.SetNote(key, note)
	}
	return r, nil
}

func (e *Engine) readOutline(ctx context.Context, save func() (io.ReadCloser, error), scanner Scanner) (ocifile.Outline, error) {
	archive, err := save()
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	return ocifile.ReadOutline(ctx, archive, func(layer io.Reader, size int64) error {
		if scanner == nil {
			return nil
		}
		// The file may be no layer of this image. If it is one, the scan that the image then needs reports the fault.
		if err := scanner.ScanAhead(ctx, layer, size, e.Origin()); err != nil {
			zerolog.Ctx(ctx).Debug().Err(err).Msg("a file of the engine's archive was not scanned")
		}
		return ctx.Err()
	})
}

// isScanned reports whether the scanner has every layer of the image, or of an index's images.
func (r *Reader) isScanned(ctx context.Context, scanner Scanner) bool {
	top, err := r.Resolve(ctx)
	if err != nil {
		return false
	}
	blobs, err := r.Below(top)
	return err == nil && !slices.ContainsFunc(blobs, func(blob v1.Descriptor) bool {
		if descriptor.IsManifest(blob.MediaType) {
			return false
		}
		file, err := r.outline.FileOf(r.Reader, blob.Digest)
		return err != nil || !file.IsWhole() && !scanner.HasScan(blob.Digest)
	})
}

// Blob streams a blob from offset on, unverified. Only one layer can be read at a
// time: Blob waits until the reader of another has reached its end or is closed.
func (r *Reader) Blob(ctx context.Context, desc v1.Descriptor, offset int64) (io.ReadCloser, error) {
	if file, err := r.outline.FileOf(r.Reader, desc.Digest); err == nil && !file.IsWhole() {
		return r.cursor.open(ctx, file, offset)
	}
	return r.Reader.Blob(ctx, desc, offset)
}

// Close does nothing: the end of Open's context ends any archive that is being read.
func (r *Reader) Close() error { return nil }

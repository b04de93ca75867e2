package ocifile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A layoutWriter stages blobs on the layout's file system, and publishes them
// by renaming, index.json last.
type layoutWriter struct {
	*blobStage
	ref      Ref
	dir      layoutDir
	verified sync.Map // the size of each blob of the layout that was found sound, by digest
}

func createLayout(ref Ref) (Writer, error) {
	w := &layoutWriter{ref: ref, dir: layoutDir(ref.Path)}
	_, err := w.dir.index()
	if err != nil {
		return nil, err
	}
	if w.blobStage, err = newBlobStage(nearestDir(ref.Path)); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *layoutWriter) Current(_ context.Context, tag string) (v1.Hash, error) {
	index, err := w.dir.index()
	if err != nil {
		return v1.Hash{}, err
	}
	return index.current(w.ref, tag)
}

// HasBlob hashes what it finds, since any tool or crash may have left it. A
// damaged blob counts as absent, and so is replaced.
func (w *layoutWriter) HasBlob(ctx context.Context, desc v1.Descriptor) (bool, error) {
	if size, _ := w.verified.Load(desc.Digest); size == desc.Size {
		return true, nil
	}
	f, err := treeBlobs(w.dir)(desc.Digest)
	if errors.Is(err, descriptor.ErrNotFound) {
		return w.has(desc), nil
	} else if err != nil {
		return false, err
	}
	defer f.Close()
	if f.Size() != desc.Size || descriptor.Copy(ctx, io.Discard, f, desc) != nil {
		return w.has(desc), ctx.Err()
	}
	w.verified.Store(desc.Digest, desc.Size)
	return true, nil
}

func (w *layoutWriter) Publish(ctx context.Context, desc v1.Descriptor, raw []byte, tags []string, guard Guard) error {
	if err := w.PutManifest(ctx, desc, raw); err != nil {
		return err
	}
	moves, err := w.flushBlobs(ctx, desc)
	if err != nil {
		return err
	}
	return inDirectory(w.ref.Path, func() error {
		unlock, err := lockFile(ctx, w.dir.path(scratchPrefix+"lock"))
		if err != nil {
			return err
		}
		defer unlock()
		index, err := w.dir.index()
		if err != nil {
			return err
		}
		if err := index.point(w.ref, desc, tags, guard); err != nil {
			return err
		}
		warnDockerTypes(ctx, desc)
		return w.commit(ctx, moves, index)
	})
}

// flushBlobs makes the staged blobs of an image durable, before the lock is
// taken, and returns the place in the layout of each one's file.
func (w *layoutWriter) flushBlobs(ctx context.Context, top v1.Descriptor) (map[string]string, error) {
	blobs, err := blobSource(w.open).or(treeBlobs(w.dir)).whole(top)
	if err != nil {
		return nil, err
	}
	moves := map[string]string{}
	for _, desc := range blobs {
		staged, ok := w.lookup(desc.Digest)
		if !ok {
			continue
		}
		name, err := blobFileName(desc.Digest)
		if err != nil {
			return nil, err
		}
		moves[staged.path] = w.dir.path(name)
		if err := flushFile(ctx, staged.path, w.dir.path(name)); err != nil {
			return nil, err
		}
	}
	return moves, nil
}

// commit changes the layout. Once it has begun it ignores cancellation, which would leave a new layout half made.
func (w *layoutWriter) commit(ctx context.Context, moves map[string]string, index *fileIndex) error {
	rawIndex, err := json.Marshal(index)
	if err != nil {
		return err
	}
	if len(rawIndex) > maxJSONFileSize || len(index.entries) > maxFileImages {
		return fmt.Errorf("%s would be over the limit of %d MiB or %d entries", ociIndexFile, maxJSONFileSize>>20, maxFileImages)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if !treeHas(w.dir, ociLayoutFile) {
		if err := w.writeFile(ctx, ociLayoutFile, []byte(ociLayoutVersion)); err != nil {
			return err
		}
	}
	dirs := map[string]bool{}
	for staged, target := range moves {
		dirs[filepath.Dir(target)] = true
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		if err := os.Rename(staged, target); err != nil {
			return err
		}
	}
	for dir := range dirs {
		flushDir(dir)
	}
	return w.writeFile(ctx, ociIndexFile, rawIndex)
}

func (w *layoutWriter) writeFile(ctx context.Context, name string, data []byte) error {
	f, err := w.create()
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return replaceFile(ctx, f.Name(), w.dir.path(name))
}

// warnDockerTypes says which tools will not read the result. It is not converted unasked, as that changes its digest.
func warnDockerTypes(ctx context.Context, desc v1.Descriptor) {
	if desc.MediaType == types.DockerManifestSchema2 || desc.MediaType == types.DockerManifestList {
		zerolog.Ctx(ctx).Warn().Msg("the image keeps its Docker media types: umoci refuses them, and skopeo may find the image only without its name, or in a docker-archive; --format oci converts them")
	}
}

package ocifile

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/internal/interruptible"
	"github.com/layerpatch/layerpatch/internal/terminal"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
)

// An archiveWriter writes a layout as a tar, with manifest.json for Docker.
// Like a layout, an archive that exists keeps its other images.
type archiveWriter struct {
	*blobStage
	ref    Ref
	path   string // of the file, past any symlink
	stdout io.Writer

	mu      sync.Mutex
	old     *Reader // the archive that is there now
	oldInfo os.FileInfo
}

func createArchive(ctx context.Context, ref Ref, stdout io.Writer) (Writer, error) {
	w := &archiveWriter{ref: ref, path: ref.Path, stdout: stdout}
	parent := os.TempDir()
	if ref.Path != Pipe {
		if target, err := filepath.EvalSymlinks(ref.Path); err == nil {
			w.path = target
		}
		parent = nearestDir(filepath.Dir(w.path))
	} else if stdout == nil || terminal.Is(stdout) {
		return nil, errors.New("standard output is not a pipe or a file, so no archive is written to it")
	}
	_, err := w.existing(ctx)
	if err == nil {
		w.blobStage, err = newBlobStage(parent)
	}
	if err != nil {
		w.closeOld()
		return nil, err
	}
	return w, nil
}

// existing returns the archive that is there now. It is read again only if
// it has changed, since a gzipped one has to be spooled.
func (w *archiveWriter) existing(ctx context.Context) (*Reader, error) {
	if w.path == Pipe {
		return new(Reader), nil
	}
	info, err := os.Stat(w.path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return new(Reader), nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("is not a regular file: a pipe is named %s:-", w.ref.Form)
	case info.Size() == 0: // as mktemp leaves it
		return new(Reader), nil
	case w.old != nil && os.SameFile(info, w.oldInfo) && info.ModTime().Equal(w.oldInfo.ModTime()):
		return w.old, nil
	}
	w.closeOld()
	w.old, err = openReader(ctx, Ref{Form: w.ref.Form, Path: w.path}, nil)
	if err != nil && ctx.Err() == nil {
		// Not wrapped: ErrNotFound for a missing blob would be taken for a missing tag.
		err = errors.New("the file exists and is left as it is: " + err.Error())
	}
	w.oldInfo = info
	return w.old, err
}

func (w *archiveWriter) closeOld() {
	if w.old != nil {
		_ = w.old.Close()
		w.old = nil
	}
}

func (w *archiveWriter) Current(ctx context.Context, tag string) (v1.Hash, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old, err := w.existing(ctx)
	if err != nil {
		return v1.Hash{}, err
	}
	digest, err := old.index.current(w.ref, tag)
	if err != nil {
		return digest, err
	}
	return old.readAs(digest), nil
}

func (w *archiveWriter) Publish(ctx context.Context, desc v1.Descriptor, raw []byte, tags []string, guard Guard) error {
	if err := w.PutManifest(ctx, desc, raw); err != nil {
		return err
	}
	if err := w.checkImage(ctx, desc); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.path == Pipe {
		plan, err := w.plan(ctx, desc, tags, guard)
		if err != nil {
			return err
		}
		return interruptible.Run(ctx, func() error { return plan.writeTo(ctx, w.stdout) })
	}
	dir := filepath.Dir(w.path)
	return inDirectory(dir, func() error {
		unlock, err := lockFile(ctx, filepath.Join(dir, scratchPrefix+filepath.Base(w.path)+".lock"))
		if err != nil {
			return err
		}
		defer unlock()
		plan, err := w.plan(ctx, desc, tags, guard)
		if err != nil {
			return err
		}
		w.closeOld()
		return w.replace(ctx, plan)
	})
}

// checkImage fails unless all of an image is staged, and it suits the kind of archive.
func (w *archiveWriter) checkImage(ctx context.Context, desc v1.Descriptor) error {
	if _, err := blobSource(w.open).whole(desc); err != nil {
		return err
	}
	if w.ref.Form != DockerArchive {
		warnDockerTypes(ctx, desc)
		return nil
	}
	images, err := blobSource(w.open).images(desc)
	if err == nil && len(images) == 0 {
		err = errors.New("there is no image that Docker could load: write to an oci-archive")
	}
	return err
}

// plan joins the new image and those that the archive keeps.
func (w *archiveWriter) plan(ctx context.Context, desc v1.Descriptor, tags []string, guard Guard) (archivePlan, error) {
	old, err := w.existing(ctx)
	if err != nil {
		return archivePlan{}, err
	}
	index := &fileIndex{old.index.fields, append([]fileEntry(nil), old.index.entries...)}
	err = index.point(w.ref, desc, tags, func(tag string, current v1.Hash) error {
		if guard == nil {
			return nil
		}
		return guard(tag, old.readAs(current))
	})
	if err != nil {
		return archivePlan{}, err
	}
	blobs, err := w.carryOver(ctx, old, index)
	if err != nil {
		return archivePlan{}, fmt.Errorf("keep the archive's other images: %w", err)
	}
	rawIndex, err := json.Marshal(index)
	if err != nil {
		return archivePlan{}, err
	}
	files := []namedBytes{{ociLayoutFile, []byte(ociLayoutVersion)}, {ociIndexFile, rawIndex}}
	if w.ref.Form == DockerArchive || old.docker {
		items, plain, err := w.dockerManifest(ctx, index)
		if err != nil {
			return archivePlan{}, err
		}
		rawItems, err := json.Marshal(items)
		if err != nil {
			return archivePlan{}, err
		}
		blobs, files = append(blobs, plain...), append(files, namedBytes{dockerManifestFile, rawItems})
	}
	return archivePlan{stage: w.blobStage, blobs: blobs, files: files}, nil
}

// carryOver stages what index needs from the old archive, and returns all that it needs.
func (w *archiveWriter) carryOver(ctx context.Context, old *Reader, index *fileIndex) ([]v1.Descriptor, error) {
	source := blobSource(w.open)
	if old.files != nil {
		source = source.or(old.blobs())
	}
	blobs, _, err := source.walk(index.descriptors()...)
	if err != nil {
		return nil, err
	}
	for _, desc := range blobs {
		if _, ok := w.lookup(desc.Digest); ok {
			continue
		}
		err := w.PutBlob(ctx, desc, func(offset int64) (io.ReadCloser, error) { return old.Blob(ctx, desc, offset) })
		if err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// replace writes the archive, gzipped if its name says so, and moves it into place.
func (w *archiveWriter) replace(ctx context.Context, plan archivePlan) error {
	f, err := w.create()
	if err != nil {
		return err
	}
	if ext := strings.ToLower(filepath.Ext(w.ref.Path)); ext == ".gz" || ext == ".tgz" {
		buffered := bufio.NewWriterSize(f, 256<<10)
		zipped := gzip.NewWriter(buffered)
		err = errors.Join(plan.writeTo(ctx, zipped), zipped.Close(), buffered.Flush())
	} else {
		err = plan.writeTo(ctx, f)
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return replaceFile(ctx, f.Name(), w.path)
}

// Close removes what was staged.
func (w *archiveWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeOld()
	return w.blobStage.Close()
}

// Package ocifile reads and writes images in files: OCI layouts, and archives of
// a layout or from "docker save". A write is staged beside its target and ends in
// a rename, so it is whole or absent, and keeps the other images of the target.
// The package knows nothing of registries, or of what is in a layer.
package ocifile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A Form is a kind of file, spelled as the prefix of its references.
type Form string

// The forms.
const (
	Layout        Form = "oci"
	OCIArchive    Form = "oci-archive"
	DockerArchive Form = "docker-archive"
)

// Pipe is the path of an archive on standard input or output.
const Pipe = "-"

// A Ref names an image in a layout or an archive.
type Ref struct {
	Form Form
	Path string
	// Tag picks an image by name or as "@DIGEST". It may be empty.
	Tag string
}

// A Writer is a layout or an archive, opened for writing. It is safe for concurrent
// use. No file changes before Publish, and Close removes whatever was staged.
type Writer interface {
	// Current returns the digest that tag has now, or fails with descriptor.ErrNotFound.
	Current(ctx context.Context, tag string) (v1.Hash, error)
	HasBlob(ctx context.Context, desc v1.Descriptor) (bool, error)
	// PutBlob stores a blob, unless its bytes disagree with desc.
	PutBlob(ctx context.Context, desc v1.Descriptor, open descriptor.Opener) error
	// PutManifest stores a manifest under its digest, after all that it refers to.
	PutManifest(ctx context.Context, desc v1.Descriptor, raw []byte) error
	// Publish stores the top manifest and points the tags at it. It first asks the
	// guard, unless that is nil, about each tag, under a lock if there is one.
	Publish(ctx context.Context, desc v1.Descriptor, raw []byte, tags []string, guard Guard) error
	io.Closer
}

// A Guard refuses, with an error, to let a tag be moved from its current digest, which is zero for a new tag.
type Guard func(tag string, current v1.Hash) error

// Ask asks the guard, unless it is nil, about the digest that each tag has in w.
func (g Guard) Ask(ctx context.Context, w Writer, tags []string) error {
	if g == nil {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, tag := range tags {
		group.Go(func() error {
			current, err := w.Current(ctx, tag)
			if err != nil && !errors.Is(err, descriptor.ErrNotFound) {
				return err
			}
			return g(tag, current)
		})
	}
	return group.Wait()
}

// The files that say which images a layout or an archive holds.
const (
	ociLayoutFile      = "oci-layout"
	ociIndexFile       = "index.json"
	dockerManifestFile = "manifest.json"

	ociLayoutVersion = `{"imageLayoutVersion":"1.0.0"}`
)

// Limits on layouts and archives, far above what real ones hold.
const (
	maxJSONFileSize   = 16 << 20 // index.json, manifest.json, a manifest or a config
	maxFileImages     = 50_000   // entries of index.json or manifest.json
	maxArchiveEntries = 100_000
	maxArchivePath    = 1024      // bytes in the name or the link target of an entry
	maxArchiveLinks   = 40        // links followed for one name, as on Linux
	maxSpoolSize      = 512 << 30 // a piped or gzipped archive, once decompressed
)

// Open opens a layout or an archive for reading. Stdin is the archive named Pipe.
func Open(ctx context.Context, ref Ref, stdin io.Reader) (*Reader, error) {
	r, err := openReader(ctx, ref, stdin)
	return r, inFile(ref, err)
}

func openReader(ctx context.Context, ref Ref, stdin io.Reader) (*Reader, error) {
	var files fileTree = layoutDir(ref.Path)
	if ref.Form != Layout {
		var err error
		if files, err = openArchive(ctx, ref.Path, stdin); err != nil {
			return nil, err
		}
	}
	r, err := newReader(ctx, files)
	if err != nil {
		_ = files.Close()
		return nil, err
	}
	r.ref = ref
	return r, nil
}

// Create opens a layout or an archive for writing. Stdout is the archive named Pipe.
func Create(ctx context.Context, ref Ref, stdout io.Writer) (w Writer, err error) {
	if _, err := annotationsFor(ref, ref.Tag); err != nil {
		return nil, inFile(ref, err)
	}
	if ref.Form == Layout {
		w, err = createLayout(ref)
	} else {
		w, err = createArchive(ctx, ref, stdout)
	}
	return w, inFile(ref, err)
}

// inFile says which layout or archive an error is about. Nil stays nil.
func inFile(ref Ref, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%s: %w", ref.Form, ref.Path, err)
}

// A fileTree is the files of a layout or an archive, by slash-separated name.
type fileTree interface {
	// open fails with ErrNotFound if there is no such file.
	open(name string) (treeFile, error)
	io.Closer
}

// A treeFile is an open file of a fileTree.
type treeFile struct {
	*io.SectionReader
	io.Closer
}

// treeHas reports whether a file can be opened.
func treeHas(files fileTree, name string) bool {
	f, err := files.open(name)
	if err != nil {
		return false
	}
	_ = f.Close()
	return true
}

// readJSONFile decodes a file into v and returns its bytes.
func readJSONFile(files fileTree, name string, v any) ([]byte, error) {
	f, err := files.open(name)
	if err != nil {
		return nil, err
	}
	return f.decode(name, v)
}

// decode parses the file into v, unless that is nil, closes it and returns its bytes.
func (f treeFile) decode(name string, v any) ([]byte, error) {
	defer f.Close()
	if f.Size() > maxJSONFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxJSONFileSize>>20)
	}
	raw := make([]byte, f.Size())
	_, err := io.ReadFull(f, raw)
	if err == nil && v != nil {
		err = json.Unmarshal(raw, v)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return raw, nil
}

// blobFileName returns where a layout keeps a blob. It checks the digest,
// so that no name in a manifest can lead out of the layout.
func blobFileName(digest v1.Hash) (string, error) {
	checked, err := v1.NewHash(digest.String())
	if err != nil {
		return "", fmt.Errorf("invalid digest %q", digest)
	}
	return "blobs/" + checked.Algorithm + "/" + checked.Hex, nil
}

package store

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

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

// openFile opens a layout or an archive for reading.
func openFile(ctx context.Context, ref Ref, opts Options) (reader, error) {
	r, err := openFileReader(ctx, ref, opts.Stdin)
	if err != nil {
		return nil, inFile(ref, err)
	}
	return r, nil
}

func openFileReader(ctx context.Context, ref Ref, stdin io.Reader) (*fileReader, error) {
	var files fileTree = layoutDir(ref.Path)
	if ref.Transport != Layout {
		var err error
		if files, err = openArchive(ctx, ref.Path, stdin); err != nil {
			return nil, err
		}
	}
	r, err := newFileReader(ctx, files)
	if err != nil {
		_ = files.Close()
		return nil, err
	}
	r.ref = ref
	return r, nil
}

// createFile opens a layout or an archive for writing.
func createFile(ctx context.Context, ref Ref, opts Options) (w writer, err error) {
	if _, err := annotationsFor(ref, ref.Tag); err != nil {
		return nil, inFile(ref, err)
	}
	if ref.Transport == Layout {
		w, err = createLayout(ref)
	} else {
		w, err = createArchive(ctx, ref, opts.Stdout)
	}
	return w, inFile(ref, err)
}

// inFile says which layout or archive an error is about. Nil stays nil.
func inFile(ref Ref, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%s: %w", ref.Transport, ref.Path, err)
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

// blobFileName returns where a layout keeps a blob. Every path that is made of
// a digest comes from here, so none can lead out of the layout.
func blobFileName(digest v1.Hash) (string, error) {
	checked, err := v1.NewHash(digest.String())
	if err != nil {
		return "", fmt.Errorf("invalid digest %q", digest)
	}
	return "blobs/" + checked.Algorithm + "/" + checked.Hex, nil
}

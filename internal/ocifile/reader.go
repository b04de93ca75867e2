package ocifile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/interruptible"
	"github.com/layerpatch/layerpatch/internal/manifest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/rs/zerolog"
)

// A Reader reads a layout or an archive. It goes by what it finds and not
// by the form, since Docker's archives are now layouts too.
type Reader struct {
	files  fileTree
	ref    Ref
	index  fileIndex
	docker bool // there is a manifest.json

	// aliases holds the blobs that are not files under blobs/, as a function
	// that opens each: a layer of an old Docker archive, or a manifest made here.
	aliases sync.Map
}

func newReader(ctx context.Context, files fileTree) (*Reader, error) {
	r := &Reader{files: files, docker: treeHas(files, dockerManifestFile)}
	_, isArchive := files.(*tarTree)
	legacy := isArchive && r.docker
	_, err := readJSONFile(files, ociIndexFile, &r.index)
	switch absent := errors.Is(err, descriptor.ErrNotFound); {
	case absent && !isArchive:
		return nil, fmt.Errorf("no OCI layout: %w", err)
	case absent && !legacy:
		return nil, fmt.Errorf("not an image archive: it has neither %s nor %s", ociIndexFile, dockerManifestFile)
	case err != nil && !absent:
		return nil, err
	case legacy:
		raw, err := readJSONFile(files, dockerManifestFile, nil)
		if err != nil {
			return nil, err
		}
		if err := r.readDockerManifest(ctx, raw); err != nil {
			return nil, fmt.Errorf("%s: %w", dockerManifestFile, err)
		}
	}
	return r, nil
}

func (r *Reader) blobs() blobSource {
	return func(digest v1.Hash) (treeFile, error) {
		if open, ok := r.aliases.Load(digest); ok {
			return open.(func() (treeFile, error))()
		}
		return treeBlobs(r.files)(digest)
	}
}

// invent adds a manifest that is in no file, since old Docker archives have none.
func (r *Reader) invent(mediaType types.MediaType, v any) (v1.Descriptor, error) {
	raw, err := json.Marshal(v)
	if err != nil {
		return v1.Descriptor{}, err
	}
	digest := manifest.Digest(raw)
	r.aliases.Store(digest, func() (treeFile, error) { return memoryFile(raw), nil })
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(raw))}, nil
}

// Resolve finds the manifest that the reference names, or fails with descriptor.ErrNotFound.
func (r *Reader) Resolve(ctx context.Context) (v1.Descriptor, error) {
	find := r.index.find
	if strings.HasPrefix(r.ref.Tag, "@") {
		find = r.findDigest
	}
	desc, err := find(r.ref.Tag)
	if err != nil {
		return desc, inFile(r.ref, err)
	}
	saved, err := r.savedPart(desc)
	if err == nil && saved.Digest != desc.Digest {
		zerolog.Ctx(ctx).Info().Stringer("index", desc.Digest).
			Msg("the archive holds only part of its index; using the platforms that were saved")
	}
	return saved, inFile(r.ref, err)
}

// readAs returns the digest that Resolve gives for an entry of index.json. The two differ
// if savedPart narrows the entry, and a guard knows only the one that was read.
func (r *Reader) readAs(digest v1.Hash) v1.Hash {
	if desc, err := r.findDigest("@" + digest.String()); err == nil {
		if saved, err := r.savedPart(desc); err == nil {
			return saved.Digest
		}
	}
	return digest
}

// findDigest returns the manifest "@DIGEST", which may be one platform of an index.
func (r *Reader) findDigest(name string) (v1.Descriptor, error) {
	digest, err := v1.NewHash(name[1:])
	if err != nil {
		return v1.Descriptor{}, fmt.Errorf("invalid digest %q", name[1:])
	}
	for _, entry := range r.index.entries {
		if entry.Digest == digest {
			return bareDescriptor(entry.Descriptor), nil
		}
	}
	present, _, err := r.blobs().walk(r.index.descriptors()...)
	if err != nil {
		return v1.Descriptor{}, err
	}
	for _, desc := range present {
		if desc.Digest == digest && (desc.MediaType.IsImage() || desc.MediaType.IsIndex()) {
			return bareDescriptor(desc), nil
		}
	}
	return v1.Descriptor{}, fmt.Errorf("image %s %w: there is %s", digest, descriptor.ErrNotFound, listEntries(r.index.entries))
}

// savedPart narrows an index to what was saved. With the containerd store,
// "docker save" writes an image's whole index but only the platforms that were pulled.
func (r *Reader) savedPart(desc v1.Descriptor) (v1.Descriptor, error) {
	if !r.docker || !desc.MediaType.IsIndex() {
		return desc, nil
	}
	blobs := r.blobs()
	_, incomplete := blobs.whole(desc)
	if !errors.Is(incomplete, descriptor.ErrNotFound) {
		return desc, incomplete
	}
	images, err := blobs.images(desc)
	if err != nil || len(images) == 0 {
		return v1.Descriptor{}, errors.Join(err, incomplete)
	}
	if len(images) == 1 {
		return bareDescriptor(images[0]), nil
	}
	var index fileIndex
	if _, err := blobs.decode(desc.Digest, &index); err != nil {
		return v1.Descriptor{}, err
	}
	listed := map[v1.Hash]json.RawMessage{}
	for _, entry := range index.entries {
		listed[entry.Digest] = entry.raw
	}
	index.entries = nil
	for _, image := range images {
		index.entries = append(index.entries, fileEntry{image, listed[image.Digest]})
	}
	return r.invent(desc.MediaType, &index)
}

// Below returns the descriptors of a manifest and of all that it refers to, as far as the file has them.
func (r *Reader) Below(top v1.Descriptor) ([]v1.Descriptor, error) {
	present, _, err := r.blobs().walk(top)
	return present, err
}

// Manifest returns a manifest's bytes, unverified.
func (r *Reader) Manifest(_ context.Context, desc v1.Descriptor) ([]byte, error) {
	raw, err := r.blobs().decode(desc.Digest, nil)
	return raw, inFile(r.ref, err)
}

// Blob streams a blob from offset on, unverified.
func (r *Reader) Blob(ctx context.Context, desc v1.Descriptor, offset int64) (io.ReadCloser, error) {
	f, err := r.blobs()(desc.Digest)
	if err != nil {
		return nil, inFile(r.ref, err)
	}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		_ = f.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{interruptible.Reader(ctx, f), f}, nil
}

// Close releases the archive, and its copy if it was piped.
func (r *Reader) Close() error { return r.files.Close() }

package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A blobSource opens a blob by its digest, or fails with ErrNotFound.
type blobSource func(v1.Hash) (treeFile, error)

// treeBlobs serves the blobs of a layout.
func treeBlobs(files fileTree) blobSource {
	return func(digest v1.Hash) (treeFile, error) {
		name, err := blobFileName(digest)
		if err != nil {
			return treeFile{}, err
		}
		return files.open(name)
	}
}

// memoryFile serves bytes as a file.
func memoryFile(data []byte) treeFile {
	return treeFile{io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), io.NopCloser(nil)}
}

// or looks in another source for the blobs that s lacks.
func (s blobSource) or(other blobSource) blobSource {
	return func(digest v1.Hash) (treeFile, error) {
		f, err := s(digest)
		if errors.Is(err, ErrNotFound) {
			return other(digest)
		}
		return f, err
	}
}

func (s blobSource) has(digest v1.Hash) bool {
	f, err := s(digest)
	if err != nil {
		return false
	}
	_ = f.Close()
	return true
}

// decode parses a blob into v, unless that is nil, and returns its bytes.
func (s blobSource) decode(digest v1.Hash, v any) ([]byte, error) {
	f, err := s(digest)
	if err != nil {
		return nil, err
	}
	return f.decode(digest.String(), v)
}

// references returns what a manifest or an index refers to. An image's config comes first.
func (s blobSource) references(desc v1.Descriptor) ([]v1.Descriptor, error) {
	if !desc.MediaType.IsIndex() && !desc.MediaType.IsImage() {
		return nil, nil
	}
	var manifest struct {
		Config            v1.Descriptor
		Layers, Manifests json.RawMessage
	}
	if _, err := s.decode(desc.Digest, &manifest); err != nil {
		return nil, err
	}
	list, first := manifest.Manifests, []v1.Descriptor(nil)
	if desc.MediaType.IsImage() {
		list, first = manifest.Layers, []v1.Descriptor{manifest.Config}
	}
	rest, err := decodeList(list, decodeAs[v1.Descriptor])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", desc.Digest, err)
	}
	return append(first, rest...), nil
}

// walk returns the roots and all below them, each once and depth first, split
// into those that are present and those that are missing. A foreign layer is
// never missing: it is fetched from its URLs.
func (s blobSource) walk(roots ...v1.Descriptor) (present, missing []v1.Descriptor, err error) {
	seen := map[v1.Hash]bool{}
	var visit func(descs []v1.Descriptor, depth int) error
	visit = func(descs []v1.Descriptor, depth int) error {
		for _, desc := range descs {
			switch {
			case seen[desc.Digest]:
				continue
			case depth > maxFileIndexDepth:
				return fmt.Errorf("indexes are nested over the limit of %d deep", maxFileIndexDepth)
			}
			seen[desc.Digest] = true
			if !s.has(desc.Digest) {
				if len(desc.URLs) == 0 && desc.MediaType.IsDistributable() {
					missing = append(missing, desc)
				}
				continue
			}
			present = append(present, desc)
			below, err := s.references(desc)
			if err == nil {
				err = visit(below, depth+1)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	err = visit(roots, 0)
	return present, missing, err
}

// whole returns root and all below it, none of which may be missing.
func (s blobSource) whole(root v1.Descriptor) ([]v1.Descriptor, error) {
	present, missing, err := s.walk(root)
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("blob %s: %w", missing[0].Digest, ErrNotFound)
	}
	return present, err
}

// images returns the images at or below root that can run and have all their blobs.
func (s blobSource) images(root v1.Descriptor) ([]v1.Descriptor, error) {
	present, _, err := s.walk(root)
	return slices.DeleteFunc(present, func(desc v1.Descriptor) bool {
		// BuildKit's attestations pose as images for an unknown platform.
		if !desc.MediaType.IsImage() || desc.Platform != nil && desc.Platform.OS == "unknown" {
			return true
		}
		parts, err := s.whole(desc)
		return err != nil || len(parts) < 2 || !parts[1].MediaType.IsConfig()
	}), err
}

func decodeAs[T any](raw json.RawMessage) (T, error) {
	var v T
	err := json.Unmarshal(raw, &v)
	return v, err
}

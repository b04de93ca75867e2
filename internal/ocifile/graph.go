package ocifile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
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
		if errors.Is(err, descriptor.ErrNotFound) {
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

// links verifies a manifest or an index, and returns what it refers to.
func (s blobSource) links(desc v1.Descriptor) (*descriptor.Links, error) {
	if !descriptor.IsManifest(desc.MediaType) {
		return new(descriptor.Links), nil
	}
	raw, err := s.decode(desc.Digest, nil)
	if err != nil {
		return nil, err
	}
	if err := descriptor.Check(desc, raw); err != nil {
		return nil, fmt.Errorf("manifest %w", err)
	}
	return descriptor.ParseLinks(raw)
}

// walk returns the roots and all below them, each once and depth first, split
// into those that are present and those that are missing. A foreign or inline
// blob is never missing.
func (s blobSource) walk(roots ...v1.Descriptor) (present, missing []v1.Descriptor, err error) {
	seen := map[v1.Hash]bool{}
	var visit func(descs []v1.Descriptor, depth int) error
	visit = func(descs []v1.Descriptor, depth int) error {
		for _, desc := range descs {
			switch {
			case seen[desc.Digest]:
				continue
			case depth > descriptor.MaxIndexDepth+1:
				return fmt.Errorf("indexes are nested over the limit of %d deep", descriptor.MaxIndexDepth)
			}
			seen[desc.Digest] = true
			if !s.has(desc.Digest) {
				if !descriptor.IsForeign(desc) && !descriptor.IsInline(desc) {
					missing = append(missing, desc)
				}
				continue
			}
			present = append(present, desc)
			below, err := s.links(desc)
			if err == nil {
				err = visit(slices.Concat(below.Manifests, below.AllBlobs()), depth+1)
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
		err = fmt.Errorf("blob %s: %w", missing[0].Digest, descriptor.ErrNotFound)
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
		return err != nil || !slices.ContainsFunc(parts, func(d v1.Descriptor) bool { return d.MediaType.IsConfig() })
	}), err
}

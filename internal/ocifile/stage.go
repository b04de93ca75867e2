package ocifile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A blobStage holds verified blobs, a file each, until they are published.
type blobStage struct {
	*scratchDir

	mu    sync.Mutex
	blobs map[v1.Hash]stagedBlob
}

type stagedBlob struct {
	path string
	size int64
}

func newBlobStage(parent string) (*blobStage, error) {
	dir, err := newScratchDir(parent)
	if err != nil {
		return nil, err
	}
	return &blobStage{scratchDir: dir, blobs: map[v1.Hash]stagedBlob{}}, nil
}

func (s *blobStage) lookup(digest v1.Hash) (stagedBlob, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	blob, ok := s.blobs[digest]
	return blob, ok
}

// open is the stage's blobSource.
func (s *blobStage) open(digest v1.Hash) (treeFile, error) {
	blob, ok := s.lookup(digest)
	if !ok {
		return treeFile{}, fmt.Errorf("blob %s: %w", digest, descriptor.ErrNotFound)
	}
	f, err := os.Open(blob.path)
	if err != nil {
		return treeFile{}, err
	}
	return treeFile{io.NewSectionReader(f, 0, blob.size), f}, nil
}

func (s *blobStage) has(desc v1.Descriptor) bool {
	blob, ok := s.lookup(desc.Digest)
	return ok && blob.size == desc.Size
}

func (s *blobStage) HasBlob(_ context.Context, desc v1.Descriptor) (bool, error) {
	return s.has(desc), nil
}

func (s *blobStage) PutBlob(ctx context.Context, desc v1.Descriptor, open descriptor.Opener) error {
	src, err := open(0)
	if err != nil {
		return err
	}
	defer src.Close()
	return s.put(ctx, desc, src)
}

func (s *blobStage) PutManifest(ctx context.Context, desc v1.Descriptor, raw []byte) error {
	return s.put(ctx, desc, bytes.NewReader(raw))
}

// put gives every call its own file, so that none waits for another that is
// slow or will be abandoned. The first to finish is kept.
func (s *blobStage) put(ctx context.Context, desc v1.Descriptor, src io.Reader) error {
	f, err := s.create()
	if err != nil {
		return err
	}
	if err = errors.Join(descriptor.Copy(ctx, f, src, desc), f.Close()); err != nil || !s.add(desc.Digest, stagedBlob{f.Name(), desc.Size}) {
		_ = os.Remove(f.Name())
	}
	return err
}

func (s *blobStage) add(digest v1.Hash, blob stagedBlob) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.blobs[digest]; ok {
		return false
	}
	s.blobs[digest] = blob
	return true
}

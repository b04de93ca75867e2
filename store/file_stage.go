package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A blobStage holds verified blobs, a file each, until they are published.
type blobStage struct {
	*scratchDir
	// prefix returns the bytes that precede a blob in its file. It may be nil.
	prefix func(v1.Descriptor) ([]byte, error)

	mu    sync.Mutex
	blobs map[v1.Hash]stagedBlob
}

type stagedBlob struct {
	path         string
	offset, size int64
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
		return treeFile{}, fmt.Errorf("blob %s: %w", digest, ErrNotFound)
	}
	f, err := os.Open(blob.path)
	if err != nil {
		return treeFile{}, err
	}
	return treeFile{io.NewSectionReader(f, blob.offset, blob.size), f}, nil
}

func (s *blobStage) has(desc v1.Descriptor) bool {
	blob, ok := s.lookup(desc.Digest)
	return ok && blob.size == desc.Size
}

// hasManifest is false: a file is always written, which mends it and may give it another form.
func (*blobStage) hasManifest(context.Context, string, v1.Hash) bool { return false }

func (*blobStage) mount(context.Context, v1.Hash, name.Repository) bool { return false }

func (s *blobStage) putBlob(ctx context.Context, desc v1.Descriptor, open opener) error {
	src, err := open(0)
	if err != nil {
		return err
	}
	defer src.Close()
	return s.put(ctx, desc, src)
}

func (s *blobStage) putManifest(ctx context.Context, desc v1.Descriptor, raw []byte) error {
	return s.put(ctx, desc, bytes.NewReader(raw))
}

// put gives every call its own file, so that none waits for another that is
// slow or will be abandoned. The first to finish is kept.
func (s *blobStage) put(ctx context.Context, desc v1.Descriptor, src io.Reader) error {
	var prefix []byte
	if s.prefix != nil {
		var err error
		if prefix, err = s.prefix(desc); err != nil {
			return err
		}
	}
	f, err := s.create()
	if err != nil {
		return err
	}
	if _, err = f.Write(prefix); err == nil {
		err = copyVerified(ctx, f, src, desc)
	}
	if err = errors.Join(err, f.Close()); err != nil || !s.add(desc.Digest, stagedBlob{f.Name(), int64(len(prefix)), desc.Size}) {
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

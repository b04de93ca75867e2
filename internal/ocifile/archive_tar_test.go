package ocifile

import (
	"bytes"
	"fmt"
	"io"
	"testing"
)

func TestArchiveHeaderHoldsAHugeLayer(t *testing.T) {
	const size = 20 << 30
	header, err := tarHeader("layer", size)
	if err != nil {
		t.Fatal(err)
	}
	src := io.NewSectionReader(zerosAfter(header), 0, size+3*tarBlock)
	entries, err := indexTar(t.Context(), src, src, nil)
	if got := entries["/layer"]; err != nil || got != (tarEntry{offset: tarBlock, size: size}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// zerosAfter reads as its bytes, and then as zeros.
type zerosAfter []byte

func (z zerosAfter) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	copy(p, z[min(offset, int64(len(z))):])
	return len(p), nil
}

// ReadWholeArchive checks that all that a tar is found to hold can be read from it.
func ReadWholeArchive(t *testing.T, archive []byte) {
	t.Helper()
	src := bytes.NewReader(archive)
	entries, err := indexTar(t.Context(), src, src, nil)
	if err != nil {
		return
	}
	for name, entry := range entries {
		if entry.offset+entry.size > src.Size() {
			t.Errorf("%s lies past the end", name)
		}
	}
	r, err := newReader(t.Context(), &tarTree{data: src, entries: entries})
	if err != nil {
		return
	}
	for _, entry := range r.index.entries {
		r.ref.Tag = fmt.Sprint("@", entry.Digest)
		top, err := r.Resolve(t.Context())
		if err != nil {
			continue
		}
		present, _, _ := r.blobs().walk(top)
		for _, desc := range present {
			blob, err := r.Blob(t.Context(), desc, 0)
			if err == nil {
				_, err = io.Copy(io.Discard, blob)
			}
			if err != nil {
				t.Errorf("blob %s is there, but: %v", desc.Digest, err)
			}
		}
	}
}

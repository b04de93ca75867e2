package ocifile

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const tarBlock = 512

// An archivePlan is all that an archive will hold: staged blobs, then the files that name them.
type archivePlan struct {
	stage *blobStage
	blobs []v1.Descriptor
	files []namedBytes
	keep  bool // the staged blobs may be needed again
}

type namedBytes struct {
	name string
	data []byte
}

// tarHeader is in GNU format, which holds a size over 8 GiB in the same block.
func tarHeader(name string, size int64) ([]byte, error) {
	var block bytes.Buffer
	err := tar.NewWriter(&block).WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatGNU,
	})
	return block.Bytes(), err
}

func tarPadding(size int64) []byte { return make([]byte, -size&(tarBlock-1)) }

// writeTo sorts the blobs, so that the archive does not depend on the order in which they arrived.
func (p archivePlan) writeTo(ctx context.Context, w io.Writer) error {
	slices.SortFunc(p.blobs, func(a, b v1.Descriptor) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Digest.Hex, b.Digest.Hex))
	})
	for _, desc := range slices.CompactFunc(p.blobs, func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }) {
		if err := p.writeBlob(ctx, w, desc.Digest); err != nil {
			return err
		}
	}
	var tail []byte
	for _, file := range p.files {
		header, err := tarHeader(file.name, int64(len(file.data)))
		if err != nil {
			return err
		}
		tail = slices.Concat(tail, header, file.data, tarPadding(int64(len(file.data))))
	}
	_, err := w.Write(append(tail, make([]byte, 2*tarBlock)...))
	return err
}

// writeBlob writes a staged blob's tar entry.
func (p archivePlan) writeBlob(ctx context.Context, w io.Writer, digest v1.Hash) error {
	blob, _ := p.stage.lookup(digest)
	name, err := blobFileName(digest)
	if err != nil {
		return err
	}
	header, err := tarHeader(name, blob.size)
	if err != nil {
		return err
	}
	f, err := os.Open(blob.path)
	if err != nil {
		return err
	}
	_, err = w.Write(header)
	// From file to file, so that the kernel can copy, and in pieces, so that a cancellation is seen.
	for left := blob.size; left > 0 && err == nil; {
		var n int64
		n, err = io.CopyN(w, f, min(left, 16<<20))
		left, err = left-n, cmp.Or(err, ctx.Err())
	}
	if err == nil {
		_, err = w.Write(tarPadding(blob.size))
	}
	if err = errors.Join(err, f.Close()); err != nil || p.keep {
		return err
	}
	return os.Remove(blob.path) // so that the disk never holds the image twice
}

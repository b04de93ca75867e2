package store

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
//
// Blobs arrive side by side and in any order, yet the archive must not depend
// on that. So each is staged apart, behind its tar header, and the file of the
// largest grows into the archive: most of an image is written only once.
type archivePlan struct {
	blobs []stagedBlob // largest first
	files []namedBytes
}

type namedBytes struct {
	name string
	data []byte
}

// planBlobs puts staged blobs in their order in an archive, each once.
func planBlobs(stage *blobStage, descs []v1.Descriptor) []stagedBlob {
	slices.SortFunc(descs, func(a, b v1.Descriptor) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Digest.Hex, b.Digest.Hex))
	})
	blobs := make([]stagedBlob, len(descs))
	for i, desc := range descs {
		blobs[i], _ = stage.lookup(desc.Digest)
	}
	return slices.Compact(blobs)
}

// blobTarHeader is the prefix of a blob that is staged for an archive.
func blobTarHeader(desc v1.Descriptor) ([]byte, error) {
	name, err := blobFileName(desc.Digest)
	if err != nil {
		return nil, err
	}
	return tarHeader(name, desc.Size)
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

// grow makes the archive out of the file of its first blob, and returns that file's path.
func (p archivePlan) grow(ctx context.Context) (string, error) {
	first := p.blobs[0]
	f, err := os.OpenFile(first.path, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	if _, err = f.WriteAt(tarPadding(first.size), first.offset+first.size); err == nil {
		_, err = f.Seek(0, io.SeekEnd)
	}
	if err == nil {
		err = archivePlan{p.blobs[1:], p.files}.writeTo(ctx, f)
	}
	return first.path, errors.Join(err, f.Close())
}

func (p archivePlan) writeTo(ctx context.Context, w io.Writer) error {
	for _, blob := range p.blobs {
		if err := moveBlob(ctx, w, blob); err != nil {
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

// moveBlob writes a blob's tar entry and frees its space.
func moveBlob(ctx context.Context, w io.Writer, blob stagedBlob) error {
	f, err := os.Open(blob.path)
	if err != nil {
		return err
	}
	// In pieces and unwrapped, so that the kernel can copy and a cancellation is seen.
	for left := blob.offset + blob.size; left > 0 && err == nil; {
		var n int64
		n, err = io.CopyN(w, f, min(left, 16<<20))
		left, err = left-n, cmp.Or(err, ctx.Err())
	}
	if err == nil {
		_, err = w.Write(tarPadding(blob.size))
	}
	return errors.Join(err, f.Close(), os.Remove(blob.path))
}

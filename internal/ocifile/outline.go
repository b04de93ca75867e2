package ocifile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// maxOutlineSize bounds the JSON files of an archive together.
	maxOutlineSize = 64 << 20
	// minLayerSize is less than any layer has: an empty tar takes 29 bytes in gzip. Old Docker archives have smaller files.
	minLayerSize = 16
)

// An Outline is an archive without the bytes of its layers: what is left after one pass
// over a stream that is not stored. Its files are in the order of the archive.
type Outline []OutlineFile

// An OutlineFile is a file or a link of an archive.
type OutlineFile struct {
	Name         string
	Link         string `json:",omitempty"`
	Offset, Size int64
	// Head is all of a JSON file, and of a layer the bytes that tell its compression.
	Head []byte
}

// IsWhole reports whether the outline has all of the file.
func (f OutlineFile) IsWhole() bool { return int64(len(f.Head)) == f.Size }

// ReadOutline reads an archive, and calls layer for each file that it does not keep. Layer may leave bytes unread.
func ReadOutline(ctx context.Context, archive io.Reader, layer func(content io.Reader, size int64) error) (Outline, error) {
	position := &countingWriter{Writer: io.Discard}
	heads, room := map[int64][]byte{}, int64(maxOutlineSize)
	entries, err := indexTar(ctx, io.TeeReader(archive, position), position, func(file tarEntry, content io.Reader) error {
		head, err := io.ReadAll(io.LimitReader(content, minLayerSize))
		if text := bytes.TrimSpace(head); err == nil && file.size <= min(maxJSONFileSize, room) && bytes.IndexAny(text, "{[") == 0 {
			head, err = io.ReadAll(io.MultiReader(bytes.NewReader(head), content))
		}
		if err != nil || file.size < minLayerSize || int64(len(head)) == file.size && json.Valid(head) {
			heads[file.offset], room = head, room-file.size
			return err
		}
		heads[file.offset] = bytes.Clone(head[:len(zstdMagic)])
		return layer(io.MultiReader(bytes.NewReader(head), content), file.size)
	})
	var outline Outline
	for name, e := range entries {
		outline = append(outline, OutlineFile{name, e.link, e.offset, e.size, heads[e.offset]})
	}
	slices.SortFunc(outline, func(a, b OutlineFile) int { return cmp.Compare(a.Offset, b.Offset) })
	return outline, err
}

// Open returns a reader of the manifests and configs in the outline. Its errors name ref.
func (o Outline) Open(ctx context.Context, ref Ref) (*Reader, error) {
	tree := &tarTree{data: o, entries: map[string]tarEntry{}, close: func() error { return nil }}
	for _, file := range o {
		tree.entries[file.Name] = tarEntry{file.Offset, file.Size, file.Link}
	}
	r, err := newReader(ctx, tree)
	if err != nil {
		return nil, inFile(ref, err)
	}
	r.ref = ref
	return r, nil
}

// at returns the file that holds an offset of the archive.
func (o Outline) at(offset int64) OutlineFile {
	next, _ := slices.BinarySearchFunc(o, offset+1, func(f OutlineFile, offset int64) int { return cmp.Compare(f.Offset, offset) })
	if next == 0 {
		return OutlineFile{}
	}
	return o[next-1]
}

var errNotKept = errors.New("the file is too large to keep in memory")

// ReadAt reads the bytes of the archive that the outline has.
func (o Outline) ReadAt(p []byte, offset int64) (int, error) {
	file := o.at(offset)
	n := copy(p, file.Head[min(offset-file.Offset, int64(len(file.Head))):])
	if n < len(p) {
		return n, errNotKept
	}
	return n, nil
}

// FileOf returns the file that holds a blob of r, which must come from [Outline.Open].
func (o Outline) FileOf(r *Reader, digest v1.Hash) (OutlineFile, error) {
	f, err := r.blobs()(digest)
	if err != nil {
		return OutlineFile{}, inFile(r.ref, err)
	}
	_, offset, _ := f.Outer()
	return o.at(offset), f.Close()
}

package ocifile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/interruptible"
	"github.com/layerpatch/layerpatch/internal/terminal"

	"github.com/klauspost/compress/gzip"
)

const gzipMagic = "\x1f\x8b\x08"

// A tarTree is the fileTree of a tar file, read in place.
type tarTree struct {
	data    io.ReaderAt
	entries map[string]tarEntry
	close   func() error
}

// A tarEntry is where a file's bytes are, or the name that a link leads to.
type tarEntry struct {
	offset, size int64
	link         string
}

// openArchive indexes the archive at path, which may be Pipe.
func openArchive(ctx context.Context, path string, stdin io.Reader) (*tarTree, error) {
	if path == Pipe {
		if stdin == nil || terminal.Is(stdin) {
			return nil, errors.New("no archive is piped to standard input")
		}
		return spoolArchive(ctx, stdin)
	}
	f, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("file %w", descriptor.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = errors.New("is a directory: a layout is named oci:DIR")
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	if !info.Mode().IsRegular() || startsWith(f, gzipMagic) {
		defer f.Close()
		return spoolArchive(ctx, f)
	}
	entries, err := indexTar(ctx, f, f, nil)
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &tarTree{f, entries, f.Close}, nil
}

func startsWith(r io.ReaderAt, magic string) bool {
	head := make([]byte, len(magic))
	n, _ := r.ReadAt(head, 0)
	return string(head[:n]) == magic
}

// spoolArchive copies a stream to a temporary file, since an archive names its
// images last. It indexes on the way, so that what is no archive fails at once.
func spoolArchive(ctx context.Context, src io.Reader) (*tarTree, error) {
	f, err := os.CreateTemp("", scratchPrefix+"spool-")
	if err != nil {
		return nil, err
	}
	tree := &tarTree{data: f, close: f.Close}
	if os.Remove(f.Name()) != nil { // Windows cannot unlink an open file
		tree.close = func() error { return errors.Join(f.Close(), os.Remove(f.Name())) }
	}
	tree.entries, err = interruptible.Call(ctx, func() (map[string]tarEntry, error) { return spoolTo(ctx, f, src) })
	if err != nil {
		_ = tree.Close()
		return nil, err
	}
	return tree, nil
}

func spoolTo(ctx context.Context, f *os.File, src io.Reader) (map[string]tarEntry, error) {
	buffered := bufio.NewReaderSize(src, 256<<10)
	src = buffered
	if head, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(head, []byte(gzipMagic)) {
		var err error
		if src, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	limited := &io.LimitedReader{R: interruptible.Reader(ctx, src), N: maxSpoolSize}
	spool := bufio.NewWriterSize(f, 256<<10)
	position := &countingWriter{Writer: spool}
	entries, err := indexTar(ctx, io.TeeReader(limited, position), position, nil)
	if err == nil {
		// Read to the end: gzip's checksum comes last, and the pipe's writer would get SIGPIPE.
		_, err = io.Copy(io.Discard, limited)
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("the archive is over the limit of %d GiB", maxSpoolSize>>30)
	} else if err != nil {
		return nil, err
	}
	return entries, spool.Flush()
}

// A countingWriter knows how much was written to it.
type countingWriter struct {
	io.Writer
	written int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	return w.Writer.Write(p)
}

// Seek only tells the position.
func (w *countingWriter) Seek(int64, int) (int64, error) { return w.written, nil }

// indexTar lists the files and links of a tar. position tells how far src has been read.
// Visit, unless it is nil, may read each file.
func indexTar(ctx context.Context, src io.Reader, position io.Seeker, visit func(tarEntry, io.Reader) error) (map[string]tarEntry, error) {
	entries := map[string]tarEntry{}
	archive := tar.NewReader(src)
	for count := 0; ctx.Err() == nil; count++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && count == 0:
			return nil, errors.New("the archive is empty")
		case errors.Is(err, io.EOF):
			return entries, nil
		case count == 0 && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF)):
			return nil, errors.New("not a tar archive, plain or gzipped")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("the archive is cut short")
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // no name is used as a path
			return nil, err
		case count == maxArchiveEntries:
			return nil, fmt.Errorf("the archive is over the limit of %d entries", maxArchiveEntries)
		case max(len(header.Name), len(header.Linkname)) > maxArchivePath:
			return nil, fmt.Errorf("a name in the archive is over the limit of %d bytes", maxArchivePath)
		case header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.size"]+header.PAXRecords["GNU.sparse.realsize"] != "":
			return nil, fmt.Errorf("%q is a sparse entry: make the archive without tar's --sparse", header.Name)
		}
		offset, err := position.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		switch name := tarName(header.Name); {
		case header.Typeflag == tar.TypeReg:
			entries[name] = tarEntry{offset: offset, size: header.Size}
			if visit != nil {
				if err := visit(entries[name], archive); err != nil {
					return nil, err
				}
			}
		case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
			entries[name] = tarEntry{link: tarName(path.Join(path.Dir(name), header.Linkname))}
		case header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink:
			entries[name] = tarEntry{link: tarName(header.Linkname)}
		}
	}
	return nil, ctx.Err()
}

// tarName makes "a", "./a" and "/a" one name. It returns a copy, since the name may be part of a PAX header of a megabyte.
func tarName(name string) string { return strings.Clone(path.Clean("/" + name)) }

// open follows links: Docker stores a repeated layer as a symlink, and skopeo every layer.tar.
func (t *tarTree) open(name string) (treeFile, error) {
	next := tarName(name)
	for range maxArchiveLinks + 1 {
		entry, ok := t.entries[next]
		if !ok {
			return treeFile{}, fmt.Errorf("%s: %w", name, descriptor.ErrNotFound)
		}
		if next = entry.link; next == "" {
			return treeFile{io.NewSectionReader(t.data, entry.offset, entry.size), io.NopCloser(nil)}, nil
		}
	}
	return treeFile{}, fmt.Errorf("%s: over the limit of %d links", name, maxArchiveLinks)
}

func (t *tarTree) Close() error { return t.close() }

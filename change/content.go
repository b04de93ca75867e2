package change

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"sync"
)

// ErrAltered means that content does not have the size or hash that was stated for it.
var ErrAltered = errors.New("the content does not match its size and hash")

// A Content is a file's bytes, wherever they are kept: in memory, in a wheel or in an image.
type Content struct {
	Size   int64
	SHA256 [sha256.Size]byte
	// Open may be called any number of times, also concurrently.
	Open func() (io.ReadCloser, error)
	// Deflated, if it is not nil, opens the same bytes as one raw deflate stream
	// (RFC 1951). A zip entry is one, which a layer can take without compressing again.
	Deflated func() (io.ReadCloser, error)
}

// Bytes returns content that is held in memory. The caller must not change data afterwards.
func Bytes(data []byte) Content {
	return Content{Size: int64(len(data)), SHA256: sha256.Sum256(data), Open: func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}

// Measure reads a stream once for its size and hash, and returns it as content.
func Measure(open func() (io.ReadCloser, error)) (Content, error) {
	r, err := open()
	if err != nil {
		return Content{}, err
	}
	defer r.Close()
	sum := sha256.New()
	size, err := stream(sum, r)
	return Content{Size: size, SHA256: [sha256.Size]byte(sum.Sum(nil)), Open: open}, err
}

// WriteTo streams the content to w. It fails with [ErrAltered] if the bytes are
// not the stated ones, as when a file of a checkout is saved during the run.
func (c Content) WriteTo(w io.Writer) (int64, error) {
	r, err := c.Open()
	if err != nil {
		return 0, err
	}
	defer r.Close()
	sum := sha256.New()
	n, err := stream(io.MultiWriter(w, sum), io.LimitReader(r, c.Size))
	if err != nil {
		return n, err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	if err == nil && (n+more != c.Size || [sha256.Size]byte(sum.Sum(nil)) != c.SHA256) {
		err = ErrAltered
	}
	return n, err
}

// ReadAll returns the content, checked as by [Content.WriteTo]. The caller bounds the size.
func (c Content) ReadAll() ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, c.Size))
	_, err := c.WriteTo(buf)
	return buf.Bytes(), err
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// stream is io.Copy without a new buffer for each of a wheel's thousands of files.
func stream(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(w, r, buffer[:])
}

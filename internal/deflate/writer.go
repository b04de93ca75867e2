package deflate

import (
	"io"
	"runtime"
)

// memberSize is how much input one gzip member holds. Members are compressed
// side by side, and the number of cores does not show in the output.
const memberSize = 512 << 10

// A Writer compresses a stream as a series of gzip members (RFC 1952, 2.2).
// It must be closed, also after an error.
type Writer struct {
	w       io.Writer
	pending []byte
	queue   []chan []byte // the members that are being compressed, oldest first
	err     error
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (z *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && z.err == nil; {
		n := min(len(rest), memberSize-len(z.pending))
		z.pending, rest = append(z.pending, rest[:n]...), rest[n:]
		if len(z.pending) == memberSize {
			z.start()
			z.pending = make([]byte, 0, memberSize)
			z.drain(min(2*runtime.GOMAXPROCS(0), 16))
		}
	}
	if z.err != nil {
		return 0, z.err
	}
	return len(p), nil
}

// start compresses the pending input in the background.
func (z *Writer) start() {
	if data := z.pending; len(data) > 0 {
		done := make(chan []byte, 1)
		go func() { done <- Gzip(data) }()
		z.pending, z.queue = nil, append(z.queue, done)
	}
}

// drain writes members until at most keep are in the queue.
func (z *Writer) drain(keep int) {
	for ; len(z.queue) > keep; z.queue = z.queue[1:] {
		if member := <-z.queue[0]; z.err == nil {
			_, z.err = z.w.Write(member)
		}
	}
}

// Member adds data that is compressed already. The function writes one raw deflate
// stream, such as a zip entry, and returns the CRC-32 and the size of what it holds.
func (z *Writer) Member(write func(io.Writer) (crc uint32, size int64, err error)) error {
	if err := z.Close(); err != nil {
		return err
	}
	if _, err := io.WriteString(z.w, header); err != nil {
		return err
	}
	crc, size, err := write(z.w)
	if err != nil {
		return err
	}
	_, err = z.w.Write(appendTrailer(nil, crc, size))
	return err
}

// Close ends the current member, and waits until all are written.
func (z *Writer) Close() error {
	z.start()
	z.drain(0)
	return z.err
}

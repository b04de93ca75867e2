package deflate

import (
	"io"
	"runtime"
	"sync"
)

// memberSize is how much input one gzip member holds. Members are compressed
// side by side, and the number of cores does not show in the output.
const memberSize = 512 << 10

var inputs = sync.Pool{New: func() any { return new([memberSize]byte) }}

// A Writer compresses a stream as a series of gzip members (RFC 1952, 2.2).
// It must be closed, also after an error.
type Writer struct {
	w       io.Writer
	pending []byte
	queue   []chan []byte // the output that is yet to be written, oldest first
	err     error
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (z *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && z.err == nil; {
		if z.pending == nil {
			z.pending = inputs.Get().(*[memberSize]byte)[:0]
		}
		n := min(len(rest), memberSize-len(z.pending))
		if z.pending, rest = append(z.pending, rest[:n]...), rest[n:]; len(z.pending) == memberSize {
			z.start()
		}
	}
	if z.err != nil {
		return 0, z.err
	}
	return len(p), nil
}

// start compresses the pending input in the background.
func (z *Writer) start() {
	if data := z.pending; data != nil {
		done := make(chan []byte, 1)
		go func() {
			done <- Gzip(data)
			inputs.Put((*[memberSize]byte)(data[:memberSize]))
		}()
		z.pending = nil
		z.enqueue(done)
	}
}

func (z *Writer) enqueue(output chan []byte) {
	z.queue = append(z.queue, output)
	z.drain(min(4*runtime.GOMAXPROCS(0), 16))
}

// drain writes the output that is ready, and waits for more until at most keep pieces are in the queue.
func (z *Writer) drain(keep int) {
	for ; len(z.queue) > keep || len(z.queue) > 0 && len(z.queue[0]) > 0; z.queue = z.queue[1:] {
		if output := <-z.queue[0]; z.err == nil {
			_, z.err = z.w.Write(output)
		}
	}
}

// Member adds data that is compressed already. The function writes one raw deflate
// stream, such as a zip entry, and returns the CRC-32 and the size of what it holds.
func (z *Writer) Member(write func(io.Writer) (crc uint32, size int64, err error)) error {
	z.start()
	member := &verbatim{z, []byte(header)}
	crc, size, err := write(member)
	if err != nil {
		return err
	}
	member.held = appendTrailer(member.held, crc, size)
	member.flush()
	return z.err
}

// A verbatim member queues its bytes, so that it need not wait for the member before it.
type verbatim struct {
	z    *Writer
	held []byte
}

func (v *verbatim) Write(p []byte) (int, error) {
	if v.held = append(v.held, p...); len(v.held) >= memberSize {
		v.flush()
	}
	return len(p), v.z.err
}

func (v *verbatim) flush() {
	ready := make(chan []byte, 1)
	ready <- v.held
	v.held = nil
	v.z.enqueue(ready)
}

// Close ends the current member, and waits until all are written.
func (z *Writer) Close() error {
	z.start()
	z.drain(0)
	return z.err
}

package inflate

const (
	windowSize = 32 << 10
	maxMatch   = 258
	chunkSize  = 256 << 10
	chunks     = 4
)

type chunk struct {
	buf, data []byte
	trailer   *trailer
}

// output is the buffer being decoded into, and the queue of finished ones.
type output struct {
	buf          []byte
	floor, start int // where the member's history and the unsent bytes begin
	pos          int
	made         int
	full         chan chunk
	free         chan []byte
	stop         chan struct{}
	err          error
}

func newOutput() *output {
	return &output{
		buf: make([]byte, chunkSize), made: 1,
		full: make(chan chunk, chunks), free: make(chan []byte, chunks), stop: make(chan struct{}),
	}
}

// flush sends the decoded bytes and moves the window to a free buffer.
func (o *output) flush(t *trailer) error {
	if len(o.free) == 0 && o.made < chunks {
		o.made++
		o.free <- make([]byte, chunkSize)
	}
	var next []byte
	select {
	case next = <-o.free:
	case <-o.stop:
		return errClosed
	}
	n := 0
	if t == nil {
		n = copy(next, o.buf[max(o.floor, o.pos-windowSize):o.pos])
	}
	o.full <- chunk{o.buf, o.buf[o.start:o.pos], t}
	o.buf, o.floor, o.start, o.pos = next, 0, n, n
	return nil
}

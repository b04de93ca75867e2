package inflate

import "sync"

const (
	windowSize = 32 << 10 // how far back a match may reach
	maxMatch   = 258

	// A chunk is full when it passes chunkSize. Its slack takes what may be
	// written between two checks: a stored block, which is more than a lane of
	// literals, a match and the overshoot of wide copies.
	chunkSize  = 512 << 10
	chunkSlack = 64 << 10

	maxChunks  = 4    // per Reader
	maxMembers = 1024 // per chunk
)

// A chunk is a piece of decoded data, after a copy of the window before it.
type chunk struct {
	members    []memberEnd
	err        error // what follows the data; nil if another chunk does
	start, end int
	floor      int // matches may not reach below it
	buf        [chunkSize + chunkSlack]byte
}

// A memberEnd is the offset at which a member ends, and what it must sum to.
type memberEnd struct {
	end int
	trailer
}

func (c *chunk) isFull() bool { return c.end > chunkSize || len(c.members) == maxMembers }

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

// A queue passes chunks from the decoder to the Reader and back. Both channels
// have room for every chunk, so no send blocks.
type queue struct {
	full, free chan *chunk
	stop       chan struct{}
	made       int // the decoder's count of chunks
}

func newQueue() *queue {
	return &queue{
		full: make(chan *chunk, maxChunks),
		free: make(chan *chunk, maxChunks),
		stop: make(chan struct{}),
	}
}

// take returns an empty chunk, or nil if the Reader was closed meanwhile.
func (q *queue) take() *chunk {
	var c *chunk
	if len(q.free) == 0 && q.made < maxChunks {
		q.made++
		c = chunkPool.Get().(*chunk)
	} else {
		select {
		case c = <-q.free:
		case <-q.stop:
			return nil
		}
	}
	c.members, c.err, c.start, c.end, c.floor = c.members[:0], nil, 0, 0, 0
	return c
}

func (q *queue) stopped() bool {
	select {
	case <-q.stop:
		return true
	default:
		return false
	}
}

// close ends the decoder and pools every chunk, including the one held.
func (q *queue) close(held *chunk) {
	close(q.stop)
	for c := range q.full {
		chunkPool.Put(c)
	}
	for len(q.free) > 0 {
		chunkPool.Put(<-q.free)
	}
	if held != nil {
		chunkPool.Put(held)
	}
}

// makeRoom sends the current chunk if it is full, and goes on in another.
func (d *decoder) makeRoom() error {
	c := d.out
	if !c.isFull() {
		return nil
	}
	next := d.queue.take()
	if next == nil {
		return errClosed
	}
	next.start = copy(next.buf[:], c.buf[max(c.floor, c.end-windowSize):c.end])
	next.end = next.start
	d.queue.full <- c
	d.out = next
	return nil
}

package reghttp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	partSize = 4 << 20
	maxParts = 16
)

// The memory for parts belongs to the process, however many clients and downloads it has.
var (
	partBudget  = semaphore.NewWeighted(maxParts)
	partBuffers = sync.Pool{New: func() any { return new([partSize]byte) }}
	partClaims  atomic.Int64
)

// A claim is a download's wish for parts. Those that have one share the budget evenly.
type claim struct{ made bool }

// share returns how many of the wanted parts the download may hold. To want none withdraws the claim.
func (c *claim) share(want int) int {
	if !c.made && want > 0 {
		partClaims.Add(1)
	} else if c.made && want == 0 {
		partClaims.Add(-1)
	}
	c.made = want > 0
	return min(want, max(maxParts/max(int(partClaims.Load()), 1), 1))
}

// A part is a range of a blob that is fetched into memory ahead of its reader.
type part struct {
	start, end int64
	buffer     *[partSize]byte
	filled     atomic.Int64
	grew       chan struct{}
	cancel     context.CancelFunc
	done       chan struct{}
	// These are set before done is closed.
	err  error
	took time.Duration
}

// prefetch starts on a part, or returns nil if the budget is spent.
func (b *remoteBlob) prefetch(ctx context.Context, start int64) *part {
	if !partBudget.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &part{
		start: start, end: min(start+partSize, b.desc.Size),
		buffer: partBuffers.Get().(*[partSize]byte),
		grew:   make(chan struct{}, 1), done: make(chan struct{}), cancel: cancel,
	}
	go p.fill(ctx, b.span(p.start, p.end))
	return p
}

func (p *part) fill(ctx context.Context, s *span) {
	defer close(p.done)
	defer s.close()
	defer func(start time.Time) { p.took = time.Since(start) }(time.Now())
	for p.err == nil {
		var n int
		n, p.err = s.read(ctx, p.buffer[p.filled.Load():])
		p.filled.Add(int64(n))
		select {
		case p.grew <- struct{}{}:
		default:
		}
	}
}

// readAt waits until the part has bytes at pos, an offset in the blob.
func (p *part) readAt(dst []byte, pos int64) (int, error) {
	offset := pos - p.start
	for p.filled.Load() == offset {
		select {
		case <-p.grew:
		case <-p.done:
			if p.filled.Load() == offset {
				return 0, p.err
			}
		}
	}
	return copy(dst, p.buffer[offset:p.filled.Load()]), nil
}

// release stops the part and gives its memory back.
func (p *part) release() {
	p.cancel()
	<-p.done
	partBuffers.Put(p.buffer)
	partBudget.Release(1)
}

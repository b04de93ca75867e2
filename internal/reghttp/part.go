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

// A partBudget is the memory that all downloads of a client have for parts.
type partBudget struct {
	slots   *semaphore.Weighted
	buffers sync.Pool
	claims  atomic.Int64
}

func newPartBudget() *partBudget {
	return &partBudget{slots: semaphore.NewWeighted(maxParts), buffers: sync.Pool{New: func() any { return new([partSize]byte) }}}
}

// A claim says whether a download wants parts. The downloads that do share the budget evenly.
type claim struct {
	budget *partBudget
	made   bool
}

// share returns how many of the wanted parts the download may hold. To want none withdraws the claim.
func (c *claim) share(want int) int {
	if !c.made && want > 0 {
		c.budget.claims.Add(1)
	} else if c.made && want == 0 {
		c.budget.claims.Add(-1)
	}
	c.made = want > 0
	return min(want, max(maxParts/max(int(c.budget.claims.Load()), 1), 1))
}

// A part is a range of a blob that is fetched into memory ahead of its reader.
type part struct {
	start, end int64
	budget     *partBudget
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
	budget := b.repo.host.parts
	if !budget.slots.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &part{
		start: start, end: min(start+partSize, b.desc.Size),
		budget: budget, buffer: budget.buffers.Get().(*[partSize]byte),
		grew: make(chan struct{}, 1), done: make(chan struct{}), cancel: cancel,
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
	p.budget.buffers.Put(p.buffer)
	p.budget.slots.Release(1)
}

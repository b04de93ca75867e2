package reghttp

import (
	"runtime/metrics"
	"time"
)

const (
	// A download is observed for a window of time before each decision. A shorter
	// one would take the pause between two requests for a slow connection.
	window = 100 * time.Millisecond
	// fastStream is a rate, in bytes a second, at which a connection is bound
	// by the processor, so that more of them would only take it from the reader.
	fastStream = 250e6
	// paceMemory is how long no more parts are added after more parts did not raise the rate.
	paceMemory = 5 * time.Second
	// maxNeedless is more than one, since a reader may be slow for a part, as on a stretch of text.
	maxNeedless = 3
)

// A pace decides how many parts to fetch ahead of a reader. That is none as
// long as one stream keeps up, because parts cost requests and a copy.
type pace struct {
	ahead int

	since   time.Time     // the start of the window
	arrived int64         // the bytes of the blob that had arrived by then
	waited  time.Duration // in Read, within the window

	widened     time.Time
	widenedFrom float64 // the rate before that

	lastPart time.Time // when the reader finished it, or the parts began
	needless int       // parts in a row that one stream could have brought in time
}

// observe records a Read that took from start to now. If the processors are busy, the
// Read has waited for one of them, and its time says nothing against the connection.
func (p *pace) observe(start, now time.Time, arrived int64, busy func() bool) {
	if p.since.IsZero() { // the wait for the first byte is no rate
		p.since, p.arrived = now, arrived
		return
	}
	if took := now.Sub(start); took < time.Millisecond || !busy() {
		p.waited += took
	}
	elapsed := now.Sub(p.since)
	if elapsed < window {
		return
	}
	bytes := float64(arrived - p.arrived)
	rate := bytes / elapsed.Seconds()
	starved := p.waited > elapsed/4 && bytes < fastStream*p.waited.Seconds()*float64(p.ahead+1)
	// If the limit is on the whole link and not on each connection, more parts do not raise the rate, and none are added.
	if starved && (rate > 1.5*p.widenedFrom || now.Sub(p.widened) > paceMemory) {
		p.ahead = min(2*p.ahead+4, maxParts)
		p.widened, p.widenedFrom, p.lastPart, p.needless = now, rate, now, 0
	}
	p.since, p.arrived, p.waited = now, arrived, 0
}

// fetched records how long a part took to fetch, now that it has been read. If parts come
// faster than they are read, the download returns to one stream.
func (p *pace) fetched(took time.Duration, now time.Time) {
	if p.needless++; took > now.Sub(p.lastPart) && took.Seconds()*fastStream > partSize {
		p.needless = 0
	}
	if p.lastPart = now; p.ahead > 0 && p.needless >= maxNeedless {
		p.ahead, p.widenedFrom = 0, 0
	}
}

// processorsBusy reports whether some goroutine is waiting for a processor.
func processorsBusy() bool {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(runnable)
	return runnable[0].Value.Uint64() > 0
}

package reghttp

import "time"

const (
	// paceWindow is how long a download is observed before each decision.
	paceWindow = 25 * time.Millisecond
	// fastStream is a rate, in bytes a second, at which a connection is bound
	// by the processor, so that more of them would only take it from the reader.
	fastStream = 250e6
	// paceMemory is how long a widening that did not pay holds back the next.
	paceMemory = 5 * time.Second
)

// A pace decides how many parts to fetch ahead of a reader. That is none as
// long as one stream keeps up, because parts cost requests and a copy.
type pace struct {
	ahead int

	since   time.Time     // the start of the window
	arrived int64         // the blob's count by then
	waited  time.Duration // in Read, within the window

	widened     time.Time
	widenedFrom float64 // the rate before that
}

// observe records a Read that took from start to now.
func (p *pace) observe(start, now time.Time, arrived int64) {
	if p.since.IsZero() {
		p.since = start
	}
	p.waited += now.Sub(start)
	elapsed := now.Sub(p.since)
	if elapsed < paceWindow {
		return
	}
	bytes := float64(arrived - p.arrived)
	rate := bytes / elapsed.Seconds()
	switch {
	case bytes > fastStream*p.waited.Seconds()*float64(p.ahead+1):
		if p.waited > elapsed/2 {
			p.narrow()
		}
	case p.waited < elapsed/4: // the reader is the slow side
	case rate > 1.5*p.widenedFrom || now.Sub(p.widened) > paceMemory:
		// Where the link and not the connection is the limit, the rate does not rise, and this stops.
		p.ahead = min(2*p.ahead+4, maxParts)
		p.widened, p.widenedFrom = now, rate
	}
	p.since, p.arrived, p.waited = now, arrived, 0
}

// narrow is for when the network has turned out to be well ahead of the reader.
func (p *pace) narrow() {
	p.ahead = max(p.ahead-1, 0)
	p.widenedFrom = 0
}

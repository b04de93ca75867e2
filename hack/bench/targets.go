package main

import (
	"fmt"
	"math"
)

// A target is a bound on a figure that is worked out from a row's results. The
// figure is NaN when a contender that it needs was left out.
type target struct {
	claim    string
	figure   func(results) float64
	min, max float64
}

// results holds each contender's median run, by name.
type results map[string]measurement

func (r results) of(c contender, figure func(measurement) float64) float64 {
	if m, ok := r[c.name]; ok {
		return figure(m)
	}
	return math.NaN()
}

func (r results) seconds(c contender) float64 {
	return r.of(c, func(m measurement) float64 { return m.elapsed.Seconds() })
}

// fastestPeer leaves buildah out, which has been the slowest on every image.
func (r results) fastestPeer() float64 { return min(r.seconds(craneExport()), r.seconds(regctl())) }

func timesFasterThanPeers(c contender, times float64) target {
	return target{
		claim:  fmt.Sprintf("%s: at least %g times as fast as the faster of crane and regctl", c.name, times),
		figure: func(r results) float64 { return r.fastestPeer() / r.seconds(c) },
		min:    times, max: math.Inf(1),
	}
}

func timesFasterThan(c, other contender, times float64) target {
	return target{
		claim:  fmt.Sprintf("%s: at least %g times as fast as %s", c.name, times, other.name),
		figure: func(r results) float64 { return r.seconds(other) / r.seconds(c) },
		min:    times, max: math.Inf(1),
	}
}

func timeAgainst(c, other contender, times float64) target {
	return target{
		claim:  fmt.Sprintf("%s: at most %g × the time of %s", c.name, times, other.name),
		figure: func(r results) float64 { return r.seconds(c) / r.seconds(other) },
		max:    times,
	}
}

func secondsUnder(c contender, seconds float64) target {
	return atMost(c, seconds, "s", func(m measurement) float64 { return m.elapsed.Seconds() })
}

func megabytesUnder(c contender, megabytes float64) target {
	return atMost(c, megabytes, "MB of memory", func(m measurement) float64 { return float64(m.memory) / megabyte })
}

func cachePercentUnder(c contender, percent float64) target {
	return atMost(c, percent, "% of the image in the cache", measurement.cachePercent)
}

func readsNoLayer(c contender) target {
	return atMost(c, 1, "% of the image read", func(m measurement) float64 { return 100 * float64(m.read) / float64(m.image) })
}

func atMost(c contender, limit float64, unit string, figure func(measurement) float64) target {
	return target{
		claim:  fmt.Sprintf("%s: at most %g %s", c.name, limit, unit),
		figure: func(r results) float64 { return r.of(c, figure) },
		max:    limit,
	}
}

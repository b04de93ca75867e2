package faultproxy

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Faults say what goes wrong. The zero value passes everything on at full speed.
type Faults struct {
	// Each of these is the chance, from 0 to 1, that a request meets the fault. None meets two.
	// The first three strike at a random byte of the request's body, or else of the response's.
	Cut         float64 // the connection is closed
	Stall       float64 // the connection is silent until the client gives up
	Flip        float64 // one bit is wrong in a manifest or a blob
	Throttle    float64 // 429, with RetryAfter
	ServerError float64 // 500, 502, 503 or 504
	Expire      float64 // as by [Proxy.Expire]

	// RetryAfter is rounded down to seconds.
	RetryAfter time.Duration
	// CutEvery cuts the download that is under way, each time that so many more blob bytes have gone down.
	CutEvery int64
	// CutUploadsEvery is the same for uploads.
	CutUploadsEvery int64
	// IgnoreRanges answers a ranged request with the whole blob.
	IgnoreRanges bool
	// ConnRate and TotalRate limit blob bytes a second: of each connection, and of all in each direction.
	ConnRate, TotalRate int64
	// Latency is added to each request.
	Latency time.Duration
}

// The weather is one setting of faults, and what has happened under it.
type weather struct {
	Faults
	seed     uint64
	down, up lane
	tries    sync.Map // *atomic.Uint64, by what was asked
}

// A lane is one direction of blob traffic.
type lane struct {
	limiter  *rate.Limiter
	cutEvery int64
	passed   atomic.Int64
}

// SetFaults replaces the seed and the faults, for the requests that follow.
func (p *Proxy) SetFaults(seed uint64, f Faults) {
	p.forecast.Store(&weather{
		Faults: f, seed: seed,
		down: lane{limiter: newLimiter(f.TotalRate), cutEvery: f.CutEvery},
		up:   lane{limiter: newLimiter(f.TotalRate), cutEvery: f.CutUploadsEvery},
	})
}

// A Fault is one kind of thing that goes wrong.
type Fault string

// The faults, as Stats counts them.
const (
	Cut         Fault = "cut"
	Stall       Fault = "stall"
	Flip        Fault = "flip"
	Throttle    Fault = "throttle"
	ServerError Fault = "server error"
	Expire      Fault = "expire"
)

// A fate is the fault, if any, that a request is to meet.
type fate struct {
	fault Fault
	where float64 // from 0 to 1: how far into the body
}

func (w *weather) draw(r *http.Request, route route) fate {
	if route.kind == "uploads" {
		route.id = "" // which the registry picks at random
	}
	asked := fmt.Sprint(r.Method, route, r.Header.Get("Range"), r.ContentLength)
	counter, _ := w.tries.LoadOrStore(asked, new(atomic.Uint64))
	hash := fnv.New64a()
	fmt.Fprint(hash, asked, counter.(*atomic.Uint64).Add(1))
	random := rand.New(rand.NewPCG(w.seed, hash.Sum64()))

	roll := random.Float64()
	for _, odds := range []struct {
		fault  Fault
		chance float64
	}{{Cut, w.Cut}, {Stall, w.Stall}, {Flip, w.Flip}, {Throttle, w.Throttle}, {ServerError, w.ServerError}, {Expire, w.Expire}} {
		if roll -= odds.chance; roll < 0 {
			return fate{odds.fault, random.Float64()}
		}
	}
	return fate{}
}

// admit applies the faults that come before a request is looked at, and reports whether it goes on.
func (x *exchange) admit() bool {
	select {
	case <-time.After(x.Latency):
	case <-x.r.Context().Done():
		return false
	}
	switch x.fate.fault {
	case Throttle:
		x.struck(Throttle)
		x.w.Header().Set("Retry-After", strconv.Itoa(int(x.RetryAfter.Seconds())))
		x.fail(http.StatusTooManyRequests, "TOOMANYREQUESTS")
		return false
	case ServerError:
		x.struck(ServerError)
		statuses := []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
		x.fail(statuses[int(x.fate.where*float64(len(statuses)))], "UNKNOWN")
		return false
	case Expire:
		x.struck(Expire)
		x.Expire()
	default:
	}
	return true
}

func (x *exchange) struck(fault Fault) { x.count(func(s *Stats) { s.Faults[fault]++ }) }

package faultproxy

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// step is the most that is passed on at once.
const step = 256 << 10

// maxStall ends a stall whose client has left unnoticed, as it can in the middle of an upload.
const maxStall = time.Minute

var (
	errCut  = errors.New("cut")
	buffers = sync.Pool{New: func() any { return new([step]byte) }}
)

// newLimiter allows a burst of 10 ms, to make up for late wake-ups.
func newLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), max(step, int(bytesPerSecond/100)))
}

type connKey struct{}

// A conn is what a connection's requests share. They come one at a time.
type conn struct {
	weather *weather
	limiter *rate.Limiter
}

func (x *exchange) connLimiter() *rate.Limiter {
	c := x.r.Context().Value(connKey{}).(*conn)
	if c.weather != x.weather {
		*c = conn{x.weather, newLimiter(x.ConnRate)}
	}
	return c.limiter
}

// A stream is a body under the weather.
type stream struct {
	*exchange
	body  io.Reader
	fault Fault
	until int64 // bytes before the fault
	cut   bool

	// These are set for the bytes of a blob.
	lane    *lane
	limiter *rate.Limiter
	tally   func(s *Stats, n int64)
}

// stream puts the request's fault, which it has only one of, into a body.
func (x *exchange) stream(body io.Reader, length int64) *stream {
	s := &stream{exchange: x, body: body}
	content := x.route.kind == "blobs" || x.route.kind == "uploads" || x.route.kind == "manifests"
	if fault := x.fate.fault; fault == Cut || fault == Stall || fault == Flip && content {
		s.fault, s.until = fault, int64(x.fate.where*float64(max(length, 0)))
	}
	x.fate = fate{}
	return s
}

func (x *exchange) requestBody() io.Reader {
	s := x.stream(x.r.Body, x.r.ContentLength)
	if x.route.kind == "uploads" {
		s.lane, s.limiter = &x.up, x.connLimiter()
		s.tally = func(stats *Stats, n int64) {
			stats.Up += n
			stats.uploads[x.route.id] += n
		}
	}
	return s
}

func (x *exchange) respond(status int, body io.Reader, length int64) {
	if x.r.Method == http.MethodHead {
		length = 0
	}
	s := x.stream(body, length)
	if x.isDownload() && status < http.StatusMultipleChoices {
		s.lane, s.limiter = &x.down, x.connLimiter()
		s.tally = func(stats *Stats, n int64) {
			stats.Down += n
			stats.DownByDigest[x.route.id] += n
		}
	}
	x.w.WriteHeader(status)
	buffer := buffers.Get().(*[step]byte)
	defer buffers.Put(buffer)
	if _, err := io.CopyBuffer(flushing{x.w}, s, buffer[:]); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// flushing sees to it that the client gets every byte that was counted.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}

func (s *stream) Read(p []byte) (int, error) {
	p = p[:min(len(p), step)]
	switch {
	case s.cut:
		return 0, errCut
	case s.fault != "" && s.until > 0:
		p = p[:min(int64(len(p)), s.until)]
	case s.fault == Cut, s.fault == Stall:
		return 0, s.breakOff()
	}
	n, err := s.body.Read(p)
	if s.fault == Flip && s.until == 0 && n > 0 {
		s.struck(Flip)
		p[0] ^= 1
		s.fault = ""
	}
	s.until -= int64(n)
	if s.lane == nil || n == 0 {
		return n, err
	}
	return s.meter(n, err)
}

func (s *stream) breakOff() error {
	s.struck(s.fault)
	if s.fault == Stall {
		select {
		case <-s.r.Context().Done():
		case <-time.After(maxStall):
		}
	}
	return errCut
}

// meter counts, delays and cuts n bytes of a blob.
func (s *stream) meter(n int, err error) (int, error) {
	if every := s.lane.cutEvery; every > 0 {
		passed := s.lane.passed.Add(int64(n))
		if over := passed % every; over < int64(n) {
			s.struck(Cut)
			n, err, s.cut = n-int(over), nil, true
		}
	}
	ctx := s.r.Context()
	if err := errors.Join(s.limiter.WaitN(ctx, n), s.lane.limiter.WaitN(ctx, n)); err != nil {
		return 0, err
	}
	s.count(func(stats *Stats) { s.tally(stats, int64(n)) })
	return n, err
}

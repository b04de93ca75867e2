package reghttp

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
)

// crowd has 32 workers make n requests each through a throttle, with the real pauses between
// tries, to a host that serves what the limiter allows. It returns how many were refused, and how many failed.
func crowd(t *testing.T, through *throttle, host *rate.Limiter, n int) (refused, failed int64) {
	t.Helper()
	var refusals, failures atomic.Int64
	var workers sync.WaitGroup
	for range 32 {
		workers.Go(func() {
			for range n {
				b := backoff{first: firstPause}
				if b.retry(t.Context(), func() error {
					sent, err := through.await(t.Context())
					if err != nil {
						return err
					}
					resp := &http.Response{StatusCode: http.StatusOK}
					if !host.Allow() {
						resp.StatusCode = http.StatusTooManyRequests
						refusals.Add(1)
						err = (&statusError{status: resp.StatusCode}).classify(nil)
					}
					time.Sleep(30 * time.Millisecond)
					through.observe(t.Context(), sent, resp)
					return err
				}) != nil {
					failures.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return refusals.Load(), failures.Load()
}

// The clock in these tests is synctest's, so they take no time.
func TestThePaceSettlesNearTheLimitAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		through, start := newThrottle("registry.example"), time.Now()
		refused, failed := crowd(t, through, rate.NewLimiter(1, 1), 10)
		if took := time.Since(start); failed > 0 || refused > 160 || took > 480*time.Second {
			t.Errorf("of 320 requests at one a second, %d failed; there were %d refusals in %s", failed, refused, took)
		}
		start = time.Now()
		if crowd(t, through, rate.NewLimiter(rate.Inf, 0), 10); time.Since(start) > 30*time.Second || through.gap != 0 {
			t.Errorf("without the limit they took %s, and the gap is %s", time.Since(start), through.gap)
		}
	})
}

func TestAHostThatRefusesEverythingIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if _, failed := crowd(t, newThrottle("registry.example"), rate.NewLimiter(0, 0), 10); failed != 320 || time.Since(start) > 3*time.Minute {
			t.Errorf("%d failed, after %s", failed, time.Since(start))
		}
	})
}

func TestALongWaitIsAnnouncedOnce(t *testing.T) {
	var log bytes.Buffer
	ctx, through, now := zerolog.New(&log).WithContext(t.Context()), newThrottle("registry.example"), time.Now()
	for _, c := range []struct{ seconds, warnings int }{{2, 0}, {60, 1}, {60, 1}, {61, 1}, {120, 2}} {
		through.quietUntil = now.Add(time.Duration(c.seconds) * time.Second)
		_, _ = through.reserve(ctx, now)
		if n := strings.Count(log.String(), `"warn","host":"registry.example"`); n != c.warnings {
			t.Fatalf("after a wait of %d s the log is %q", c.seconds, &log)
		}
	}
}

func TestDockerHubsQuotaFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.want(w.pull(w.registry(answer(http.StatusTooManyRequests, "", "RateLimit-Remaining", "0;w=21600"))), "the quota for 6h0m0s is used up")
	if n := len(w.requests("GET registry.example/v2/app")); n != 1 {
		t.Errorf("asked %d times", n)
	}
}

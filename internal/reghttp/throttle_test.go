package reghttp

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/layerpatch/layerpatch/internal/throttle"
)

// crowd has 32 workers make n requests each through a throttle, with the real pauses between
// tries, to a host that serves what the limiter allows. It returns how many were refused, and how many failed.
func crowd(t *testing.T, through *throttle.Throttle, host *rate.Limiter, n int) (refused, failed int64) {
	t.Helper()
	var refusals, failures atomic.Int64
	var workers sync.WaitGroup
	for range 32 {
		workers.Go(func() {
			for range n {
				b := backoff{first: firstPause}
				if b.retry(t.Context(), func() error {
					sent, err := through.Await(t.Context())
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
					through.Observe(t.Context(), sent, resp)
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
		through, start := throttle.New("registry.example"), time.Now()
		refused, failed := crowd(t, through, rate.NewLimiter(1, 1), 10)
		if took := time.Since(start); failed > 0 || refused > 160 || took > 480*time.Second {
			t.Errorf("of 320 requests at one a second, %d failed; there were %d refusals in %s", failed, refused, took)
		}
		start = time.Now()
		if crowd(t, through, rate.NewLimiter(rate.Inf, 0), 10); time.Since(start) > 30*time.Second {
			t.Errorf("without the limit they took %s", time.Since(start))
		}
	})
}

func TestAHostThatRefusesEverythingIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if _, failed := crowd(t, throttle.New("registry.example"), rate.NewLimiter(0, 0), 10); failed != 320 || time.Since(start) > 3*time.Minute {
			t.Errorf("%d failed, after %s", failed, time.Since(start))
		}
	})
}

func TestDockerHubsQuotaFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.want(w.pull(w.registry(answer(http.StatusTooManyRequests, "", "RateLimit-Remaining", "0;w=21600"))), "the quota for 6h0m0s is used up")
	if n := len(w.requests("GET registry.example/v2/app")); n != 1 {
		t.Errorf("asked %d times", n)
	}
}

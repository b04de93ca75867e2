package throttle

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

// The pace is tested in package reghttp, together with the pauses between tries.

func TestALongWaitIsAnnouncedOnce(t *testing.T) {
	var log bytes.Buffer
	ctx, through, now := zerolog.New(&log).WithContext(t.Context()), New("registry.example"), time.Now()
	for _, c := range []struct{ seconds, warnings int }{{2, 0}, {60, 1}, {60, 1}, {61, 1}, {120, 2}} {
		through.quietUntil = now.Add(time.Duration(c.seconds) * time.Second)
		_, _ = through.reserve(ctx, now)
		if n := strings.Count(log.String(), `"warn","host":"registry.example"`); n != c.warnings {
			t.Fatalf("after a wait of %d s the log is %q", c.seconds, &log)
		}
	}
}

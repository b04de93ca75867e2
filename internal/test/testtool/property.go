package testtool

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seedOnce sync.Once

// Property is rapid.Check with the same cases on every run, unless -rapid.seed asks for others.
func Property(t *testing.T, check func(*rapid.T)) {
	t.Helper()
	seedOnce.Do(func() {
		if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
			_ = seed.Set("1") // a number
		}
	})
	rapid.Check(t, check)
}

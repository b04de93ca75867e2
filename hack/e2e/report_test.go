//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"testing"
)

// A report is what --report writes. It is declared again here so that a change
// to the published format fails a test.
type report struct {
	Version             int
	Source, Destination struct{ Name, Digest string }
	Changed             bool
	Images              []struct {
		Outcomes []struct{ Rule, Package, Version, Location, Outcome, Detail string }
		Changes  []struct{ Path, Action string }
	}
}

// The built-in rules.
const (
	registrationRule = "idempotent-registration"
	pickleRule       = "cached-hash-pickle"
)

// report runs a layerpatch command that must succeed.
func (l *lab) report(t *testing.T, args ...string) report {
	t.Helper()
	r := decode[report](t, l.layerpatch(t, append(args, "--report", "-")...).ok(t))
	if r.Version != 1 {
		t.Fatalf("report version = %d, want 1", r.Version)
	}
	return r
}

// wantTorch checks the outcomes in a report's only installation of torch.
func (r report) wantTorch(t *testing.T, registration, pickle string) {
	t.Helper()
	got, count := map[string]string{}, 0
	for _, image := range r.Images {
		for _, o := range image.Outcomes {
			if o.Package == "torch" {
				got[o.Rule] = o.Outcome
				count++
			}
		}
	}
	want := map[string]string{registrationRule: registration, pickleRule: pickle}
	if !maps.Equal(got, want) || count != len(want) {
		t.Fatalf("outcomes = %+v, want %v", r.Images, want)
	}
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return value
}

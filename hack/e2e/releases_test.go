//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestEveryReleaseHasItsOutcomes(t *testing.T) {
	t.Parallel()
	type outcomes struct{ registration, pickle string }
	want := map[string]outcomes{
		"1.13.1": {"not-affected", "not-affected"},
		"2.0.0":  {"not-affected", "not-affected"},
		"2.1.2":  {"not-affected", "not-affected"},
		"2.3.1":  {"not-affected", "not-affected"},
		"2.4.1":  {"applied", "not-affected"},
		"2.5.1":  {"applied", "not-affected"},
		"2.6.0":  {"applied", "not-affected"},
		"2.7.1":  {"applied", "not-affected"},
		"2.8.0":  {"applied", "not-affected"},
		"2.9.1":  {"applied", "not-affected"},
		"2.10.0": {"applied", "applied"},
		"2.12.1": {"applied", "already"},
		"2.13.0": {"applied", "already"},
		"2.14.1": {"applied", "already"},
	}
	for _, release := range fixture.Releases() {
		t.Run(release.Version, func(t *testing.T) {
			want := want[release.Version]
			testRelease(t, release.Sources(), want.registration, want.pickle)
		})
	}
}

func testRelease(t *testing.T, img fixture.Image, registration, pickle string) {
	t.Helper()
	l := newLab(t)
	src, dst, twice := l.push(t, img), l.ref("patched:once"), l.ref("patched:twice")

	l.report(t, "apply", src, dst).wantTorch(t, registration, pickle)
	settled := strings.NewReplacer("applied", "already").Replace
	l.report(t, "apply", dst, twice).wantTorch(t, settled(registration), settled(pickle))
	if first, second := l.digest(t, dst), l.digest(t, twice); first != second {
		t.Errorf("patching %s again gave %s", first, second)
	}

	var patched []string
	for name, outcome := range map[string]string{fixture.RegistrationFile: registration, fixture.PickleFile: pickle} {
		if outcome == "applied" {
			patched = append(patched, name)
		}
	}
	if patched == nil {
		if old, now := l.digest(t, src), l.digest(t, dst); old != now {
			t.Errorf("with nothing to change, %s became %s", old, now)
		}
		return
	}
	after := l.unpack(t, dst)
	wantOnlyPatched(t, l.unpack(t, src), after, img.SitePackages, patched...)
	for _, name := range patched {
		l.tool(t, "python3", "-m", "py_compile", filepath.Join(after.dir, img.SitePackages, name)).ok(t)
	}
}

// Package testtool finds the outside programs that tests use as oracles, and seeds property tests.
package testtool

import (
	"os"
	"os/exec"
	"testing"
)

// Need returns the path of a program. Without it the test is skipped, so that
// Go alone is enough to run the suite, unless LAYERPATCH_TEST_TOOLS=required.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		if os.Getenv("LAYERPATCH_TEST_TOOLS") == "required" {
			tb.Fatal(err)
		}
		tb.Skip(err)
	}
	return path
}

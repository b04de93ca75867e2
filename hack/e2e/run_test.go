//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// A result is how a program ended.
type result struct {
	command        string
	stdout, stderr string
	code           int
}

func (l *lab) layerpatch(t *testing.T, args ...string) result {
	t.Helper()
	return l.tool(t, "layerpatch", args...)
}

func (l *lab) tool(t *testing.T, program string, args ...string) result {
	t.Helper()
	return run(t, l.command(t, program, args...))
}

// command is for tests that change a program's setting before they run it.
func (l *lab) command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testtool.Need(t, program), args...)
	cmd.Env = l.env
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{cmd.String(), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits ends the test unless the program ended with code, and returns its stdout.
func (r result) exits(t *testing.T, code int) string {
	t.Helper()
	if r.code != code {
		t.Fatalf("%.300s\nexit %d, want %d\nstdout: %.2000s\nstderr: %s", r.command, r.code, code, r.stdout, r.stderr)
	}
	return r.stdout
}

func (r result) ok(t *testing.T) string {
	t.Helper()
	return r.exits(t, 0)
}

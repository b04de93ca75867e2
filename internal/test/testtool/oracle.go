package testtool

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"
)

// Oracle starts a Python script that uses the packaging library to answer one
// line of JSON with another, and returns the way to ask it.
func Oracle(tb testing.TB, script string) (ask func(question, answer any) error) {
	tb.Helper()
	// Debian's package serves Debian's Python, which need not be the first on PATH.
	python := "python3"
	if exec.Command(python, "-c", "import packaging").Run() != nil {
		python = "/usr/bin/python3"
		if exec.Command(python, "-c", "import packaging").Run() != nil {
			python = "a python3 that can import packaging"
		}
	}
	cmd := exec.CommandContext(tb.Context(), Need(tb, python), script)
	cmd.Stderr = os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	questions, answers := json.NewEncoder(in), json.NewDecoder(out)
	return func(question, answer any) error {
		return errors.Join(questions.Encode(question), answers.Decode(answer))
	}
}

//go:build e2e

package e2e

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"testing"
)

// TestMain builds the command as it is released, and puts it first on PATH.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "layerpatch-e2e")
	if err != nil {
		log.Fatal(err)
	}
	// As a release is built, so that the tests of installing find it compiled.
	build := exec.Command("go", "build", "-trimpath", "-o", bin, "../../cmd/layerpatch")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := errors.Join(build.Run(), os.Setenv("PATH", bin+":"+os.Getenv("PATH"))); err != nil {
		os.RemoveAll(bin)
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

// Demo shows layerpatch at work, with nothing but Go: it starts a registry in
// this process, pushes a small stand-in for a PyTorch image, and runs the real
// command on it.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "layerpatch-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	command := func(name string, args ...string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Env = append(os.Environ(), "LAYERPATCH_CACHE_DIR="+dir)
		return cmd.Run()
	}
	if err := command("go", "build", "-o", dir, "github.com/layerpatch/layerpatch/cmd/layerpatch"); err != nil {
		return err
	}

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	src := strings.TrimPrefix(server.URL, "http://") + "/pytorch:2.10.0"
	dst := src + "-patched"
	base := []testimage.Entry{testimage.File("etc/os-release", "ID=demo\n")}
	if err := crane.Push(testimage.Image(base, testimage.Torch("opt/venv/lib/python3.12/site-packages")), src); err != nil {
		return err
	}
	fmt.Println("Pushed a stand-in for a PyTorch image to", src)

	for _, args := range [][]string{{"apply", "--dry-run", "--quiet", src}, {"apply", src, dst}, {"check", dst}} {
		fmt.Println("\n$ layerpatch", strings.Join(args, " "))
		if err := command(filepath.Join(dir, "layerpatch"), args...); err != nil {
			return err
		}
	}
	return nil
}

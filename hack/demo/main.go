// Demo shows layerpatch at work, with nothing but Go: it starts a registry in
// this process, pushes a small stand-in for a PyTorch image, and runs the real
// command on it.
package main

import (
	"context"
	"errors"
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

const retries = `--- a/src/serve/config.py
+++ b/src/serve/config.py
@@ -1,2 +1,2 @@
 PORT = 80
-RETRIES = 1
+RETRIES = 3
`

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
	command := func(in, name string, args ...string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = in, os.Stdout, os.Stderr
		cmd.Env = append(os.Environ(), "LAYERPATCH_CACHE_DIR="+dir)
		return cmd.Run()
	}
	if err := command("", "go", "build", "-o", dir, "github.com/layerpatch/layerpatch/cmd/layerpatch"); err != nil {
		return err
	}

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	src := strings.TrimPrefix(server.URL, "http://") + "/pytorch:2.10.0"
	dst := src + "-patched"
	const site = "opt/venv/lib/python3.12/site-packages"
	serve := testimage.Distribution(site, "serve", "1.0", map[string]string{"serve/__init__.py": "", "serve/config.py": "PORT = 80\nRETRIES = 1\n"})
	image := testimage.Image(testimage.Torch(site), serve)
	if err := errors.Join(crane.Push(image, src), os.WriteFile(filepath.Join(dir, "retries.diff"), []byte(retries), 0o600)); err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("Pushed a stand-in for a PyTorch image to %s,\nwith the digest %s\n", src, digest)

	for _, step := range [][]string{
		{"The two torch fixes and a diff of your own would change this", "apply -p torch -p retries.diff --dry-run --quiet " + src},
		{"They go into one small layer", "apply -p torch -p retries.diff " + src + " " + dst},
		{"All three are in", "check -p torch -p retries.diff " + dst},
		{"One comes off, and the others stay", "revert --quiet --rule retries " + dst + " " + dst},
		{"With all off, the image has its first digest again", "revert --quiet " + dst + " " + dst},
	} {
		fmt.Printf("\n# %s.\n$ layerpatch %s\n", step[0], step[1])
		if err := command(dir, filepath.Join(dir, "layerpatch"), strings.Fields(step[1])...); err != nil {
			return err
		}
	}
	return nil
}

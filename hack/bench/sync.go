package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// otherFiles is about how many files PyTorch's repository has besides the Python of its packages.
const otherFiles = 18_000

// syncRow has a checkout with the same two edits that the buildah recipe makes.
func syncRow() row {
	sync := contender{
		name: "layerpatch apply --sync, known image", known: true,
		prepare: makeCheckout, script: applyScript + " --sync ../../checkout", verify: pushedTheFix,
	}
	buildah := recipe("buildah", buildahScript)
	return row{
		name: "sync", title: "CPU torch, from a checkout", image: fixture.Torch(),
		contenders: []contender{sync, buildah},
		targets: []target{{
			claim:  sync.name + ": at least 20 times as fast as buildah",
			figure: func(r results) float64 { return r.seconds(buildah) / r.seconds(sync) },
			min:    20, max: math.Inf(1),
		}},
	}
}

// makeCheckout makes, once, a repository of the real one's size from the release's
// Python files and stand-ins for the rest, and edits its working tree.
func makeCheckout(ctx context.Context, t *trial) error {
	dir := filepath.Join(t.bench.dir, "checkout")
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	release := maps.Clone(t.bench.original)
	delete(release, "torch/version.py") // the build makes it
	for i := range otherFiles {
		top := []string{"aten", "test", "torch/csrc"}[i%3]
		release[fmt.Sprintf("%s/d%d/f%d.cpp", top, i/40, i)] = fmt.Sprintf("int f%d();\n", i)
	}
	if err := writeFiles(dir, release); err != nil {
		return err
	}
	// Git reads a file again on every run for as long as its index is no newer than the file.
	const commit = `cd ../../checkout && git init -q && sleep 1 && git add -A &&
		git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm Release && git tag v2.10.0`
	if err := t.shell(ctx, commit); err != nil {
		return err
	}
	return writeFiles(dir, t.bench.fixed)
}

func writeFiles(dir string, content files) error {
	for name, text := range content {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

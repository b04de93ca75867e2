package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/crane"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// files maps a path from site-packages to its content.
type files = map[string]string

// fixByHand returns the two files as the peers' script leaves them, which is
// what every contender has to produce.
func (b *bench) fixByHand(ctx context.Context) (files, error) {
	t := &trial{bench: b, dir: filepath.Join(b.dir, "by-hand")}
	fixed := files{fixture.RegistrationFile: "", fixture.PickleFile: ""}
	for name := range fixed {
		path := filepath.Join(t.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(b.original[name]), 0o644)); err != nil {
			return nil, err
		}
	}
	if err := t.shell(ctx, editScript+"edit ."); err != nil {
		return nil, err
	}
	for name := range fixed {
		content, err := os.ReadFile(filepath.Join(t.dir, name))
		if err != nil {
			return nil, err
		}
		if fixed[name] = string(content); fixed[name] == b.original[name] {
			return nil, fmt.Errorf("recipes/edit.sh does not change %s", name)
		}
	}
	return fixed, nil
}

func pushedTheFix(ctx context.Context, t *trial) error { return t.pushed(ctx, t.bench.fixed) }

// pushed checks that DST is SRC and one more layer, whose Python files are want.
func (t *trial) pushed(ctx context.Context, want files) error {
	img, err := crane.Pull(t.dst, crane.WithContext(ctx))
	if err != nil {
		return err
	}
	base, err := t.layout.Image.ConfigFile()
	if err != nil {
		return err
	}
	result, err := img.ConfigFile()
	if err != nil {
		return err
	}
	if old, now := base.RootFS.DiffIDs, result.RootFS.DiffIDs; len(now) != len(old)+1 || !slices.Equal(now[:len(old)], old) {
		return fmt.Errorf("the layers went from %v to %v", old, now)
	}
	got, err := fixture.PythonFiles(img, t.image.SitePackages)
	if err != nil {
		return err
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the new layer's files are not the expected ones; it has %q", slices.Sorted(maps.Keys(got)))
	}
	return nil
}

func pushedACopy(ctx context.Context, t *trial) error {
	want, err := t.layout.Image.Digest()
	if err != nil {
		return err
	}
	got, err := crane.Digest(t.dst, crane.WithContext(ctx))
	if err == nil && got != want.String() {
		return fmt.Errorf("the copy is %s, not %s", got, want)
	}
	return err
}

func wroteTheFix(_ context.Context, t *trial) error {
	site := filepath.Join(t.dir, "env", fixture.TorchEnvSitePackages)
	for name, want := range t.bench.fixed {
		got, err := os.ReadFile(filepath.Join(site, name))
		if err != nil {
			return err
		}
		if string(got) != want {
			return fmt.Errorf("%s is not as expected", name)
		}
	}
	return nil
}

func printed(text string) func(context.Context, *trial) error {
	return func(_ context.Context, t *trial) error {
		if !strings.Contains(t.stdout, text) {
			return fmt.Errorf("%q is not in the output:\n%s", text, t.stdout)
		}
		return nil
	}
}

func printedThePickleFile(_ context.Context, t *trial) error {
	if t.stdout != t.bench.original[fixture.PickleFile] {
		return fmt.Errorf("the output is not %s", fixture.PickleFile)
	}
	return nil
}

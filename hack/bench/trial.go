package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// A trial is one run of one contender.
type trial struct {
	bench      *bench
	site       *site
	dir, cache string

	image    fixture.Image // none for a directory
	layout   fixture.Layout
	src, dst string
	layerURL string

	stdout string
}

func (t *trial) environment() []string {
	env := []string{
		"PATH=" + filepath.Join(t.bench.dir, "bin") + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + t.dir,
		"TMPDIR=" + t.dir,
		"LAYERPATCH_CACHE_DIR=" + t.cache,
		"SRC=" + t.src,
		"DST=" + t.dst,
		"LAYER_URL=" + t.layerURL,
		"REGISTRATION=" + path.Join(t.image.SitePackages, fixture.RegistrationFile),
		"PICKLE=" + path.Join(t.image.SitePackages, fixture.PickleFile),
	}
	if t.site != nil && t.site.dockerHost != "" {
		env = append(env, "DOCKER_HOST="+t.site.dockerHost)
	}
	return env
}

func (t *trial) run(ctx context.Context, c contender) (measurement, error) {
	defer os.RemoveAll(t.dir)
	if err := t.prepare(ctx, c); err != nil {
		return measurement{}, err
	}
	m, err := t.measure(ctx, c.script)
	if err != nil {
		return measurement{}, err
	}
	if err := c.verify(ctx, t); err != nil {
		return measurement{}, fmt.Errorf("wrong result: %w", err)
	}
	return m, nil
}

func (t *trial) prepare(ctx context.Context, c contender) error {
	if err := os.MkdirAll(t.dir, 0o755); err != nil {
		return err
	}
	if c.image.Name != "" {
		t.image = c.image
	}
	if t.image.Name != "" {
		if err := t.serveImage(ctx); err != nil {
			return err
		}
	}
	t.cache = filepath.Join(t.dir, "cache")
	if c.known {
		t.cache = filepath.Join(t.dir, "..", "known")
		if err := t.shell(ctx, `layerpatch check "$SRC" || [ $? = 1 ]`); err != nil {
			return err
		}
	}
	if c.prepare == nil {
		return nil
	}
	return c.prepare(ctx, t)
}

// serveImage puts the image in the registry. DST is a repository that no other
// trial uses, so nobody finds blobs that another has uploaded.
func (t *trial) serveImage(ctx context.Context) (err error) {
	if t.layout, err = t.image.Build(ctx); err != nil {
		return err
	}
	// Or whoever goes first, or after a contender that has filled the page cache, waits for the disk.
	if err := exec.CommandContext(ctx, "find", t.layout.Dir, "-type", "f", "-exec", "cat", "{}", "+").Run(); err != nil {
		return fmt.Errorf("read %s: %w", t.layout.Dir, err)
	}
	t.address(t.site.from, t.site.to, filepath.Base(t.dir))
	return t.site.registry.Push(ctx, t.layout, t.image.Name+":"+fixture.Tag)
}

func (t *trial) address(from, to, repository string) {
	t.src = from + "/" + t.image.Name + ":" + fixture.Tag
	t.dst = to + "/" + repository + ":" + fixture.Tag
	t.layerURL = fmt.Sprintf("http://%s/v2/%s/blobs/%s", from, t.image.Name, t.layout.Manifest.Layers[t.image.TorchLayer].Digest)
}

func (t *trial) imageSize() (size int64) {
	if t.layout.Manifest != nil {
		for _, layer := range t.layout.Manifest.Layers {
			size += layer.Size
		}
	}
	return size
}

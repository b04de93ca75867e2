package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/testengine"
)

// engineRows patch an image of a private Docker engine into that engine.
func engineRows() []row {
	const apply = `layerpatch apply "docker-daemon:$SRC" "docker-daemon:$DST"`
	inEngine := func(name, script string, prepare func(context.Context, *trial) error) contender {
		return contender{name: name, script: script, prepare: prepare, verify: loadedTheFix}
	}
	cold := inEngine("layerpatch apply in the engine", apply, pullIntoEngine)
	known := inEngine("layerpatch apply in the engine, known image", apply, func(ctx context.Context, t *trial) error {
		if err := pullIntoEngine(ctx, t); err != nil {
			return err
		}
		return t.shell(ctx, `layerpatch check "docker-daemon:$SRC" || [ $? = 1 ]`)
	})
	piped := inEngine("docker save, apply, docker load",
		`docker save "$SRC" | layerpatch apply docker-archive:- "docker-archive:-:$DST" | docker load`, pullIntoEngine)
	save := contender{name: "docker save alone", script: `docker save "$SRC" | tar -t`, prepare: pullIntoEngine, verify: printed("manifest.json")}
	return []row{{
		name: "cpu-engine", title: "CPU torch, from a Docker engine to it", image: fixture.Torch(),
		contenders: []contender{cold, known, piped, save},
		targets:    []target{timesFasterThan(cold, piped, 2), timesFasterThan(known, piped, 15)},
	}}
}

// pullIntoEngine starts the row's engine if need be, and gives it SRC.
func pullIntoEngine(ctx context.Context, t *trial) error {
	if t.site.dockerHost == "" {
		engine, err := testengine.StartDocker(ctx, filepath.Join(t.dir, "..", "engine"))
		if err != nil {
			return err
		}
		t.site.dockerHost = engine.Host
		t.site.closers = append(t.site.closers, func() {
			if err := engine.Close(); err != nil {
				log.Print(err)
			}
		})
	}
	return t.shell(ctx, `docker pull --quiet "$SRC"`)
}

// loadedTheFix reads the two files in a container, and removes DST, so that no later trial finds its layer.
func loadedTheFix(ctx context.Context, t *trial) error {
	for name, want := range t.bench.fixed {
		read := fmt.Sprintf(`docker run --rm --network none "$DST" %s -c 'print(open("/%s/%s").read(), end="")'`, fixture.Python, t.image.SitePackages, name)
		if err := t.shell(ctx, read); err != nil {
			return err
		}
		if t.stdout != want {
			return fmt.Errorf("%s is not as expected", name)
		}
	}
	return t.shell(ctx, `docker image rm "$DST"`)
}

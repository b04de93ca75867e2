package main

import (
	"archive/zip"
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

//go:embed recipes/uv.sh
var uvScript string

// installScript gives -p each wheel in the trial's directory "wheels".
const installScript = applyScript + ` --no-index $(printf -- '-p %s ' wheels/*.whl)`

func wheelRows() []row {
	three := func(c contender) contender {
		c.prepare, c.verify = linkWheels(threeWheels), pushedTheWheels
		return c
	}
	cold := three(contender{name: "layerpatch apply, three wheels", script: installScript})
	known := three(contender{name: "layerpatch apply, three wheels, known image", script: installScript, known: true})
	uv := three(contender{name: "buildah with uv", script: uvScript})
	large := contender{name: "layerpatch apply, a wheel of 2 GB", script: installScript, prepare: linkWheels(largeWheel), verify: pushedTheWheels}
	return []row{
		{
			name: "wheels", title: "CPU torch, with three wheels of 6 MB in all", image: fixture.Torch(),
			contenders: []contender{cold, known, uv},
			targets:    []target{timesFasterThan(cold, uv, 8), timesFasterThan(known, uv, 25)},
		},
		{
			name: "wheel-2gb", title: "CPU torch, with a wheel of 2 GB", image: fixture.Torch(),
			contenders: []contender{large},
			targets:    []target{megabytesUnder(large, 256)},
		},
	}
}

// threeWheels has one that replaces a conda package of the image, a new pure one and a new compiled one.
func threeWheels(ctx context.Context) ([]string, error) {
	dir, err := fixture.Env{Specs: []string{"python=3.12", "networkx=3.4.2", "pygments", "fonttools"}}.Wheels(ctx, "bench")
	var wheels []string
	for _, project := range []string{"networkx", "pygments", "fonttools"} {
		found, _ := filepath.Glob(filepath.Join(dir, project+"-*.whl")) // the pattern is valid
		if wheels = append(wheels, found...); err == nil && len(found) != 1 {
			err = errors.New("there is no wheel of " + project)
		}
	}
	return wheels, err
}

func largeWheel(context.Context) ([]string, error) {
	wheel, err := fixture.LargeWheel(2000)
	return []string{wheel}, err
}

func linkWheels(build func(context.Context) ([]string, error)) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		wheels, err := build(ctx)
		dir := filepath.Join(t.dir, "wheels")
		err = errors.Join(err, os.Mkdir(dir, 0o755))
		for _, wheel := range wheels {
			err = errors.Join(err, os.Link(wheel, filepath.Join(dir, filepath.Base(wheel))))
		}
		return err
	}
}

// pushedTheWheels checks that the new layer has the wheels' Python files, and no others.
func pushedTheWheels(ctx context.Context, t *trial) error {
	wheels, _ := filepath.Glob(filepath.Join(t.dir, "wheels", "*.whl")) // the pattern is valid
	want := files{}
	for _, wheel := range wheels {
		archive, err := zip.OpenReader(wheel)
		if err != nil {
			return err
		}
		defer archive.Close()
		for _, entry := range archive.File {
			if path.Ext(entry.Name) == ".py" && !strings.Contains(entry.Name, ".data/") {
				content, err := fs.ReadFile(archive, entry.Name)
				if err != nil {
					return err
				}
				want[entry.Name] = string(content)
			}
		}
	}
	return t.pushed(ctx, want)
}

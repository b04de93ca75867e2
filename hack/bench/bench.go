package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// A bench holds what all rows share: the built programs and the right answers.
type bench struct {
	dir             string
	original, fixed files
}

func newBench(ctx context.Context) (*bench, error) {
	dir, err := fixture.Scratch()
	if err != nil {
		return nil, err
	}
	b := &bench{dir: dir}
	if err := b.setUp(ctx); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bench) setUp(ctx context.Context) (err error) {
	const module = "github.com/layerpatch/layerpatch"
	build := exec.CommandContext(ctx, "go", "build", "-o", b.dir+"/bin/", module+"/cmd/layerpatch", module+"/examples/store")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("go build: %w", err)
	}
	if b.original, err = fixture.Torch210Sources().PythonFiles(ctx); err != nil {
		return err
	}
	b.fixed, err = b.fixByHand(ctx)
	return err
}

func (b *bench) close() {
	if err := os.RemoveAll(b.dir); err != nil {
		log.Print(err)
	}
}

// runRow gives the row registries of its own, and each contender a turn in each round.
func (b *bench) runRow(ctx context.Context, r row, rounds int) (results, error) {
	dir := filepath.Join(b.dir, r.name)
	defer os.RemoveAll(dir)
	s := &site{}
	defer s.close()
	if err := s.start(ctx, r.network); err != nil {
		return nil, err
	}

	runs := map[string][]measurement{}
	for round := range rounds {
		for i, c := range r.contenders {
			if r.cuda && c.slow && round > 0 {
				continue
			}
			t := &trial{bench: b, site: s, dir: filepath.Join(dir, fmt.Sprintf("trial-%d-%d", round, i)), image: r.image}
			m, err := t.run(ctx, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			log.Printf("%s %d/%d: %s: %.3f s", r.name, round+1, rounds, c.name, m.elapsed.Seconds())
			runs[c.name] = append(runs[c.name], m)
		}
	}
	medians := results{}
	for name, all := range runs {
		slices.SortFunc(all, func(a, b measurement) int { return cmp.Compare(a.elapsed, b.elapsed) })
		medians[name] = all[len(all)/2]
	}
	return medians, nil
}

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// Each of the many rules makes this replacement in a file of its own.
const (
	ruleCount = 200
	oldText   = "\nimport torch\n"
	newText   = "\nimport torch  # patched\n"
)

// manyRulesResult chooses the files, and returns them patched.
func (b *bench) manyRulesResult() files {
	result := files{}
	for _, name := range slices.Sorted(maps.Keys(b.original)) {
		if source := b.original[name]; len(result) < ruleCount && strings.HasPrefix(name, "torch/") && strings.Count(source, oldText) == 1 {
			result[name] = strings.Replace(source, oldText, newText, 1)
		}
	}
	return result
}

func writeManyRules(_ context.Context, t *trial) error {
	names := slices.Sorted(maps.Keys(t.bench.manyRulesResult()))
	if len(names) != ruleCount {
		return fmt.Errorf("only %d files have %q", len(names), oldText)
	}
	set := []byte("version: 1\nrules:\n")
	for i, name := range names {
		set = fmt.Appendf(set, `  - name: rule-%d
    reason: To be timed.
    package: torch
    replace: {file: %q, old: %q, new: %q, count: 1}
`, i, name, oldText, newText)
	}
	return os.WriteFile(filepath.Join(t.dir, "rules.yaml"), set, 0o644)
}

func pushedManyRules(ctx context.Context, t *trial) error {
	return t.pushed(ctx, t.bench.manyRulesResult())
}

// linkCondaEnv gives the trial an environment of hardlinks, as conda itself
// would. It is installed once.
func linkCondaEnv(ctx context.Context, t *trial) error {
	env := filepath.Join(t.bench.dir, "env")
	if _, err := os.Stat(env); err != nil {
		if err := fixture.TorchEnv().Install(ctx, env, filepath.Join(t.bench.dir, "pkgs")); err != nil {
			return err
		}
	}
	return t.shell(ctx, `cp --archive --link ../../env env`)
}

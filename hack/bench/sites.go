package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// siteRows time a diff that names no package, so that every site's metadata is read.
func siteRows() []row {
	return []row{
		siteGrowthRow("venvs", "venvs of 100 packages", fixture.Environments(40), fixture.Environments(400)),
		siteGrowthRow("sites", "sites of one package", fixture.Sites(1000), fixture.Sites(10_000)),
	}
}

func siteGrowthRow(name, what string, small, large fixture.Image) row {
	const file, text = "torch/limits.py", "RETRIES = 3\n"
	apply := contender{
		name: "layerpatch apply", script: applyScript + " -p fix.diff",
		prepare: func(_ context.Context, t *trial) error {
			return os.WriteFile(filepath.Join(t.dir, "fix.diff"), []byte("--- /dev/null\n+++ b/"+file+"\n@@ -0,0 +1 @@\n+"+text), 0o644)
		},
		verify: func(ctx context.Context, t *trial) error { return t.pushed(ctx, files{file: text}) },
	}
	first, second := apply.on(small), apply.on(large)
	return row{
		name: "growth-" + name, title: "Ten times the " + what,
		contenders: []contender{first, second},
		targets:    []target{timeAgainst(second, first, 12), megabytesUnder(second, 512)},
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/rewrite"
)

// rulesRow times each kind of rule on a known image, through the command and through the library.
func rulesRow() row {
	r := row{name: "rules", title: "Each kind of rule, on the known venv image", image: fixture.Venv()}
	for _, kind := range []struct {
		name, rule string
		prepare    func(context.Context, *trial) error
	}{
		{"diff of 200 files", `diff: many.diff`, writeManyDiffs},
		{"replace", fmt.Sprintf(`package: torch, replace: {file: %s, old: %q, new: %q}`, fixture.PickleFile, oldText, newText), nil},
		{"add of 1,000 files", `add: {file: /app, from: app}`, writeApp},
		{"delete", `delete: /` + r.image.SitePackages + `/botocore/data`, nil},
		{"install of networkx", `install: [wheels/networkx-3.4.2-py3-none-any.whl], python: /opt/conda`, linkWheels(threeWheels)},
		{"uninstall of transformers", `uninstall: [transformers], no-deps: true`, nil},
		{"sync", `sync: ../../checkout`, makeCheckout},
		{"config", `config: {env: {MODE: fast}}`, nil},
	} {
		prepare := func(ctx context.Context, t *trial) error {
			err := writeFiles(t.dir, files{"set.yaml": "version: 1\nrules:\n  - {name: timed, " + kind.rule + "}\n"})
			if kind.prepare != nil {
				err = errors.Join(err, kind.prepare(ctx, t))
			}
			return err
		}
		r.contenders = append(r.contenders,
			contender{name: kind.name + ", command", known: true, prepare: prepare, script: applyScript + " -p set.yaml", verify: pushedTheSet},
			contender{name: kind.name + ", library", known: true, prepare: prepare, script: `store "$SRC" "$DST" set.yaml`, verify: pushedTheSet},
		)
	}
	return r
}

// pushedTheSet checks that SRC needs the set, and that DST does not.
func pushedTheSet(ctx context.Context, t *trial) error {
	return t.shell(ctx, `layerpatch check -p set.yaml "$DST"; layerpatch check -p set.yaml "$SRC" && exit 9; [ $? = 1 ]`)
}

func writeManyDiffs(_ context.Context, t *trial) error {
	var diff strings.Builder
	for name, patched := range t.bench.manyRulesResult() {
		diff.WriteString(rewrite.FormatDiff(name, &rewrite.File{Content: []byte(t.bench.original[name])}, &rewrite.File{Content: []byte(patched)}))
	}
	return writeFiles(t.dir, files{"many.diff": diff.String()})
}

func writeApp(_ context.Context, t *trial) error {
	app := files{}
	for i := range 1000 {
		app[fmt.Sprintf("app/part%d/module%d.py", i/50, i)] = strings.Repeat(fmt.Sprintf("def step():\n    return %d\n", i), 200)
	}
	return writeFiles(t.dir, app)
}

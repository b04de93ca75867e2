package main

import (
	"context"
	_ "embed"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// A contender is one way to do a row's job: a shell script that is run in an
// empty directory, with the variables of [trial.environment].
type contender struct {
	name   string
	script string
	image  fixture.Image // if not the row's
	// known keeps one cache for all runs of the row, filled by an untimed check.
	known bool
	// slow contenders run only in the first round of a row on the CUDA image, where they take minutes.
	slow    bool
	prepare func(context.Context, *trial) error // untimed, optional
	verify  func(context.Context, *trial) error
}

func (c contender) on(img fixture.Image) contender {
	c.name, c.image = c.name+", "+img.Name, img
	return c
}

const applyScript = `layerpatch apply "$SRC" "$DST"`

func cold() contender {
	return contender{name: "layerpatch apply", script: applyScript, verify: pushedTheFix}
}

// portable turns the gzip reader's assembly off, which leaves the Go loops that arm64 runs.
func portable() contender {
	return contender{name: "layerpatch apply, portable loops", script: "GODEBUG=cpu.bmi2=off " + applyScript, verify: pushedTheFix}
}

func knownApply() contender {
	return contender{name: "layerpatch apply, known image", known: true, script: applyScript, verify: pushedTheFix}
}

// library is examples/store, which has the command's transport.
func library() contender {
	return contender{name: "layerpatch as a Go library", script: `store "$SRC" "$DST"`, verify: pushedTheFix}
}

func known() []contender {
	return []contender{
		knownApply(),
		{name: "layerpatch check, known image", known: true, script: `layerpatch check "$SRC" || echo "exit $?"`, verify: printed("exit 1")},
		{name: "layerpatch inspect, known image", known: true, script: `layerpatch inspect "$SRC"`, verify: printed("cached-hash-pickle")},
		{name: "layerpatch cat, known image", known: true, script: `layerpatch cat "$SRC" "/$PICKLE"`, verify: printedThePickleFile},
		manyRules(), knownRevert(), knownDiff(), knownList(),
	}
}

// patchFirst leaves the patched image at DST, with its new layer known too.
func patchFirst(ctx context.Context, t *trial) error {
	return t.shell(ctx, applyScript+` && layerpatch check "$DST"`)
}

func knownRevert() contender {
	return contender{name: "layerpatch revert, known image", known: true, prepare: patchFirst, script: `layerpatch revert "$DST" "$DST"`, verify: pushedACopy}
}

func knownDiff() contender {
	return contender{name: "layerpatch diff, known image", known: true, prepare: patchFirst, script: `layerpatch diff "$SRC" "$DST"`, verify: printed("torch/_guards.py")}
}

func knownList() contender {
	return contender{name: "layerpatch ls, known image", known: true, script: `layerpatch ls "$SRC" torch`, verify: printed("_guards.py")}
}

// knownEdit has sed for its editor.
func knownEdit() contender {
	return contender{
		name: "layerpatch edit, known image", known: true,
		script: `EDITOR='sed -i 1i#edited' layerpatch edit "$SRC" "$DST" "/$PICKLE"`,
		verify: func(ctx context.Context, t *trial) error {
			return t.pushed(ctx, files{fixture.PickleFile: "#edited\n" + t.bench.original[fixture.PickleFile]})
		},
	}
}

func knownCacheInfo() contender {
	return contender{name: "layerpatch cache info, known image", known: true, script: `layerpatch cache info`, verify: printed("layers")}
}

func manyRules() contender {
	return contender{
		name: "layerpatch apply, 200 rules, known image", known: true,
		prepare: writeManyRules, script: applyScript + " -p rules.yaml", verify: pushedManyRules,
	}
}

func applyDir() contender {
	return contender{name: "layerpatch apply dir:", prepare: linkCondaEnv, script: "layerpatch apply dir:env", verify: wroteTheFix}
}

var (
	//go:embed recipes/edit.sh
	editScript string
	//go:embed recipes/buildah.sh
	buildahScript string
	//go:embed recipes/crane.sh
	craneScript string
	//go:embed recipes/regctl.sh
	regctlScript string
	//go:embed recipes/pipe.sh
	pipeScript string
)

// peers are the recipes that people use without layerpatch. They are told
// where the two files are, which layerpatch has to find out.
func peers() []contender {
	return []contender{recipe("buildah", buildahScript), craneExport(), regctl()}
}

func regctl() contender      { return recipe("regctl", regctlScript) }
func craneExport() contender { return recipe("crane export", craneScript) }
func igzipPipe() contender   { return recipe("igzip pipe", "DECOMPRESS='igzip -dc'\n"+pipeScript) }
func zstdPipe() contender    { return recipe("zstd pipe", "DECOMPRESS='zstd -dc'\n"+pipeScript) }

// stoppingEarly has tar quit once it has both files. It shows what giving up
// the rest of the image, and with it any digest, would buy.
func stoppingEarly(c contender) contender {
	c.name, c.script = c.name+", stopping early", "TAR_FLAGS=--occurrence\n"+c.script
	return c
}

func recipe(name, script string) contender {
	return contender{name: name, script: editScript + script, slow: true, verify: pushedTheFix}
}

func craneCopy() contender {
	return contender{name: "crane copy", script: `crane copy "$SRC" "$DST"`, slow: true, verify: pushedACopy}
}

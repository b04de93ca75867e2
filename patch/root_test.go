package patch_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

const (
	one, two, three = "n = 1\n", "n = 2\n", "n = 3\n"
)

// shop has two packages with some file names in common, and an editable one.
func shop() entries {
	return slices.Concat(
		testimage.Distribution(site, "serve", "1.0", map[string]string{
			"serve/__init__.py": "", "serve/config.py": one, "serve/utils.py": one, "serve/twin.py": one, "serve/testing/mock.py": one,
		}),
		testimage.Distribution(site, "PyTrain", "2.0", map[string]string{
			"train/__init__.py": "", "train/loop.py": one, "train/utils.py": "other = 1\n", "train/twin.py": one, "train/tests/test_a.py": one, "six.py": one,
		}),
		testimage.Distribution(site, "my-tool", "0.1", map[string]string{"_my_tool.pth": "/work/tool/src\n"}),
		entries{file("work/tool/src/tool/__init__.py", ""), file("work/tool/src/tool/cli.py", one), file("app/main.py", one), file("README.md", one)},
	)
}

func edits(names ...string) (diff string) {
	for _, name := range names {
		diff += change(name, one, two)
	}
	return diff
}

func TestADiffFindsItsRoot(t *testing.T) {
	config := []string{site + "/serve/config.py"}
	for name, c := range map[string]struct {
		diff          string
		want, skipped []string
	}{
		"site-packages":                    {diff: edits("serve/config.py"), want: config},
		"a src/ prefix":                    {diff: edits("src/serve/config.py"), want: config},
		"a monorepo":                       {diff: edits("libs/core/python/serve/config.py"), want: config},
		"the package's directory":          {diff: edits("config.py"), want: config},
		"two copies of that directory":     {diff: "--- old/config.py\n+++ new/config.py\n@@ -1 +1 @@\n-n = 1\n+n = 2\n", want: config},
		"the root directory":               {diff: edits(site+"/serve/config.py", "app/main.py"), want: append(config, "app/main.py")},
		"another Python's path":            {diff: edits("opt/venv/lib/python3.9/site-packages/serve/config.py"), want: config},
		"a name that the hunks decide":     {diff: edits("utils.py"), want: []string{site + "/serve/utils.py"}},
		"a single-file module":             {diff: edits("six.py"), want: []string{site + "/six.py"}},
		"an editable installation":         {diff: edits("src/tool/cli.py"), want: []string{"work/tool/src/tool/cli.py"}},
		"two packages":                     {diff: edits("serve/config.py", "train/loop.py"), want: append(config, site+"/train/loop.py")},
		"two projects of a monorepo":       {diff: edits("libs/a/serve/config.py", "libs/b/train/loop.py"), want: append(config, site+"/train/loop.py")},
		"only a new file":                  {diff: change("serve/new/mod.py", "", one), want: []string{site + "/serve/new/mod.py"}},
		"only a new file, from /":          {diff: change("app/extra.py", "", one), want: []string{"app/extra.py"}},
		"only a deletion":                  {diff: change("serve/config.py", one, ""), want: config},
		"a new top-level package":          {diff: edits("src/serve/config.py") + change("src/_serve/__init__.py", "", one), want: append(config, site+"/_serve/__init__.py")},
		"tests that the package ships":     {diff: edits("train/tests/test_a.py"), want: []string{site + "/train/tests/test_a.py"}},
		"a directory that sounds like one": {diff: edits("serve/testing/mock.py"), want: []string{site + "/serve/testing/mock.py"}},
		"what is never shipped": {
			diff:    edits("serve/config.py", "README.md", "setup.py", ".github/ci.yml", "tests/test_a.py", "tests/kernel.cu", "serve/NOTES.md", "serve/__pycache__/config.cpython-312.pyc") + change("serve/tests/test_new.py", "", one),
			want:    config,
			skipped: []string{"README.md", "setup.py", ".github/ci.yml", "tests/test_a.py", "tests/kernel.cu", "serve/NOTES.md", "serve/__pycache__/config.cpython-312.pyc", "serve/tests/test_new.py"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, report := apply(t, patcher(diffs(c.diff)), testimage.Image(shop()))
			wantSame(t, "patched", changed(report, "source"), c.want)
			wantSame(t, "skipped", report.Outcomes[0].Skipped, c.skipped)
		})
	}
}

func TestADiffThatCannotBePlacedSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		diff string
		want error
		says []string
	}{
		"two roots":           {edits("twin.py"), patch.ErrConflict, []string{"ambiguous", site + "/serve (serve)", site + "/train (pytrain)"}},
		"no such package":     {edits("vllm/engine.py"), patch.ErrMissing, []string{"vllm/engine.py"}},
		"another's file name": {change("vllm/config.py", "x = 1\n", two), patch.ErrMissing, []string{"vllm/config.py"}},
		"a file that moved":   {edits("serve/gone.py"), patch.ErrConflict, []string{"serve/gone.py"}},
		"compiled code":       {edits("serve/config.py", "csrc/ops.cpp"), patch.ErrConflict, []string{"csrc/ops.cpp", "--exclude"}},
		"only compiled code":  {edits("src/lib.rs"), patch.ErrConflict, []string{"src/lib.rs"}},
		"half in":             {edits("serve/config.py") + change("train/loop.py", three, one), patch.ErrConflict, []string{"half applied"}},
		"broken Python":       {change("serve/config.py", one, "n = (\n"), patch.ErrConflict, []string{"serve/config.py"}},
	} {
		_, _, err := patcher(diffs(c.diff)).Image(t.Context(), testimage.Image(shop()))
		if !errors.Is(err, c.want) || slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
			t.Errorf("%s: got %v, want %v with %q", name, err, c.want, c.says)
		}
	}
}

func TestLaterRulesBuildOnEarlierOnes(t *testing.T) {
	p := patcher(diffs(
		change("serve/config.py", one, two), change("serve/config.py", two, three),
		change("serve/new.py", "", one), change("serve/new.py", one, two),
		change("serve/scratch.py", "", one), change("serve/scratch.py", one, ""),
	))
	patched, report := apply(t, p, testimage.Image(shop()))
	wantSame(t, "patched", changed(report, "source"), []string{site + "/serve/config.py", site + "/serve/new.py"})
	if config, added := read(t, patched, site+"/serve/config.py"), read(t, patched, site+"/serve/new.py"); config != three || added != two {
		t.Errorf("got %q and %q", config, added)
	}
}

func TestARuleKeepsToItsPackageAndVersions(t *testing.T) {
	const other = "opt/new/lib/python3.12/site-packages"
	set := diffs(edits("twin.py"))
	set.Rules[0].Package, set.Rules[0].Versions = "Serve", must(rewrite.ParseRange("<2"))
	_, report := apply(t, patcher(set), testimage.Image(shop(), testimage.Distribution(other, "serve", "2.0a0+vendor", map[string]string{"serve/__init__.py": ""})))
	wantSame(t, "patched", changed(report, "source"), []string{site + "/serve/twin.py"})
	if o := report.Outcomes[0]; o.Location != "/"+other || o.Outcome != rewrite.NotAffected {
		t.Errorf("got %+v", o)
	}
}

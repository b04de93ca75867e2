package patch_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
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
		testimage.Distribution(site, "google-auth", "1", map[string]string{"google/auth/__init__.py": "", "tests/__init__.py": "", "tests/test_a.py": three}),
		testimage.Distribution(site, "protobuf", "1", map[string]string{"google/protobuf/__init__.py": "", "google/protobuf/m.py": one}),
		testimage.Distribution(site, "opencv-python", "1", map[string]string{"cv2/__init__.py": "", "cv2/m.py": one}),
		testimage.Distribution(site, "opencv-contrib-python", "1", map[string]string{"cv2/__init__.py": "", "cv2/m.py": one}),
		testimage.Distribution("opt/b/site-packages", "opencv-python-headless", "1", map[string]string{"cv2/__init__.py": "", "cv2/m.py": one}),
		entries{file("opt/c/site-packages/cv2/__init__.py", ""), file("opt/c/site-packages/cv2/m.py", one), file("cv2/m.py", three)},
		entries{file(site+"/serve/vendor/train/loop.py", one), file(site+"/train/docs/gen.py", one), file("train/twin.py", one)},
		entries{file(site+"/serve/fast.py", one), file(site+"/serve/fast.cpython-312-x86_64-linux-gnu.so", "\x00")},
		entries{file("work/tool/src/tool/__init__.py", ""), file("work/tool/src/tool/cli.py", one), file("app/main.py", one), file("README.md", one)},
	)
}

func edits(names ...string) (diff string) {
	for _, name := range names {
		diff += diffOf(name, one, two)
	}
	return diff
}

func TestADiffThatWouldNotWorkSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		diff string
		want error
		says []string
	}{
		"only tests":      {edits("tests/test_b.py"), patch.ErrMissing, []string{"only tests/test_b.py"}},
		"a compiled twin": {edits("serve/fast.py"), patch.ErrConflict, []string{"fast.cpython-312"}},
		"half in":         {edits("serve/config.py") + diffOf("train/loop.py", three, one), patch.ErrConflict, []string{"half applied"}},
		"broken Python":   {diffOf("serve/config.py", one, "n = (\n"), patch.ErrConflict, []string{"serve/config.py"}},
	} {
		_, _, err := patcher(diffs(c.diff)).Image(t.Context(), testimage.Image(shop()))
		if !errors.Is(err, c.want) || slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
			t.Errorf("%s: got %v, want %v with %q", name, err, c.want, c.says)
		}
	}
}

func TestLaterRulesBuildOnEarlierOnes(t *testing.T) {
	p := patcher(diffs(
		diffOf("serve/config.py", one, two), diffOf("serve/config.py", two, three),
		diffOf("serve/new.py", "", one), diffOf("serve/new.py", one, two),
		diffOf("serve/scratch.py", "", one), diffOf("serve/scratch.py", one, ""),
		edits("tests/test_b.py"),
		edits("serve/utils.py")+diffOf("extra/__init__.py", "", one), edits("extra/__init__.py"),
	))
	patched, report := apply(t, p, testimage.Image(shop()))
	wantSame(t, "patched", changed(report, "source"), []string{site + "/serve/config.py", site + "/serve/new.py", site + "/serve/utils.py", site + "/extra/__init__.py"})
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

func TestANamespacePackagesFileGoesToItsOwner(t *testing.T) {
	patched, report := apply(t, patcher(diffs(edits("google/protobuf/m.py")+diffOf("google/protobuf/new.py", "", one))), testimage.Image(shop()))
	if len(report.Outcomes) != 1 || !strings.Contains(read(t, patched, site+"/protobuf-1.dist-info/RECORD"), "google/protobuf/new.py") {
		t.Errorf("got %+v", report)
	}
}

func TestADirectoryThatADiffEmptiesGoes(t *testing.T) {
	img := testimage.Image(shop(), entries{file(site+"/serve/vendor/train/__pycache__/loop.cpython-312.pyc", "\x00")})
	patched, _ := apply(t, patcher(diffs(diffOf("serve/vendor/train/loop.py", one, ""))), img)
	if _, err := fs.Stat(files(t, patched), site+"/serve/vendor"); !errors.Is(err, fs.ErrNotExist) || read(t, patched, site+"/serve/config.py") != one {
		t.Errorf("got %v", err)
	}
}

package patch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

const retriesOld, retriesNew = "PORT = 80\nRETRIES = 1\n", "PORT = 80\nRETRIES = 3\n"

var retries = diffOf("serve/config.py", retriesOld, retriesNew)

func serveAt(site, version, config string) entries {
	return testimage.Distribution(site, "serve", version, map[string]string{"serve/__init__.py": "", "serve/config.py": config})
}

func bareServe(dir string) entries {
	return entries{file(dir+"/serve/__init__.py", ""), file(dir+"/serve/config.py", retriesOld)}
}

// setOf loads a patch set of rules in YAML's flow style.
func setOf(t *testing.T, rules ...string) *rewrite.Set {
	t.Helper()
	text := []byte("version: 1\nrules:\n")
	for i, rule := range rules {
		text = fmt.Appendf(text, "- {name: r%d, %s}\n", i, rule)
	}
	name := filepath.Join(t.TempDir(), "set.yaml")
	must(0, os.WriteFile(name, text, 0o600))
	return must(rewrite.Load(name, rewrite.LoadOptions{}))
}

func wantConflict(t *testing.T, set *rewrite.Set, img v1.Image, want string) {
	t.Helper()
	if _, _, err := patcher(set).Image(t.Context(), img); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a conflict with %q", err, want)
	}
}

func TestOnlyThePackagesOwnRecordShowsThatUpstreamHasAFix(t *testing.T) {
	ours, _ := apply(t, patcher(diffs(retries)), testimage.Image(serveAt(site, "1.0", retriesOld)))
	renamed := &rewrite.Set{Rules: []rewrite.Rule{diffRule("renamed", retries)}}
	for name, c := range map[string]struct {
		img  v1.Image
		want bool
	}{
		"a release":                   {testimage.Image(serveAt(site, "1.1", retriesNew)), true},
		"our patch, by another name":  {ours, false},
		"our patch, without a label":  {must(mutate.Config(ours, v1.Config{})), false},
		"an edit by sed":              {testimage.Image(serveAt(site, "1.0", retriesOld), entries{file(site+"/serve/config.py", retriesNew)}), false},
		"a copy that has no metadata": {testimage.Image(entries{file(site+"/serve/__init__.py", ""), file(site+"/serve/config.py", retriesNew)}), false},
	} {
		if _, report := apply(t, patcher(renamed), c.img); report.Outcomes[0].Outcome != rewrite.Already || report.Outcomes[0].Upstream != c.want {
			t.Errorf("%s: got %+v", name, report.Outcomes)
		}
	}
}

func TestARecordCountsOnlyWhileTheFilesAgree(t *testing.T) {
	patched, _ := apply(t, patcher(diffs(retries)), testimage.Image(serveAt(site, "1.0", retriesOld)))
	backedOut, _ := apply(t, patcher(must(diffs(retries).Reverse())), patched)
	for name, img := range map[string]v1.Image{"overwritten": buildOn(patched, file(site+"/serve/config.py", retriesOld)), "backed out": backedOut} {
		if again, _ := apply(t, patcher(diffs(retries)), img); read(t, again, site+"/serve/config.py") != retriesNew {
			t.Errorf("%s: the fix was taken to be in", name)
		}
	}
}

func TestAFuzzyPatchIsRecognisedWithoutTheFuzz(t *testing.T) {
	text := setLine("a.py", 20, 1)
	img := buildOn(served(), file(site+"/serve/a.py", strings.Replace(numbered, "N17 = 0", "N17 = 7", 1)))
	wantConflict(t, diffs(text), img, "--fuzz")
	img = must(run(t, patch.Options{}, img, named("fix", must(rewrite.ParseDiff([]byte(text))).WithFuzz(1))))
	for _, img := range []v1.Image{img, must(run(t, patch.Options{}, img, diffRule("other", setLine("a.py", 50, 1))))} {
		if _, report := apply(t, patcher(diffs(text)), img); report.Status != patch.Unchanged {
			t.Errorf("got %+v", report)
		}
	}
}

func TestASeriesThatUpstreamHasIsAlreadyIn(t *testing.T) {
	set := diffs(diffOf("serve/config.py", retriesOld, "PORT = 80\nRETRIES = 2\n"), diffOf("serve/config.py", "PORT = 80\nRETRIES = 2\n", retriesNew))
	if _, report := apply(t, patcher(set), testimage.Image(serveAt(site, "1.1", retriesNew))); report.Status != patch.Unchanged {
		t.Errorf("got %+v", report)
	}
}

func TestEveryCopyIsPatchedOrListed(t *testing.T) {
	list := slices.Concat(
		serveAt(site, "1.0", retriesOld), bareServe("app"), bareServe("src/checkout"), bareServe(site+"/other/_vendor"),
		serveAt("root/.cache/uv/archive-v0/x", "1.0", retriesOld),
		entries{uvTag, file(site+"/other/__init__.py", ""), file(site+"/keras/serve/__init__.py", "")},
	)
	_, report := apply(t, patcher(diffs(retries)), must(mutate.Config(testimage.Image(list), v1.Config{WorkingDir: "/app"})))
	wantSame(t, "patched", changed(report, "source"), []string{site + "/serve/config.py", "app/serve/config.py"})
	var left []string
	for _, c := range report.LeftAlone {
		left = append(left, c.Path+": "+c.Reason)
	}
	wantSame(t, "left alone", left, []string{
		"/" + site + "/other/_vendor/serve: it is vendored in the package /" + site + "/other",
		"/root/.cache/uv/archive-v0/x/serve: it is in a package cache, which Python does not import from",
		"/src/checkout/serve: nothing in the image puts /src/checkout on Python's path",
	})
}

func TestADoubtfulVersionIsNeverNotAffected(t *testing.T) {
	set := setOf(t, "package: serve, versions: '>=1.10', replace: {file: serve/config.py, old: '= 1', new: '= 3'}")
	for want, list := range map[string]entries{
		`"1.2.0.git1a2b" cannot be compared`: serveAt(site, "1.2.0.git1a2b", retriesOld),
		"metadata for the versions":          slices.Concat(serveAt(site, "1.8", retriesOld), serveAt(site, "1.9", retriesOld)),
		"files say 1.11":                     append(serveAt(site, "1.9", retriesOld), file(site+"/serve/_version.py", "__version__ = '1.11'\n")),
		"files say 2.0.git1":                 append(serveAt(site, "1.9", retriesOld), file(site+"/serve/version.py", "__version__ = '0.1'\n"), file(site+"/serve/__init__.py", "__version__ = '2.0.git1'\n")),
		"files say 2.0;":                     append(serveAt(site, "2.0", retriesOld), file(site+"/serve-2.0.dist-info/METADATA", "Version: 1.0\n")),
		"nothing says which version":         bareServe(site),
	} {
		wantConflict(t, set, testimage.Image(list), want)
	}
}

func TestWhatPythonWouldNotRunIsAConflict(t *testing.T) {
	for want, extra := range map[string]testimage.Entry{
		"is compiled into config.abi3.so": file(site+"/serve/config.abi3.so", "\x00"),
		"is hidden by the package":        file(site+"/serve/config/__init__.py", ""),
	} {
		for _, config := range []string{retriesOld, retriesNew} { // also where the source has the fix
			wantConflict(t, diffs(retries), testimage.Image(append(serveAt(site, "1.0", config), extra)), want)
		}
	}
	compiled := testimage.Image(append(serveAt(site, "1.0", retriesOld), file(site+"/serve/config.abi3.so", "\x00")))
	wantConflict(t, diffs(diffOf("serve/config.py", retriesOld, "")), compiled, "is compiled into")
	img := testimage.Image(serveAt(site, "1.0", retriesOld))
	wantConflict(t, diffs(diffOf("serve/config.py", retriesOld, "PORT = (80\n")), img, "would no longer be valid Python")
	apply(t, patcher(diffs(diffOf("serve/config.py", "PORT = (80\n", "PORT = (81\n"))), testimage.Image(serveAt(site, "1.0", "PORT = (80\n")))
}

func TestBytecodeThatHidesAFixGoes(t *testing.T) {
	const pyc = site + "/serve/__pycache__/config.cpython-312.pyc"
	img := testimage.Image(append(serveAt(site, "1.1", retriesNew), file(pyc, "\xcb\r\r\n\x01\x00\x00\x00not-hash")))
	_, report := apply(t, patcher(diffs(retries)), img)
	if wantSame(t, "removed", changed(report, "bytecode"), []string{pyc}); !strings.Contains(report.Outcomes[0].Detail, "stale bytecode") {
		t.Errorf("got %+v", report.Outcomes)
	}
}

func TestDeleteTakesLinksTreesAndTheLastOfAPackage(t *testing.T) {
	list := append(serveAt(site, "1.0", retriesOld), symlink("etc/link", "nowhere"), file("etc/tree/a/b", ""), symlink("etc/to-dir", "/"+site), file("etc/kept", ""))
	info := "/" + site + "/serve-1.0.dist-info"
	set := setOf(t, "delete: /etc/link", "delete: /etc/tree", "delete: /etc/to-dir", "package: serve, delete: serve", "delete: "+info+"/METADATA", "delete: "+info+"/RECORD")
	patched, _ := apply(t, patcher(set), testimage.Image(list))
	for dir, want := range map[string]string{"etc": "kept", site: ".layerpatch"} {
		if got := must(fs.ReadDir(files(t, patched), dir)); len(got) != 1 || got[0].Name() != want {
			t.Errorf("%s has %v", dir, got)
		}
	}
}

type countedImage struct {
	v1.Image
	reads *atomic.Int32
}

type onceRead struct {
	v1.Layer
	reads *atomic.Int32
}

func (l onceRead) Compressed() (io.ReadCloser, error) {
	l.reads.Add(1)
	return l.Layer.Compressed()
}

func (i countedImage) LayerByDigest(digest v1.Hash) (v1.Layer, error) {
	layer, err := i.Image.LayerByDigest(digest)
	return onceRead{layer, i.reads}, err
}

func TestALayerIsReadOnlyAsOftenAsItMustBe(t *testing.T) {
	for rule, want := range map[string]int32{
		"add: {file: /lib/big.so, content: small, overwrite: true}": 1, "delete: /lib": 1, "config: {env: {A: b}}": 0,
	} {
		for _, dryRun := range []bool{false, true} {
			img := countedImage{testimage.Image(entries{file("lib/big.so", strings.Repeat("\x00", 1000))}), new(atomic.Int32)}
			p := must(patch.New(patch.Options{Sets: []*rewrite.Set{setOf(t, rule)}, DryRun: dryRun}))
			if _, report, err := p.Image(t.Context(), img); err != nil || !report.Changed || img.reads.Load() != want {
				t.Errorf("%s: %v, with %d reads", rule, err, img.reads.Load())
			}
		}
	}
}

func TestAddComparesBytes(t *testing.T) {
	img := testimage.Image(entries{file("entry.sh", "true\r\n")})
	wantConflict(t, setOf(t, `add: {file: /entry.sh, content: "true\n"}`), img, "other content")
	if patched, _ := apply(t, patcher(setOf(t, `add: {file: /entry.sh, content: "true\n", overwrite: true}`)), img); read(t, patched, "entry.sh") != "true\n" {
		t.Error("the line end has stayed")
	}
}

func TestTheLabelStaysUnderItsLimit(t *testing.T) {
	img := served()
	for run := range 3 {
		var rules []string
		for i := range 150 {
			rules = append(rules, fmt.Sprintf("add: {file: /etc/%d-%d, content: x}", run, i))
		}
		set := setOf(t, rules...)
		for i := range set.Rules {
			set.Rules[i].Name += strings.Repeat("-long", 2+4*run)
		}
		img, _ = apply(t, patcher(set), img)
		if label := must(img.ConfigFile()).Config.Labels[patch.ProvenanceKey]; len(patch.ProvenanceKey+label) >= 4096 || !strings.Contains(label, set.Rules[0].Name+`"`) {
			t.Fatalf("the label has %d bytes", len(label))
		}
	}
	if must(must(run(t, reverting(), img)).Digest()) != must(served().Digest()) {
		t.Error("the runs that the label has dropped do not come off")
	}
}

// installer is an action of a program's own, which makes every kind of change.
type installer struct{}

func (installer) Fingerprint() string { return "installer" }

func (installer) Apply(_ context.Context, target rewrite.Target) (rewrite.Result, error) {
	if _, err := fs.Stat(target.Tree, site+"/serve"); err == nil {
		return rewrite.Result{Outcome: rewrite.Already}, nil
	}
	edits := []rewrite.Edit{{Path: "var/empty", Kind: change.Directory}, {Path: "opt/venv/lib64", Kind: change.Link, Target: "lib"}, change.Remove("etc/old")}
	for _, e := range serveAt(strings.Replace(site, "/lib/", "/lib64/", 1), "1.0", retriesOld) {
		edits = append(edits, change.Write(e.Name, []byte(e.Content)))
	}
	return rewrite.Result{Outcome: rewrite.Applied, Edits: edits}, nil
}

func TestALaterRuleSeesANewPackageAlsoWhenItIsWrapped(t *testing.T) {
	wrapped := struct{ rewrite.Action }{must(rewrite.ParseDiff([]byte(retries)))}
	base := testimage.Image(entries{file("etc/old/a", "1")})
	patched, _ := apply(t, patcher(&rewrite.Set{Rules: []rewrite.Rule{named("install", installer{}), named("fix", wrapped)}}), base)
	if read(t, patched, site+"/serve/config.py") != retriesNew || !strings.Contains(read(t, patched, site+"/serve-1.0.dist-info/RECORD"), testimage.RecordRow("serve/config.py", retriesNew)) {
		t.Error("the new package is not patched, or its RECORD is stale")
	}
	got, want := contents(t, must(run(t, reverting(), buildOn(patched, file("later", ""))))), contents(t, buildOn(base, file("later", "")))
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("reverted, it has %v", got)
	}
}

func TestARuleWithoutAnActionIsAnError(t *testing.T) {
	for _, set := range []*rewrite.Set{nil, {Rules: []rewrite.Rule{{Name: "a"}}}, {Rules: []rewrite.Rule{named("a", (*rewrite.Diff)(nil))}}} {
		if _, err := patch.New(patch.Options{Sets: []*rewrite.Set{set}}); err == nil {
			t.Errorf("%+v: no error", set)
		}
	}
}

func TestAnotherFormOfAModuleEarlierOnThePathIsAConflict(t *testing.T) {
	serve := serveAt(site, "1.0", retriesOld)
	with := func(extra string) entries {
		return append(slices.Clone(serve), file(extra, ""))
	}
	inApp := func(list entries) v1.Image {
		return must(mutate.Config(testimage.Image(list), v1.Config{WorkingDir: "/app"}))
	}
	for _, rival := range []string{"app/serve.py", "app/serve.pyc", "app/serve.abi3.so"} {
		wantConflict(t, diffs(retries), inApp(with(rival)), "may import /"+rival)
	}
	for _, harmless := range []string{"app/server.py", "app/serve.yaml", "src/serve.py"} {
		apply(t, patcher(diffs(retries)), inApp(with(harmless)))
	}

	nested := append(with(site+"/serve/sub.abi3.so"), file(site+"/serve/sub/x.py", retriesOld))
	fix := diffs(diffOf("serve/sub/x.py", retriesOld, retriesNew))
	wantConflict(t, fix, testimage.Image(nested), "instead of a directory without __init__.py")
	apply(t, patcher(fix), testimage.Image(append(nested, file(site+"/serve/sub/__init__.py", ""))))
}

package patch_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

// numbered is a module with a line for each of several rules, far enough apart for their hunks.
var numbered = func() (text string) {
	for i := range 60 {
		text += fmt.Sprintf("N%d = 0\n", i)
	}
	return text
}()

func setLine(module string, line, value int) string {
	return diffOf("serve/"+module, numbered, strings.Replace(numbered, fmt.Sprintf("N%d = 0", line), fmt.Sprintf("N%d = %d", line, value), 1))
}

func named(name string, action rewrite.Action) rewrite.Rule {
	return rewrite.Rule{Name: name, Action: action}
}

func diffRule(name, text string) rewrite.Rule {
	return named(name, must(rewrite.ParseDiff([]byte(text))))
}

func served() v1.Image {
	files := map[string]string{"serve/__init__.py": "", "serve/a.py": numbered, "serve/b.py": numbered}
	for i := range 6 {
		files[fmt.Sprintf("serve/old%d/m.py", i)] = "x = 1\n"
	}
	img := testimage.Image(testimage.Distribution(site, "serve", "1.0", files))
	return must(mutate.Config(img, v1.Config{Env: []string{"V0=base", "V3=base"}}))
}

func run(t *testing.T, opts patch.Options, img v1.Image, rules ...rewrite.Rule) (v1.Image, error) {
	t.Helper()
	opts.Sets = []*rewrite.Set{{Rules: rules}}
	result, _, err := must(patch.New(opts)).Image(t.Context(), img)
	return result, err
}

func reverting(rules ...string) patch.Options {
	return patch.Options{Revert: &patch.Revert{Rules: rules}}
}

// contents describes all that a container sees, but for layerpatch's records.
func contents(t *testing.T, img v1.Image) map[string]string {
	t.Helper()
	fsys := files(t, img)
	all := map[string]string{"env": fmt.Sprint(slices.Sorted(slices.Values(must(img.ConfigFile()).Config.Env)))}
	must(0, fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		if e.Name() == ".layerpatch" {
			return fs.SkipDir
		}
		text, _ := fs.ReadFile(fsys, name)
		all[name] = string(text)
		if e.Name() == "RECORD" {
			all[name] = fmt.Sprint(slices.Sorted(strings.Lines(withoutRecords(string(text)))))
		}
		return err
	}))
	return all
}

func buildOn(img v1.Image, list ...testimage.Entry) v1.Image {
	return must(mutate.AppendLayers(img, must(testimage.Image(list).Layers())...))
}

type revision struct {
	rewrite.Rule
	module string // that it may share with others
}

// sharesAFile reports whether one of the chosen rules has a file in common with one that is to stay.
func sharesAFile(active map[int]revision, chosen []int) bool {
	return slices.ContainsFunc(chosen, func(i int) bool {
		return active[i].module != "" && slices.ContainsFunc(slices.Collect(maps.Keys(active)), func(j int) bool {
			return !slices.Contains(chosen, j) && active[j].module == active[i].module
		})
	})
}

func TestTheFilesAreAlwaysThoseOfTheRemainingRules(t *testing.T) {
	draw := func(rt *rapid.T, i int) revision {
		name, value := fmt.Sprint("r", i), rapid.IntRange(1, 3).Draw(rt, "value")
		switch module := rapid.SampledFrom([]string{"a.py", "b.py", "add", "delete", "env"}).Draw(rt, "kind"); module {
		case "add":
			return revision{diffRule(name, diffOf(fmt.Sprintf("serve/new%d/m%d.py", i, value), "", "y = 1\n")), ""}
		case "delete":
			return revision{diffRule(name, diffOf(fmt.Sprintf("serve/old%d/m.py", i), "x = 1\n", "")), ""}
		case "env":
			return revision{named(name, rewrite.Config{Env: map[string]string{fmt.Sprint("V", i): fmt.Sprint(value)}}), ""}
		default:
			return revision{diffRule(name, setLine(module, 10*i+4, value)), module}
		}
	}
	testtool.Property(t, func(rt *rapid.T) {
		base, builtOn := served(), false
		img, active := base, map[int]revision{}
		for step := range rapid.IntRange(1, 7).Draw(rt, "steps") {
			chosen := rapid.SliceOfNDistinct(rapid.IntRange(0, 5), 1, 3, rapid.ID).Draw(rt, "rules")
			next, opts := maps.Clone(active), patch.Options{Replace: true}
			var rules []rewrite.Rule
			switch rapid.SampledFrom([]string{"apply", "apply", "apply", "revert", "revert", "build"}).Draw(rt, "command") {
			case "build":
				later := file(fmt.Sprint("etc/built", step), "")
				img, base, builtOn = buildOn(img, later), buildOn(base, later), true
				continue
			case "apply":
				for _, i := range chosen {
					next[i] = draw(rt, i)
					rules = append(rules, next[i].Rule)
				}
			case "revert":
				opts = reverting()
				for _, i := range chosen {
					if r, ok := active[i]; ok {
						opts.Revert.Rules = append(opts.Revert.Rules, r.Name)
						delete(next, i)
					}
				}
				if opts.Revert.Rules == nil {
					clear(next)
				}
			}
			result, err := run(t, opts, img, rules...)
			if err != nil {
				if !sharesAFile(active, chosen) || !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), "shares /"+site+"/serve/") {
					rt.Fatal(err)
				}
				continue
			}
			img, active, rules = result, next, nil
			for _, i := range slices.Sorted(maps.Keys(active)) {
				rules = append(rules, active[i].Rule)
			}
			want := base
			if rules != nil {
				want = must(run(t, patch.Options{}, base, rules...))
			}
			if got, want := contents(t, img), contents(t, want); !reflect.DeepEqual(got, want) {
				maps.DeleteFunc(want, func(name, text string) bool { _, ok := got[name]; return ok && got[name] == text })
				rt.Fatalf("got the paths %q\nwant these to be otherwise: %q", slices.Sorted(maps.Keys(got)), want)
			}
		}
		plain := must(run(t, reverting(), img))
		if !builtOn && must(plain.Digest()) != must(base.Digest()) || !reflect.DeepEqual(contents(t, plain), contents(t, base)) {
			rt.Fatalf("reverting all gives\n%s\n%s", must(plain.RawManifest()), must(plain.RawConfigFile()))
		}
		if labels := must(plain.ConfigFile()).Config.Labels; len(labels) > 0 {
			rt.Fatalf("labels are left: %v", labels)
		}
	})
}

func TestAHundredRevisionsLeaveOneLayer(t *testing.T) {
	for name, base := range map[string]v1.Image{
		"on top":              served(),
		"under a later layer": buildOn(must(run(t, patch.Options{}, served(), diffRule("fix", setLine("a.py", 50, 1)))), file("etc/later", "")),
	} {
		img := base
		var last rewrite.Rule
		for value := 1; value <= 100; value++ {
			last = diffRule("fix", setLine("a.py", value%40, value))
			img = must(run(t, patch.Options{Replace: true}, img, last))
		}
		direct := must(run(t, patch.Options{Replace: true}, base, last))
		if must(img.Digest()) != must(direct.Digest()) || len(must(img.Layers())) != len(must(base.Layers()))+1 {
			t.Errorf("%s: %d layers, or not the digest of one run", name, len(must(img.Layers())))
		}
	}
}

func TestASecondRevisionIsAConflictThatOffersReplace(t *testing.T) {
	img := must(run(t, patch.Options{}, served(), diffRule("fix", setLine("a.py", 4, 1)+setLine("b.py", 4, 1))))
	for name, text := range map[string]string{
		"it drops a file": setLine("a.py", 4, 1), "it changes a value": setLine("a.py", 4, 2), "it moves to other lines": setLine("a.py", 30, 1),
	} {
		if _, err := run(t, patch.Options{}, img, diffRule("fix", text)); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), "--replace") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	unnamed := diffRule("fix", setLine("a.py", 30, 1))
	unnamed.OnRevision = rewrite.Stack
	for _, rule := range []rewrite.Rule{unnamed, diffRule("fix", diffOf("serve/old1/m.py", "x = 1\n", "x = 2\n"))} {
		if _, err := run(t, patch.Options{}, img, rule); err != nil {
			t.Errorf("a rule that stacks, or has no file in common: %v", err)
		}
	}
}

func TestWhatCannotBeRestoredIsRefused(t *testing.T) {
	patched := must(run(t, patch.Options{}, served(), diffRule("fix", setLine("a.py", 4, 1))))
	var copied entries
	fsys := files(t, patched)
	must(0, fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		if !e.IsDir() {
			copied = append(copied, file(name, string(must(fs.ReadFile(fsys, name)))))
		}
		return err
	}))
	for want, img := range map[string]v1.Image{
		"a.py has changed since": buildOn(patched, file(site+"/serve/a.py", "mine\n")),
		"no lower layer has":     testimage.Image(copied), // as COPY --from makes it
	} {
		if _, err := run(t, reverting(), img); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	// A chown -R copies every file up, and the old content is still below.
	if got := read(t, must(run(t, reverting(), buildOn(patched, copied...))), site+"/serve/a.py"); got != numbered {
		t.Errorf("got %q", got)
	}
	if _, err := run(t, reverting("other"), patched); !errors.Is(err, patch.ErrMissing) {
		t.Errorf("an unknown rule: got %v", err)
	}
}

func TestAnIndexGetsItsDigestBack(t *testing.T) {
	idx := testimage.Index(torchFor("linux/amd64"), torchFor("linux/arm64"), testimage.ImageFor("linux/s390x", entries{file("a", "")}))
	for _, annotations := range []map[string]string{nil, {manifest.MirrorKey: "{}"}} {
		for _, source := range []patch.Artifact{idx, torchFor("linux/amd64")} {
			patched, _, err := patcher().Apply(t.Context(), source)
			patched = must(manifest.Annotate(must(patched, err), annotations))
			plain, report, err := must(patch.New(reverting())).Apply(t.Context(), patched)
			if err != nil || !report.Changed || must(plain.Digest()) != must(source.Digest()) {
				t.Errorf("%v; got %s", err, must(plain.RawManifest()))
			}
		}
	}
}

// The label and the history are as the first release wrote them, with no record beside the files.
func TestAnImageOfTheFirstReleaseOpens(t *testing.T) {
	const source = "sha256:1111111111111111111111111111111111111111111111111111111111111111"
	fixed := strings.Replace(numbered, "N4 = 0", "N4 = 1", 1)
	layer := must(testimage.Image(entries{
		file(site+"/serve/a.py", fixed), file(site+"/serve-1.0.dist-info/RECORD", testimage.RecordRow("serve/a.py", fixed)),
	}).Layers())[0]
	img := must(mutate.Append(served(), mutate.Addendum{Layer: layer, History: v1.History{CreatedBy: "layerpatch: fix", Comment: "applied to " + source}}))
	config := must(img.ConfigFile()).Config
	config.Labels = map[string]string{patch.ProvenanceKey: `[{"version":1,"source":"` + source + `","rules":["fix"]}]`}
	img = must(mutate.Config(img, config))

	_, report := apply(t, patcher(diffs(setLine("a.py", 4, 1))), img)
	if o := report.Outcomes[0]; o.Outcome != rewrite.Already || o.Upstream || len(report.Earlier) != 1 {
		t.Errorf("got %+v", report)
	}
	if plain := must(run(t, reverting(), img)); !reflect.DeepEqual(contents(t, plain), contents(t, served())) || len(must(plain.Layers())) != 1 {
		t.Error("revert has not dropped its layer")
	}
	revised := must(run(t, patch.Options{Replace: true}, img, diffRule("fix", setLine("b.py", 4, 1))))
	if read(t, revised, site+"/serve/a.py") != numbered {
		t.Error("the first revision is still in")
	}
	if _, err := run(t, reverting(), buildOn(img, file("etc/later", ""))); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), source) {
		t.Errorf("under a later layer: got %v", err)
	}
	later := buildOn(img, file("etc/later", ""))
	unlisted := must(later.ConfigFile()).DeepCopy()
	unlisted.History = must(img.ConfigFile()).History
	if _, err := run(t, reverting(), must(mutate.ConfigFile(later, unlisted))); !errors.Is(err, patch.ErrConflict) {
		t.Errorf("under a layer that the history does not list: got %v", err)
	}
}

func TestASecretThatARuleReplacesIsKeptNowhere(t *testing.T) {
	img := must(mutate.Config(served(), v1.Config{Env: []string{"HF_TOKEN=hunter2", "INDEX=https://me:hunter2@example.com/simple"}}))
	patched := must(run(t, patch.Options{}, img, named("scrub", rewrite.Config{UnsetEnv: []string{"HF_TOKEN"}, Env: map[string]string{"INDEX": "none"}})))
	if config := string(must(patched.RawConfigFile())); strings.Contains(config, "hunter") {
		t.Errorf("the config is %s", config)
	}
	if _, err := run(t, reverting(), patched); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestASecretThatARuleHasSetIsKeptNowhereOnceItIsRemoved(t *testing.T) {
	set, unset := named("set", rewrite.Config{Env: map[string]string{"HF_TOKEN": "hunter2"}}), named("unset", rewrite.Config{UnsetEnv: []string{"HF_TOKEN"}})
	for by, img := range map[string]v1.Image{
		"a revert under a later layer": must(run(t, reverting(), buildOn(must(run(t, patch.Options{}, served(), set)), file("etc/later", "")))),
		"a rule of the same run":       must(run(t, patch.Options{}, served(), set, unset)),
	} {
		if config := string(must(img.RawConfigFile())); strings.Contains(config, "hunter") {
			t.Errorf("removed by %s: the config is %s", by, config)
		}
	}
}

func TestAPatchDoesNotComeBackWithItsPackage(t *testing.T) {
	fix := diffRule("fix", setLine("a.py", 4, 1)+diffOf("serve/new.py", "", "y = 1\n")+diffOf("serve/old1/m.py", "x = 1\n", ""))
	patched := must(run(t, patch.Options{}, served(), fix))
	removed := buildOn(must(run(t, patch.Options{}, patched, must(rewrite.Packages{Uninstall: []string{"serve"}}.Rule("remove")))), file("later", ""))
	for _, c := range []struct {
		rules []string
		want  v1.Image
	}{{nil, served()}, {[]string{"fix", "remove"}, served()}, {[]string{"remove"}, patched}} {
		got, want := contents(t, must(run(t, reverting(c.rules...), removed))), contents(t, buildOn(c.want, file("later", "")))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("reverting %q gives\n%q\nwant\n%q", c.rules, got, want)
		}
	}
}

// The first revision of "sync" shares a layer and a file with "fix", so it cannot come off alone.
func TestRevisionsDoNotPileUpOnOneThatCannotComeOff(t *testing.T) {
	sync := func(value int) rewrite.Rule {
		rule := diffRule("sync", setLine("a.py", 10*value+4, value))
		rule.OnRevision = rewrite.Replace
		return rule
	}
	stuck := must(run(t, patch.Options{}, served(), diffRule("fix", setLine("a.py", 4, 1)), sync(1)))
	img := stuck
	for _, value := range []int{2, 3, 4, 4} {
		img = must(run(t, patch.Options{}, img, sync(value)))
	}
	if direct := must(run(t, patch.Options{}, stuck, sync(4))); must(img.Digest()) != must(direct.Digest()) {
		t.Errorf("%d layers, and one run gives %d", len(must(img.Layers())), len(must(direct.Layers())))
	}
}

func TestADirectoryLosesTheFilesThatARuleAdded(t *testing.T) {
	dir := unpack(t, testimage.Distribution(site, "serve", "1.0", map[string]string{"serve/__init__.py": "", "serve/a.py": numbered}), false)
	record := filepath.Join(dir, site, "serve-1.0.dist-info/RECORD")
	before, paths := string(must(os.ReadFile(record))), len(snapshot(dir))
	must(patcher(diffs(diffOf("serve/extra/m.py", "", "y = 1\n"))).Dir(t.Context(), dir))
	must(must(patch.New(reverting())).Dir(t.Context(), dir))
	if after := string(must(os.ReadFile(record))); after != before || len(snapshot(dir)) != paths {
		t.Errorf("RECORD is\n%s\nand the paths are %q", after, slices.Sorted(maps.Keys(snapshot(dir))))
	}
	must(patcher(diffs(setLine("a.py", 4, 1))).Dir(t.Context(), dir))
	if _, err := must(patch.New(reverting())).Dir(t.Context(), dir); !errors.Is(err, patch.ErrConflict) || !strings.Contains(err.Error(), "--reverse") {
		t.Errorf("an edit: got %v", err)
	}
}

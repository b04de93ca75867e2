package checkout_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

var (
	sources = files{"serve/__init__.py": "", "serve/config.py": one, "serve/old.py": one, "serve/models/__init__.py": "", "serve/models/big.py": one, "serve/limits.json": "1"}
	// built is what an installation has and no commit does.
	built     = files{"serve/_C.abi3.so": binary, "serve/version.py": "v = 1\n", "serve/kernels/flash.py": one}
	unshipped = files{"serve/README.md": "a", "serve/csrc/ops.cpp": "a", "serve/tests/test_a.py": one, "serve/notes.yaml": "a"}
	defaults  = rewrite.SyncOptions{}
)

func TestThePackageGetsTheCheckoutsSourcesInAnyLayout(t *testing.T) {
	for _, prefix := range []string{"", "src/", "python/", "libs/core/", "packages/serve/src/"} {
		for _, tag := range []string{"v1.0", ""} {
			t.Run(prefix+" "+tag, func(t *testing.T) {
				r := released(t, tag, sources.with(unshipped).under(prefix).with(files{
					".gitignore": "*.so\nversion.py\n*.log\n", "tests/serve/__init__.py": "", "tests/serve/config.py": three, "tools/__init__.py": "",
				}))
				committed := files{"serve/config.py": two, "serve/old.py": gone, "serve/api/__init__.py": "", "serve/api/spec.json": "1"}
				edited := files{"serve/models/big.py": two, "serve/new.py": one, "serve/prompts/system.md": "a", "serve/limits.json": gone}
				r.commit(committed.under(prefix))
				r.write(edited.with(files{"serve/debug.log": "a", "serve/version.py": "v = 2\n", "serve/README.md": "b", "serve/tests/test_b.py": one}).under(prefix))
				r.write(files{prefix + "serve/limits.json": gone})

				want := sources.with(built).with(committed).with(edited)
				synced, outcome := r.sync(image("1.0", sources.with(built)), defaults)
				if tag == "" {
					want["serve/notes.yaml"] = "a" // only the release shows that builds leave it out
				}
				wantInstalled(t, synced, want)
				if strings.Contains(outcome.Detail, "could not compare") != (tag == "") || !slices.Contains(outcome.Skipped, prefix+"serve/tests/test_b.py") {
					t.Errorf("got %+v", outcome)
				}
			})
		}
	}
}

func TestOnlyWhatDiffersIsWritten(t *testing.T) {
	r := released(t, "v1.0", sources)
	img := image("1.0", sources.with(built))
	if synced, outcome := r.sync(img, defaults); outcome.Outcome != rewrite.Already || outcome.Upstream || must(synced.Digest()) != must(img.Digest()) {
		t.Errorf("an unchanged checkout gave %+v", outcome)
	}
	r.write(files{"serve/config.py": two})
	if err := os.Chmod(filepath.Join(r.dir, "serve/old.py"), 0o755); err != nil {
		t.Fatal(err)
	}
	synced, report, err := r.patcher(defaults).Image(t.Context(), img)
	if err != nil {
		t.Fatal(err)
	}
	changes := slices.DeleteFunc(report.Images[0].Changes, func(c patch.Change) bool { return c.Kind != "source" })
	fsys := must(r.patcher(defaults).Files(t.Context(), synced))
	defer fsys.Close()
	if mode := must(fs.Stat(fsys, site+"/serve/old.py")).Mode(); len(changes) != 2 || mode != 0o755 {
		t.Errorf("got %+v, and the mode %v", changes, mode)
	}
}

func TestANewSyncReplacesTheEarlierOne(t *testing.T) {
	r := released(t, "v1.0", sources)
	img := image("1.0", sources.with(built))
	r.write(files{"serve/config.py": two, "serve/scratch.py": one, "serve/old.py": gone})
	first, _ := r.sync(img, defaults)

	r.git("checkout", ".")
	r.write(files{"serve/scratch.py": gone, "serve/models/big.py": three})
	second, _ := r.sync(first, defaults)
	wantInstalled(t, second, sources.with(built).with(files{"serve/models/big.py": three}))
	if direct, _ := r.sync(img, defaults); must(second.Digest()) != must(direct.Digest()) {
		t.Errorf("the result has %d layers, and is not that of one sync", len(must(second.Layers())))
	}

	r.git("checkout", ".")
	if third, _ := r.sync(second, defaults); must(third.Digest()) != must(img.Digest()) {
		t.Error("with every edit undone, the result is not the first image")
	}
}

func TestRulesAfterTheSyncStayOnTopOfIt(t *testing.T) {
	r := released(t, "v1.0", sources)
	text := func(s string) *rewrite.File { return &rewrite.File{Content: []byte(s)} }
	fix := must(rewrite.ParseDiff([]byte(rewrite.FormatDiff("serve/old.py", text(one), text(two)) + rewrite.FormatDiff("serve/models/big.py", text(one), nil))))
	img := image("1.0", sources)
	for _, config := range []string{one, one, two, two, three} {
		r.write(files{"serve/config.py": config})
		rules := []rewrite.Rule{must(rewrite.Sync(t.Context(), r.dir, defaults)), {Name: "fix", Action: fix}}
		p := must(patch.New(patch.Options{Sets: []*rewrite.Set{{Rules: rules}}}))
		synced, _, err := p.Image(t.Context(), img)
		if err != nil {
			t.Fatal(err)
		}
		img = synced
		wantInstalled(t, img, sources.with(files{"serve/config.py": config, "serve/old.py": two, "serve/models/big.py": gone}))
		if again, _, err := p.Image(t.Context(), img); err != nil || must(again.Digest()) != must(img.Digest()) || len(must(img.Layers())) > 3 {
			t.Fatalf("with %q, the image has %d layers, or a second run changed it: %v", config, len(must(img.Layers())), err)
		}
	}
}

func TestASyncMayNotUndoAnEarlierRuleOfItsJob(t *testing.T) {
	r := released(t, "v1.0", sources)
	for _, rule := range []string{
		`package: serve, replace: {file: serve/old.py, old: "n = 1", new: "n = 2"}`,
		`replace: {file: /` + site + `/serve/old.py, old: "n = 1", new: "n = 2"}`,
		`add: {file: /` + site + `/serve/old.py, content: "n = 2\n", overwrite: true}`,
		`delete: /` + site + `/serve/old.py`,
	} {
		set := filepath.Join(t.TempDir(), "set.yaml")
		must(0, os.WriteFile(set, fmt.Appendf(nil, "version: 1\nrules: [{name: fix, %s}, {name: mine, sync: %q}]", rule, r.dir), 0o600))
		fixed := two
		if strings.HasPrefix(rule, "delete") {
			fixed = gone
		}
		for old, isUndone := range map[string]bool{one: true, three: true, fixed: false} {
			r.write(files{"serve/config.py": three, "serve/old.py": old})
			p := must(patch.New(patch.Options{Sets: []*rewrite.Set{must(rewrite.Load(set, rewrite.LoadOptions{}))}}))
			_, _, err := p.Image(t.Context(), image("1.0", sources))
			if (err != nil) != isUndone || isUndone && !strings.Contains(err.Error(), "it lacks the fix of the earlier rule fix") {
				t.Errorf("%s, with %q in the checkout: %v", rule, old, err)
			}
		}
	}
}

func TestAnyRunOfEditsEndsInTheCheckoutsSources(t *testing.T) {
	r := released(t, "v1.0", sources)
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"serve/config.py", "serve/old.py", "serve/limits.json", "serve/models/big.py", "serve/new.py", "serve/api/v1.py"}
	img, state := image("1.0", sources.with(built)), sources
	for range 15 {
		changes := files{}
		for range 2 {
			changes[names[random.IntN(len(names))]] = []string{one, two, "1", gone}[random.IntN(4)]
		}
		if r.write(changes); random.IntN(3) == 0 {
			r.commit(nil)
		}
		state = state.with(changes)
		img, _ = r.sync(img, defaults)
		if wantInstalled(t, img, state.with(built)); len(must(img.Layers())) > 2 {
			t.Fatalf("after %q, the layers pile up", changes)
		}
	}
}

func TestADirectoryFollowsTheCheckoutToo(t *testing.T) {
	r := released(t, "v1.0", sources)
	venv := repo{t, t.TempDir()}
	venv.write(sources.with(built).with(files{"serve-1.0.dist-info/METADATA": "Name: serve\nVersion: 1.0\n", "serve-1.0.dist-info/RECORD": "serve/__init__.py,,\n"}).under(site + "/"))
	syncWith := func(changes files) {
		r.git("checkout", ".")
		r.git("clean", "-fdq")
		r.write(changes)
		if _, err := r.patcher(defaults).Dir(t.Context(), venv.dir); err != nil {
			t.Fatal(err)
		}
		wantFiles(t, os.DirFS(filepath.Join(venv.dir, site)), sources.with(built).with(changes))
	}
	first := files{"serve/config.py": two, "serve/extra/scratch.py": one, "serve/limits.json": gone, "extra/__init__.py": ""}
	for _, changes := range []files{first, {"serve/old.py": two}, first, {}} {
		syncWith(changes)
	}
}

func TestTheDigestDependsOnContentAlone(t *testing.T) {
	img := image("1.0", sources)
	a, b := released(t, "v1.0", sources), released(t, "v1.0", sources)
	a.write(files{"serve/config.py": two, "serve/new.py": one, "out/model.bin": binary, "notes.txt": "a"})
	b.commit(files{"serve/config.py": two, "serve/new.py": one})
	fromA, _ := a.sync(img, defaults)
	if fromB, _ := b.sync(img, defaults); must(fromA.Digest()) != must(fromB.Digest()) {
		t.Error("an edit and a commit of it give different images")
	}
}

func TestSecretsAndLinksOutOfTheCheckoutStayOut(t *testing.T) {
	outside := repo{t, t.TempDir()}
	outside.write(files{"private.py": "hidden = 1\n", "dir/a.py": "hidden = 1\n"})
	key := "-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("A", 64) + "\n"
	shipped := sources.with(files{"serve/roots.pem": "a"})
	r := released(t, "v1.0", shipped.with(files{".gitignore": "ignored.py\n", "shared/util.py": three}))
	r.commit(files{"serve/.env": "a"})
	out := files{
		"serve/prod.env": "a", "serve/.aws/config": "a", "serve/gcp-credentials.json": "a", "serve/id_rsa": "a", "serve/tls.pem": key, "serve/account.json": strings.ReplaceAll(key, "\n", `\n`),
		"serve/absolute.py": link + outside.dir + "/private.py", "serve/relative.py": link + "../../" + filepath.Base(outside.dir) + "/private.py", "serve/dir": link + outside.dir + "/dir",
		"serve/to_env.txt": link + ".env", "serve/to_ignored.py": link + "../ignored.py", "serve/to_git.txt": link + "../.git/config", "serve/up": link + "..",
	}
	r.write(out.with(files{"ignored.py": one, "serve/roots.pem": "b", "serve/credentials.py": one, "serve/util.py": link + "../shared/util.py", "serve/shared": link + "../shared"}))
	synced, outcome := r.sync(image("1.0", shipped), defaults)
	wantInstalled(t, synced, shipped.with(files{"serve/roots.pem": "b", "serve/credentials.py": one, "serve/util.py": three, "serve/shared/util.py": three}))
	if len(outcome.Skipped) != len(out)+1 {
		t.Errorf("skipped only %q", outcome.Skipped)
	}

	r.write(files{"serve/config.py": link + outside.dir + "/private.py"})
	r.wantRefusal(image("1.0", shipped), "serve/config.py is a link", "--exclude")
}

func TestCompiledSourcesMustBeThoseOfTheRelease(t *testing.T) {
	base := sources.with(files{"serve/jit/gemm.cu": "a"})
	others := files{"csrc/ops.cpp": "a", "csrc/tile.inl": "a", "tests/ops.cpp": "a", "docs/a.yaml": "a", "kernels/pyproject.toml": "", "kernels/k.cu": "a"}
	img := image("1.0", base.with(built))
	for name, content := range (files{"csrc/ops.cpp": "b", "csrc/tile.inl": gone, "csrc/new.cu": "a", "serve/jit/gemm.cu": "b"}) {
		r := released(t, "v1.0", base.with(others))
		r.write(files{name: content, "serve/config.py": two})
		r.wantRefusal(img, "v1.0", name, "--keep-binaries")
		if _, outcome := r.sync(img, rewrite.SyncOptions{KeepBinaries: true}); outcome.Outcome != rewrite.Applied || !strings.Contains(outcome.Detail, name) {
			t.Errorf("got %+v", outcome)
		}
	}

	r := released(t, "v1.0", base.with(others))
	r.commit(files{"tests/ops.cpp": "b", "docs/a.yaml": "b", "kernels/k.cu": "b", "serve/jit/gemm.cu": "b", "serve/config.py": two, "serve/old.py": gone})
	synced, _ := r.sync(img, rewrite.SyncOptions{JIT: []string{"*.cu"}, Exclude: []string{"config.py", "old.py"}})
	wantInstalled(t, synced, base.with(built).with(files{"serve/jit/gemm.cu": "b"}))
}

func TestTheReleaseIsFoundByTagOrHash(t *testing.T) {
	r := released(t, "", sources.with(files{"ops.c": "a"}))
	hash := r.git("rev-parse", "HEAD")
	for _, tag := range []string{"v1.1", "rel_1_2_0", "serve-1.3", "serve==1.4", "release/1.5rc1", "cli==1.6"} {
		r.git("tag", tag)
	}
	r.commit(files{"ops.c": "b"})
	for _, version := range []string{"1.1+cu128", "1.2", "1.3", "1.4", "1.5rc1", "2.0.dev3+g" + hash[:9] + ".d20250601", "2.0a0+" + hash[:10] + ".nv25.5"} {
		r.wantRefusal(image(version, sources), "ops.c")
	}
	r.wantRefusal(image("2.0", sources.with(files{"serve/version.py": "git_version = '" + hash + "'\n"})), "ops.c")

	other := files{"serve/__init__.py": three, "serve/config.py": three, "serve/old.py": three, "serve/models/__init__.py": three}
	for version, installed := range map[string]files{"1.6": sources, "1.5": sources, "1.1": other} {
		if _, outcome := r.sync(image(version, installed), defaults); !strings.Contains(outcome.Detail, "could not compare") {
			t.Errorf("%s: got %+v", version, outcome)
		}
	}
}

func TestAVersionThatTheBuildStampedStays(t *testing.T) {
	for _, tag := range []string{"v1.0", ""} {
		r := released(t, tag, sources.with(files{"serve/_version.py": "v = ask_git()\n", "serve/version.py": one}))
		r.write(files{"serve/version.py": two})
		installed := sources.with(files{"serve/_version.py": "# This file was generated.\nv = 1\n", "serve/version.py": one})
		synced, _ := r.sync(image("1.0", installed), defaults)
		wantInstalled(t, synced, installed.with(files{"serve/version.py": two}))
	}
}

func TestWhatALocalBuildLeftStaysOut(t *testing.T) {
	r := released(t, "v1.0", sources)
	r.write(files{"serve/_C.abi3.so": "local", "serve/libextra.so.1": "local", "serve/version.py": "v = 2\n", "serve/config.py": two})
	synced, _ := r.sync(image("1.0", sources.with(built)), defaults)
	wantInstalled(t, synced, sources.with(built).with(files{"serve/config.py": two}))
}

func TestAMonorepoSyncsEachInstalledProjectAndNoNamesake(t *testing.T) {
	project := func(name string) string { return "[project]\nname = \"" + name + "\"\n" }
	core, store := files{"graph/main.py": one, "graph/moves.py": three}, files{"graph/store/__init__.py": "", "graph/store/disk.py": one}
	docker := files{"docker/__init__.py": "", "docker/api.py": one, "docker/build.py": one, "six.py": one}
	r := released(t, "", core.under("libs/core/").with(store.under("libs/store/")).with(files{
		"libs/core/pyproject.toml": project("graph"), "libs/store/pyproject.toml": project("Graph_Store"), "libs/cloud/pyproject.toml": project("graph-cloud"),
		"libs/cloud/graph/cloud/__init__.py": "", "docker/__init__.py": "", "docker/build.py": two, "third_party/six/six.py": two,
	}))
	r.git("tag", "1.0")
	r.git("tag", "store==2.0")
	r.commit(files{"libs/core/graph/main.py": two, "libs/core/graph/moves.py": gone, "libs/store/graph/moves.py": three, "libs/store/graph/store/disk.py": two})
	img := testimage.Image(slices.Concat(
		testimage.Distribution(site, "graph", "1.0", core), testimage.Distribution(site, "graph-store", "2.0", store), testimage.Distribution(site, "docker", "1.0", docker),
	))
	synced, outcome := r.sync(img, defaults)
	if outcome.Rule != "sync-graph" {
		t.Errorf("the rule is named %s", outcome.Rule)
	}
	wantInstalled(t, synced, core.with(store).with(docker).with(files{"graph/main.py": two, "graph/store/disk.py": two}))
}

func TestTopLevelModulesComeAndGo(t *testing.T) {
	installed := sources.with(files{"servegen/__init__.py": one, "_compat.py": one})
	r := released(t, "v1.0", installed.with(files{"devtools/__init__.py": ""}).under("src/"))
	changes := files{"servegen/__init__.py": two, "_compat.py": gone, "_serve/__init__.py": one, "helper.py": one}
	r.commit(changes.under("src/"))
	synced, _ := r.sync(image("1.0", installed), defaults)
	wantInstalled(t, synced, installed.with(changes))
}

func TestWhatGitWasToldNotToSeeIsSeen(t *testing.T) {
	r := released(t, "v1.0", sources)
	r.git("update-index", "--assume-unchanged", "serve/config.py")
	r.git("update-index", "--skip-worktree", "serve/old.py")
	r.write(files{"serve/config.py": two, "serve/old.py": gone})
	synced, _ := r.sync(image("1.0", sources), defaults)
	wantInstalled(t, synced, sources.with(files{"serve/config.py": two}))
	r.wantRefusal(image("1.0", sources.with(files{"serve/old.py": three})), "serve/old.py is outside the sparse checkout")
}

func TestACheckoutThatCannotBeSyncedSaysWhy(t *testing.T) {
	r := released(t, "v1.0", sources.under("a/").with(sources.under("b/")))
	r.wantRefusal(image("1.0", sources), "a/serve", "b/serve")
	r.wantRefusal(image("1.0", files{"other/__init__.py": ""}), "no installed package has its sources in")

	inside := repo{t, filepath.Join(r.dir, "b")}
	inside.write(files{"serve/config.py": "n = (\n"})
	inside.wantRefusal(image("1.0", sources), "serve/config.py")

	t.Setenv("GIT_CEILING_DIRECTORIES", os.TempDir())
	for dir, says := range map[string]string{t.TempDir(): "cannot be read as a git checkout", released(t, "", files{"a.txt": ""}).dir: "no Python file", "absent": "absent"} {
		if _, err := rewrite.Sync(t.Context(), dir, defaults); !errors.Is(err, rewrite.ErrInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestSubmodules(t *testing.T) {
	library := released(t, "", files{"__init__.py": "", "core.py": one})
	r := released(t, "", sources)
	for _, dir := range []string{"serve/lib", "third_party/cutlass"} {
		r.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.dir, dir)
	}
	r.commit(nil)
	r.git("tag", "v1.0")
	installed := sources.with(built).with(files{"serve/lib/__init__.py": "", "serve/lib/core.py": one})

	// One inside the package is synced like the rest of it.
	changes := files{"serve/lib/core.py": two, "serve/lib/new.py": one}
	r.write(changes)
	synced, _ := r.sync(image("1.0", installed), defaults)
	wantInstalled(t, synced, installed.with(changes))

	// Any other may be compiled in, so it must be at the release's commit.
	repo{t, filepath.Join(r.dir, "third_party/cutlass")}.commit(files{"core.py": two})
	r.wantRefusal(image("1.0", installed), "third_party/cutlass", "--keep-binaries")
}

func TestAPointerOfGitLFSDoesNotReplaceItsFile(t *testing.T) {
	r := released(t, "v1.0", sources.with(files{"serve/table.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"}))
	installed := sources.with(files{"serve/table.bin": binary})
	r.wantRefusal(image("1.0", installed), "serve/table.bin", "git lfs pull")

	r.write(files{"serve/table.bin": binary})
	if _, outcome := r.sync(image("1.0", installed), defaults); outcome.Outcome != rewrite.Already {
		t.Errorf("got %+v", outcome)
	}
}

package place_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/unidiff"
	"github.com/layerpatch/layerpatch/patch"
)

const config = "~/serve/config.py"

// shop has packages with some file names in common, an editable one, and some that share a directory.
func shop() entries {
	return slices.Concat(
		installed(site, "serve", files{"config.py": one, "utils.py": one, "twin.py": one, "testing/mock.py": one, "models/big.py": one, "vendor/train/loop.py": one}),
		testimage.Distribution(site, "PyTrain", "2.0", files{
			"train/__init__.py": "", "train/loop.py": one, "train/utils.py": "other = 1\n", "train/twin.py": one, "train/tests/test_a.py": one, "train/docs/gen.py": one, "six.py": one,
		}),
		testimage.Distribution(site, "my-tool", "0.1", files{"_my_tool.pth": "/work/tool/src\n"}),
		testimage.Distribution(site, "google-auth", "1", files{"google/auth/__init__.py": "", "tests/__init__.py": "", "tests/test_a.py": three}),
		testimage.Distribution(site, "protobuf", "1", files{"google/protobuf/__init__.py": "", "google/protobuf/m.py": one}),
		testimage.Distribution(site, "opencv-python", "1", files{"cv2/__init__.py": "", "cv2/m.py": one}),
		testimage.Distribution(site, "opencv-contrib-python", "1", files{"cv2/__init__.py": "", "cv2/m.py": one}),
		testimage.Distribution("opt/b/site-packages", "opencv-python-headless", "1", files{"cv2/__init__.py": "", "cv2/m.py": one}),
		loose(files{
			"opt/c/site-packages/cv2/__init__.py": "", "opt/c/site-packages/cv2/m.py": one, "cv2/m.py": three, "train/twin.py": one,
			"work/tool/src/tool/__init__.py": "", "work/tool/src/tool/cli.py": one, "work/tool/scripts/run.py": one, "app/main.py": one, "README.md": one,
		}),
	)
}

func TestAPathThroughAModuleGoesToItsInstallations(t *testing.T) {
	loop := "~/train/loop.py"
	runAll(t, shop(), map[string]trial{
		"site-packages":                       {diff: edits("serve/config.py"), want: list(config)},
		"a src/ prefix":                       {diff: edits("src/serve/config.py"), want: list(config)},
		"a monorepo":                          {diff: edits("libs/core/python/serve/config.py"), want: list(config)},
		"a repository of the same name":       {diff: "--- serve.orig/serve/config.py\n+++ serve/serve/config.py\n@@ -1 +1 @@\n-n = 1\n+n = 2\n", want: list(config)},
		"a project of the same name":          {diff: edits("serve/serve/config.py") + adds("serve/deploy/run.sh"), want: list(config), skipped: list("serve/deploy/run.sh")},
		"a single-file module":                {diff: edits("six.py"), want: list("~/six.py")},
		"an editable installation":            {diff: edits("src/tool/cli.py"), want: list("work/tool/src/tool/cli.py")},
		"the rest of its checkout":            {diff: edits("src/tool/cli.py", "scripts/run.py"), want: list("work/tool/src/tool/cli.py", "work/tool/scripts/run.py")},
		"two packages":                        {diff: edits("serve/config.py", "train/loop.py"), want: list(config, loop)},
		"projects at different depths":        {diff: edits("libs/a/serve/config.py", "libs/b/c/train/loop.py"), want: list(config, loop)},
		"only a deletion":                     {diff: deletes("serve/config.py"), want: list(config)},
		"a deletion below a package's name":   {diff: deletes("serve/vendor/train/loop.py"), want: list("~/serve/vendor/train/loop.py")},
		"tests that the package ships":        {diff: edits("train/tests/test_a.py"), want: list("~/train/tests/test_a.py")},
		"a directory that sounds like those":  {diff: edits("serve/testing/mock.py"), want: list("~/serve/testing/mock.py")},
		"installed code under docs/":          {diff: edits("serve/config.py", "train/docs/gen.py"), want: list(config, "~/train/docs/gen.py")},
		"a namespace package":                 {diff: edits("python/google/protobuf/m.py"), want: list("~/google/protobuf/m.py")},
		"several distributions, or none":      {diff: edits("cv2/m.py"), want: list("~/cv2/m.py", "opt/b/site-packages/cv2/m.py", "opt/c/site-packages/cv2/m.py")},
		"tests that mirror the package":       {diff: edits("serve/config.py", "tests/serve/utils.py"), want: list(config), skipped: list("tests/serve/utils.py")},
		"a project among the examples":        {diff: edits("serve/config.py", "examples/train/train/loop.py") + adds("examples/train/train/new.py"), want: list(config, loop, "~/train/new.py")},
		"an example of the package itself":    {diff: edits("serve/config.py", "examples/serve/utils.py"), want: list(config), skipped: list("examples/serve/utils.py")},
		"metadata":                            {diff: diffOf("serve-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: serve\nVersion: 1.0\n", "Metadata-Version: 2.1\nName: serve\nSummary: x\nVersion: 1.0\n"), want: list("~/serve-1.0.dist-info/METADATA")},
		"a file that this version lacks":      {diff: edits("serve/gone.py"), says: list("serve/gone.py")},
		"one that only another package has":   {diff: edits("serve/models/train/loop.py"), says: list("serve/models/train/loop.py")},
		"a data file that this version lacks": {diff: edits("serve/config.py", "serve/limits.json"), says: list("serve/limits.json")},
		"a package or the root":               {diff: edits("train/twin.py"), says: list("ambiguous", "  /train/twin.py")},
		"no such package":                     {diff: edits("vllm/engine.py"), err: patch.ErrMissing, says: list("vllm/engine.py")},
		"another's file name, and its lines":  {diff: edits("vllm/config.py"), err: patch.ErrMissing, says: list("vllm/config.py")},
		"another's module name":               {diff: adds("vllm/models/train/moe.py"), err: patch.ErrMissing, says: list("vllm/models")},
		"only tests":                          {diff: edits("tests/test_b.py"), err: patch.ErrMissing, says: list("tests/test_b.py")},
	})
}

func TestANewFileGoesWhereItsNeighboursAre(t *testing.T) {
	importing := func(module string) string { return diffOf("serve/config.py", one, "import "+module+"\n"+one) }
	runAll(t, shop(), map[string]trial{
		"alone":                          {diff: adds("serve/new/mod.py"), want: list("~/serve/new/mod.py")},
		"alone, in a monorepo":           {diff: adds("libs/serve/serve/new.py"), want: list("~/serve/new.py")},
		"alone, in a known subpackage":   {diff: adds("backend/serve/models/new.py"), want: list("~/serve/models/new.py")},
		"alone, from /":                  {diff: adds("app/extra.py"), want: list("app/extra.py")},
		"a subpackage of any name":       {diff: adds("serve/benchmarks/__init__.py"), want: list("~/serve/benchmarks/__init__.py")},
		"a top-level package":            {diff: edits("src/serve/config.py") + adds("src/_serve/__init__.py"), want: list(config, "~/_serve/__init__.py")},
		"a top-level module in src/":     {diff: edits("src/serve/config.py") + adds("src/_compat.py"), want: list(config, "~/_compat.py")},
		"a module that the diff imports": {diff: importing("compat") + adds("compat.py"), want: list(config, "~/compat.py")},
		"an imported namespace package":  {diff: importing("plugins.a") + adds("plugins/a.py"), want: list(config, "~/plugins/a.py")},
		"a second project":               {diff: edits("libs/a/serve/config.py") + adds("libs/b/train/new.py"), want: list(config, "~/train/new.py")},
		"git diff --no-index a b":        {diff: edits("serve/config.py") + strings.ReplaceAll(adds("serve/new.py"), "a/serve", "b/serve"), want: list(config, "~/serve/new.py")},
		"a project that is not there": {
			diff: edits("libs/a/serve/config.py", "libs/cli/cli/models/old.py") + adds("libs/cli/cli/models/new.py"),
			want: list(config), skipped: list("libs/cli/cli/models/old.py", "libs/cli/cli/models/new.py"),
		},
		"a new project": {
			diff: edits("libs/a/serve/config.py") + adds("libs/new/pyproject.toml", "libs/new/new/models/a.py"),
			want: list(config), skipped: list("libs/new/pyproject.toml", "libs/new/new/models/a.py"),
		},
		"a module or a script":        {diff: edits("serve/config.py") + adds("helper.py"), says: list("helper.py", "--exclude")},
		"a .pth file":                 {diff: edits("src/serve/config.py") + adds("src/hook.pth"), says: list("hook.pth", "--exclude")},
		"perhaps in another package":  {diff: edits("serve/config.py") + adds("contrib/train/new.py"), says: list("contrib/train/new.py", site+"/train/new.py")},
		"perhaps under another path":  {diff: edits("serve/config.py") + adds("third_party/models/backend/new.py"), says: list("third_party/models/backend/new.py", site+"/serve/models")},
		"a new project that it needs": {diff: importing("extra") + adds("libs/extra/extra/__init__.py"), says: list("libs/extra/extra")},
	})
}

func TestADiffWithoutAModuleFindsItsRoot(t *testing.T) {
	app := loose(files{"srv/main.py": one, "srv/routes/auth.py": one, "srv/settings.yaml": one, "srv/setup.py": one, "srv/README.md": three, "srv/config.py": three})
	runAll(t, shop(), map[string]trial{
		"the package's directory":      {diff: edits("config.py"), want: list(config)},
		"two copies of that directory": {diff: "--- old/config.py\n+++ new/config.py\n@@ -1 +1 @@\n-n = 1\n+n = 2\n", want: list(config)},
		"a subpackage's directory":     {diff: edits("big.py") + adds("small.py"), want: list("~/serve/models/big.py", "~/serve/models/small.py")},
		"every copy of that package":   {image: installed("usr/lib/python3/dist-packages", "serve", files{"models/big.py": one}), diff: edits("models/big.py"), want: list("~/serve/models/big.py", "usr/lib/python3/dist-packages/serve/models/big.py")},
		"a name that the hunks decide": {diff: edits("utils.py"), want: list("~/serve/utils.py")},
		"a name that another decides":  {diff: edits("twin.py", "config.py"), want: list("~/serve/twin.py", config)},
		"a name that nothing decides":  {diff: edits("twin.py"), says: list("ambiguous", site+"/serve/twin.py", site+"/train/twin.py")},
		"a name that the rule decides": {diff: edits("twin.py"), pkg: "serve", want: list("~/serve/twin.py")},
		"any directory":                {diff: edits("main.py"), want: list("app/main.py")},
		"a package and an application": {diff: edits("serve/config.py", "app/main.py"), want: list(config, "app/main.py")},
		"an application's tests":       {diff: edits("app/main.py", "tests/test_main.py"), want: list("app/main.py"), skipped: list("tests/test_main.py")},
		"a file that it lacks":         {diff: edits("app/main.py", "app/gone.py"), says: list("app/gone.py")},

		"the working directory before others": {image: app, workDir: "/srv", diff: edits("main.py"), want: list("srv/main.py")},
		"unless its hunks do not match":       {image: app, workDir: "/srv", diff: edits("config.py"), want: list(config)},
		"a whole application": {
			image: app, workDir: "/srv",
			diff: edits("main.py", "routes/auth.py", "settings.yaml", "README.md", "Dockerfile") + adds("routes/new.py", "prompts/system.md", "tests/test_new.py"),
			want: list("srv/main.py", "srv/routes/auth.py", "srv/settings.yaml", "srv/routes/new.py", "srv/prompts/system.md"), skipped: list("README.md", "Dockerfile", "tests/test_new.py"),
		},
		"an application beside its library":  {image: app, workDir: "/srv", diff: edits("src/serve/config.py", "routes/auth.py") + adds("routes/new.py"), want: list(config, "srv/routes/auth.py", "srv/routes/new.py")},
		"only a new route":                   {image: app, workDir: "/srv", diff: adds("routes/new.py"), want: list("srv/routes/new.py")},
		"a route that has drifted":           {image: app, workDir: "/srv", diff: edits("serve/config.py") + diffOf("routes/auth.py", "x = 1\n", two), says: list("routes/auth.py")},
		"a route that it lacks":              {image: app, workDir: "/srv", diff: edits("main.py", "routes/gone.py"), says: list("routes/gone.py")},
		"upstream's setup.py is not its own": {image: app, workDir: "/srv", diff: edits("serve/config.py", "setup.py"), want: list(config), skipped: list("setup.py")},
	})
}

func TestARuleForOnePackageDropsNoOtherPart(t *testing.T) {
	runAll(t, shop(), map[string]trial{
		"another package":   {pkg: "serve", diff: edits("serve/config.py", "train/loop.py"), says: list("train/loop.py", "no part of serve")},
		"an application":    {pkg: "serve", diff: edits("serve/config.py", "app/main.py"), says: list("app/main.py", "no part of serve")},
		"its own checkout":  {pkg: "my-tool", diff: edits("src/tool/cli.py", "scripts/run.py"), want: list("work/tool/src/tool/cli.py", "work/tool/scripts/run.py")},
		"a bare new file":   {pkg: "serve", diff: adds("new.py"), want: list("~/serve/new.py")},
		"nothing of theirs": {pkg: "serve", diff: edits("vllm/engine.py"), says: list("does not have vllm/engine.py")},
	})
}

func TestAFileUnderAnotherPathIsFoundByItsContent(t *testing.T) {
	const (
		licence = "# Copyright the authors.\n# Licensed as usual.\n"
		before  = licence + "def build():\n    level = 1\n    return level\n"
		after   = licence + "def build():\n    level = 2\n    return level\n"
		source  = "third_party/gpu/backend/compiler.py"
		target  = "~/serve/backends/gpu/compiler.py"
	)
	image := installed(site, "serve", files{"config.py": one, "backends/gpu/compiler.py": before, "backends/cpu/compiler.py": before, "data/tables/gpu.json": one, "version.py": one})
	fix := edits("python/serve/config.py")
	runAll(t, image, map[string]trial{
		"the very file":                {diff: fix + diffOf(source, before, after), want: list(config, target)},
		"with nothing else":            {diff: diffOf(source, before, after), want: list(target)},
		"with a new neighbour":         {diff: diffOf(source, before, after) + adds("third_party/gpu/backend/new.py"), want: list(target, "~/serve/backends/gpu/new.py")},
		"the whole path, further down": {diff: fix + edits("tables/gpu.json"), want: list(config, "~/serve/data/tables/gpu.json")},
		"another version of it":        {diff: fix + diffOf(source, before+"x = 1\n", after+"x = 1\n"), says: list(source, "backends/gpu/compiler.py", "--exclude")},
		"in another package":           {image: installed(site, "plugin", files{"impl.py": before}), diff: fix + diffOf("extras/foo/impl.py", before, after), says: list("extras/foo/impl.py", site+"/plugin/impl.py")},
		"a template":                   {diff: fix + edits("cmake/version.py.in"), says: list("version.py.in", site+"/serve/version.py")},
		"only the name and licence":    {diff: fix + diffOf("deploy/compiler.py", licence+"x = 1\n", licence+"x = 2\n"), want: list(config), skipped: list("deploy/compiler.py")},
		"an example that copies it":    {diff: fix + diffOf("examples/gpu/compiler.py", before, after), want: list(config), skipped: list("examples/gpu/compiler.py")},
	})
}

func TestWhatNothingRunsDoesNotBlockAFix(t *testing.T) {
	image := slices.Concat(
		installed(site, "serve", files{"config.py": one, "CHANGELOG.md": one, "api.pyi": three, "core/tests/test_a.py": three, "prompts/system.md": three}),
		installed(site, "frames", files{"pyproject.toml": one}),
	)
	fix := edits("serve/config.py")
	absent := list("README.md", "setup.py", "pyproject.toml", ".github/ci.yml", "tests/test_a.py", "tests/kernel.cu", "ci/run.sh", "helm/values.yaml",
		"serve/NOTES.md", "serve/config.pyi", "serve/tests/data.json", "serve/__pycache__/config.cpython-312.pyc")
	runAll(t, image, map[string]trial{
		"a changelog that matches":                {diff: fix + edits("serve/CHANGELOG.md"), want: list(config, "~/serve/CHANGELOG.md")},
		"one that has drifted":                    {diff: fix + diffOf("serve/CHANGELOG.md", three, two), want: list(config), skipped: list("serve/CHANGELOG.md")},
		"one that has the entry already":          {diff: fix + diffOf("serve/CHANGELOG.md", three, one), want: list(config), skipped: list("serve/CHANGELOG.md")},
		"one that lacks it, though the fix is in": {diff: diffOf("serve/config.py", three, one) + edits("serve/CHANGELOG.md"), skipped: list("serve/CHANGELOG.md")},
		"a stub and a test that have drifted": {
			diff: fix + edits("serve/api.pyi", "serve/core/tests/test_a.py", "serve/CHANGELOG.md"),
			want: list(config, "~/serve/CHANGELOG.md"), skipped: list("serve/api.pyi", "serve/core/tests/test_a.py"),
		},
		"a deleted stub that was never installed": {diff: fix + deletes("serve/config.pyi"), want: list(config), skipped: list("serve/config.pyi")},
		"a renamed one":                    {diff: fix + renames("serve/a.pyi", "serve/b.pyi"), want: list(config), skipped: list("serve/a.pyi", "serve/b.pyi")},
		"all that was never installed":     {diff: fix + edits(absent...) + adds("serve/tests/test_new.py"), want: list(config), skipped: append(absent, "serve/tests/test_new.py")},
		"a prompt that has drifted":        {diff: fix + edits("serve/prompts/system.md"), says: list("system.md")},
		"a prompt that this version lacks": {diff: fix + edits("serve/prompts/user.md"), says: list("user.md")},
	})
}

func TestWhatABuildReadsIsRefused(t *testing.T) {
	image := slices.Concat(
		installed(site, "serve", files{"config.py": one, "_C.abi3.so": binary, "ops/gemm.cu": one, "ops/tile.inl": one, "data/csrc/page.cuh": one, "packaged/autograd/rules.yaml": one}),
		installed(site, "pure", files{"config.py": one}),
	)
	fix, cuda := edits("serve/config.py"), list("*.cu", "*.cuh")
	runAll(t, image, map[string]trial{
		"C++":                          {diff: fix + edits("csrc/ops.cpp"), says: list("csrc/ops.cpp", "--exclude '*.cpp'")},
		"only Rust":                    {diff: edits("src/lib.rs"), says: list("src/lib.rs")},
		"a suffix that no list has":    {diff: fix + edits("native/kernel.zig"), says: list("native/kernel.zig", "_C.abi3.so")},
		"a recipe":                     {diff: fix + edits("CMakeLists.txt"), says: list("CMakeLists.txt")},
		"a generator's input":          {diff: fix + edits("tools/autograd/rules.yaml"), says: list("rules.yaml", "--jit")},
		"the same beside pure Python":  {diff: edits("pure/config.py", "native/kernel.zig"), want: list("~/pure/config.py"), skipped: list("native/kernel.zig")},
		"what no compiler reads":       {diff: fix + edits("mkdocs.yml", "news/12.rst", "docker/run.sh"), want: list(config), skipped: list("mkdocs.yml", "news/12.rst", "docker/run.sh")},
		"an installed kernel":          {diff: edits("serve/ops/gemm.cu"), says: list("--jit '*.cu'")},
		"a file that it includes":      {diff: edits("serve/ops/tile.inl"), jit: cuda, says: list("--jit 'serve/ops/tile.inl'")},
		"compiled at run time":         {diff: edits("serve/ops/gemm.cu") + adds("serve/ops/new.cu"), jit: cuda, want: list("~/serve/ops/gemm.cu", "~/serve/ops/new.cu")},
		"the same, under another path": {diff: fix + edits("csrc/page.cuh"), jit: cuda, want: list(config, "~/serve/data/csrc/page.cuh")},
		"but not installed":            {diff: fix + edits("csrc/other.cu"), jit: cuda, says: list("csrc/other.cu is compiled into the package, and not installed")},
	})
}

func TestADiffOfAnImageAppliesToANewBase(t *testing.T) {
	const (
		older, moved = "opt/venv/lib/python3.9/site-packages", "usr/local/lib/python3.11/dist-packages"
		second       = "root/.local/lib/python3.12/site-packages"
	)
	image := slices.Concat(installed(site, "serve", files{"config.py": one, "ops.cu": one}), loose(files{site + "/hook.pth": one, "app/main.py": one, "usr/lib/python3.12/netrc.py": one}))
	trials := map[string]trial{
		"one of two copies":        {image: installed(second, "serve", files{"config.py": one}), diff: edits(second + "/serve/config.py"), want: list(second + "/serve/config.py")},
		"two copies, now one":      {diff: edits(site+"/serve/config.py", moved+"/serve/config.py"), want: list(config), skipped: list(moved + "/serve/config.py")},
		"two copies, both moved":   {diff: diffOf(second+"/serve/config.py", three, "n = 4\n") + edits(moved+"/serve/config.py"), want: list(config), skipped: list(second + "/serve/config.py")},
		"the standard library":     {diff: edits("usr/lib/python3.9/netrc.py"), want: list("usr/lib/python3.12/netrc.py")},
		"a package that it lacks":  {diff: edits(site+"/serve/config.py", site+"/other/x.py"), says: list("other/x.py")},
		"a new package, two sites": {image: installed(second, "other", nil), diff: adds(moved + "/extra/__init__.py"), says: list("which of its sites")},
	}
	deps := installed("srv/deps", "other", files{"config.py": one})
	for name, diff := range map[string]string{"with the heading": unidiff.RootHeading, "without it": ""} {
		trials["a directory that is no site-packages, "+name] = trial{
			image: deps, diff: diff + edits("srv/deps/other/config.py") + adds("etc/motd"), want: list("srv/deps/other/config.py", "etc/motd"),
		}
	}
	trials["that directory, moved"] = trial{
		diff: unidiff.RootHeading + edits("srv/deps/serve/config.py") + adds("srv/deps/serve/new.py", "etc/serve/a.conf"), want: list(config, "~/serve/new.py", "etc/serve/a.conf"),
	}
	trials["only new files"] = trial{diff: unidiff.RootHeading + adds("entry.sh", "root/.bashrc", "serve/new.py"), want: list("entry.sh", "root/.bashrc", "serve/new.py")}
	for _, from := range list(site, older, moved, second) {
		trials["made in "+from] = trial{
			diff: edits(from+"/serve/config.py", from+"/serve/ops.cu", from+"/hook.pth", from+"/serve-1.0.dist-info/RECORD", "app/main.py") +
				adds(from+"/serve/tests/test_a.py", from+"/extra/__init__.py", "etc/motd", "README.md"),
			want:    list(config, "~/serve/ops.cu", "~/hook.pth", "app/main.py", "~/serve/tests/test_a.py", "~/extra/__init__.py", "etc/motd", "README.md"),
			skipped: list(from + "/serve-1.0.dist-info/RECORD"),
		}
	}
	runAll(t, image, trials)
}

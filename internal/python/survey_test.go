package python_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
)

type entries = []testimage.Entry

var file = testimage.File

const site = "opt/venv/lib/python3.12/site-packages"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func survey(tb testing.TB, config python.Config, lists ...entries) *python.Survey {
	tb.Helper()
	fsys := must(layer.NewScanner(layer.Cache{}, 0).Open(tb.Context(), must(testimage.Image(slices.Concat(lists...)).Layers())[0]))
	tb.Cleanup(func() { fsys.Close() })
	if config.WorkingDir == "" {
		config.WorkingDir = "/"
	}
	return must(python.Find(tb.Context(), fsys, ".", config))
}

func installed(dir string) entries {
	return testimage.Distribution(dir, "my-serve", "1.0", map[string]string{"serve/__init__.py": "", "serve/config.py": ""})
}

func bare(dir string) entries {
	return entries{file(dir+"/serve/__init__.py", ""), file(dir+"/serve/config.py", "")}
}

func TestACopyIsAnInstallationIfPythonCanImportIt(t *testing.T) {
	const lib = "/lib/python3.12/site-packages"
	tag := func(dir string) testimage.Entry { return file(dir+"/CACHEDIR.TAG", "") }
	for name, c := range map[string]struct {
		list   entries
		config python.Config
		want   string // beside the venv's
	}{
		"a venv below a name like uv's":    {list: installed("srv/builds-v2/venv" + lib), want: "srv/builds-v2/venv" + lib},
		"a prefix named as conda would":    {list: installed("opt/pkgs/py-serve-1.0-abcdef" + lib), want: "opt/pkgs/py-serve-1.0-abcdef" + lib},
		"an environment in uv's cache":     {list: append(installed("uv/x/y"+lib), tag("uv"), file("uv/x/y/pyvenv.cfg", "")), want: "uv/x/y" + lib},
		"a venv that uv has tagged":        {list: append(installed("v/extra"), tag("v"), file("v/pyvenv.cfg", "")), want: "v/extra"},
		"uv's cache, by any name":          {list: append(installed("mnt/store/a/b"), tag("mnt/store"))},
		"conda's cache, by any name":       {list: append(installed("mnt/x"+lib), file("mnt/x/info/index.json", ""), file("mnt/x/info/files", ""))},
		"an installer's egg-info":          {list: append(bare("deps"), file("deps/my_serve-1.0-py3.12.egg-info/top_level.txt", "serve\n")), want: "deps"},
		"a checkout's egg-info":            {list: append(bare("src"), file("src/my_serve.egg-info/top_level.txt", "serve\n"))},
		"beside the entry point":           {list: append(bare("app"), file("app/main.py", "")), config: python.Config{Cmd: []string{"python", "app/main.py"}}, want: "app"},
		"beside where the entry point is":  {list: append(bare("app"), file("app/run", "#!/usr/bin/env python3\n"), testimage.Symlink("bin/run", "/app/run")), config: python.Config{Env: []string{"PATH=/bin"}, Entrypoint: []string{"run"}}, want: "app"},
		"a cd in a shell command":          {list: bare("srv/api"), config: python.Config{Cmd: []string{"sh", "-c", "cd /srv && cd api && exec python -m serve"}}, want: "srv/api"},
		"uvicorn's --app-dir":              {list: bare("api"), config: python.Config{Cmd: []string{"uvicorn", "--app-dir=/api", "main:app"}}, want: "api"},
		"PYTHONPATH in a sourced script":   {list: append(bare("libs"), file("start.sh", ". /etc/env.sh\n"), file("etc/env.sh", `export PYTHONPATH="/libs:$PYTHONPATH"`)), config: python.Config{Entrypoint: []string{"/start.sh"}}, want: "libs"},
		"a bare cd in a script":            {list: append(bare("app/src"), file("app/run.sh", "cd src\n")), config: python.Config{WorkingDir: "/app", Cmd: []string{"./run.sh"}}, want: "app/src"},
		"a bare word in a script":          {list: append(bare("app/src"), file("app/run.sh", "echo src\n")), config: python.Config{WorkingDir: "/app", Cmd: []string{"./run.sh"}}},
		"a variable of the image":          {list: bare("srv/api"), config: python.Config{Env: []string{"TOP=/srv"}, Cmd: []string{"sh", "-c", "cd ${TOP}/api; python -m serve"}}, want: "srv/api"},
		"a variable's default":             {list: bare("srv/api"), config: python.Config{Cmd: []string{"sh", "-c", "cd ${TOP:-/srv}/api"}}, want: "srv/api"},
		"a script's own directory":         {list: append(bare("srv"), file("srv/run.sh", `cd "$(dirname "$0")"`)), config: python.Config{Cmd: []string{"/srv/run.sh"}}, want: "srv"},
		"a path from the script's":         {list: append(bare("srv/lib"), file("srv/run.sh", `PYTHONPATH=$(dirname "$0")/lib`)), config: python.Config{Cmd: []string{"/srv/run.sh"}}, want: "srv/lib"},
		"a path from __file__":             {list: append(bare("app/x/y"), file("app/m.py", `sys.path.insert(0, join(dirname(__file__), "x", "y"))`)), config: python.Config{Cmd: []string{"/app/m.py"}}, want: "app/x/y"},
		"a cd into a package":              {list: append(bare("app"), file("app/__init__.py", "")), config: python.Config{Cmd: []string{"sh", "-c", "cd /app; python -m main"}}, want: "app"},
		"a path with a space":              {list: append(bare("my app"), file("my app/m.py", "")), config: python.Config{Cmd: []string{"python", "/my app/m.py"}}, want: "my app"},
		"a script on the default PATH":     {list: append(bare("api"), file("usr/bin/start", "#!/bin/sh\ncd /api\n")), config: python.Config{Cmd: []string{"start"}}, want: "api"},
		"a comment in a script":            {list: append(bare("libs"), file("start.sh", "# see /libs\n")), config: python.Config{Entrypoint: []string{"/start.sh"}}},
		"sys.path in the entry point":      {list: append(bare("libs"), file("app/main.py", "sys.path.insert(0, '/libs')\n")), config: python.Config{Cmd: []string{"/app/main.py"}}, want: "libs"},
		"addsitedir, and a .pth there":     {list: append(bare("last"), file(site+"/a.pth", "import site; site.addsitedir('/more')\n"), file("more/m.py", ""), file("more/b.pth", "# more\r../last\r")), want: "last"},
		"sitecustomize":                    {list: append(bare("more"), file(site+"/sitecustomize.py", `sys.path.append("/more")`)), want: "more"},
		"the library's sitecustomize":      {list: append(bare("more"), file("lib/python3.12/os.py", ""), file("lib/python3.12/sitecustomize.py", `sys.path.append("/more")`)), want: "more"},
		"a hook that a .pth imports":       {list: append(bare("more"), file(site+"/a.pth", "import os; import hook\n"), file(site+"/hook.py", `sys.path.append("/more")`)), want: "more"},
		"another package of the same name": {list: entries{file("app/serve/__init__.py", ""), file("app/serve/other.py", "")}, config: python.Config{WorkingDir: "/app"}},
	} {
		var got []string
		for _, in := range must(survey(t, c.config, installed(site), c.list).Installations("my-serve")) {
			if in.Root() != site {
				got = append(got, in.Root())
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEditableInstallationIsFoundInItsCheckout(t *testing.T) {
	for _, dir := range []string{"srv/project", "srv/project/src", "srv/project/anything"} {
		s := survey(t, python.Config{}, bare(dir), entries{
			file(site+"/my_dist-1.0.dist-info/direct_url.json", `{"dir_info": {"editable": true}, "url": "file:///srv/project"}`),
			file(site+"/my-dist-editable.pth", "import loader"),
			file(site+"/loader.py", "install(\n    'my-dist',\n    {'serve'},\n    '/srv/project/build/cp312',\n)"),
		})
		if got := must(s.Installations("my_dist")); len(got) != 1 || got[0].Locate("serve/config.py") != dir+"/serve/config.py" {
			t.Errorf("%s: got %+v", dir, got)
		}
	}
}

func TestALoneModuleThatHidesTheInstalledOneCounts(t *testing.T) {
	s := survey(t, python.Config{WorkingDir: "/app"}, testimage.Distribution(site, "six", "1", map[string]string{"six.py": ""}), entries{file("app/six.py", "")})
	if got := must(s.Holders("six.py")); len(got) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestALoneModuleSpellsItsVersion(t *testing.T) {
	s := survey(t, python.Config{}, testimage.Distribution(site, "six", "1", map[string]string{"six.py": "__version__ = '2'\n"}))
	if got := must(s.SourceVersion(must(s.Installations("six"))[0])); got != "2" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatPythonImportsHidesASource(t *testing.T) {
	for name, hides := range map[string]bool{
		"m.so": true, "m.abi3.so": true, "m.cpython-313t-x86_64-linux-gnu.so": true, "m.pypy310-pp73-x86_64-linux-gnu.so": true, "m.cp312-win_amd64.pyd": true,
		"m/__init__.py": true, "m/__init__.pyc": true, "m/__init__.abi3.so": true,
		"m.cuda12.so": false, "m.cpu.so": false, "m/data.py": false, "m.pyc": false,
	} {
		shadows := python.Shadows{FS: fstest.MapFS{"m.py": {}, name: {}}}
		if err := shadows.Of("m.py"); (err != nil) != hides {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAZipOnThePathIsSeen(t *testing.T) {
	archive := func(name string) string {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		must(w.Create(name))
		must(0, w.Close())
		return out.String()
	}
	for want, c := range map[string]struct {
		list   entries
		config python.Config
	}{
		"deps.zip":              {entries{file("deps.zip", archive("lib/serve/a.py"))}, python.Config{Env: []string{"PYTHONPATH=/deps.zip/lib"}}},
		site + "/serve-1.egg":   {entries{file(site+"/serve-1.egg", archive("serve/a.pyc")), file(site+"/easy-install.pth", "./serve-1.egg\n")}, python.Config{}},
		"app.pyz":               {entries{file("app.pyz", "#!/usr/bin/python3\n"+archive("serve/a.py"))}, python.Config{Cmd: []string{"/app.pyz"}}},
		"bin/app":               {entries{file("bin/app", "#!/usr/bin/python3\n"+archive("serve/a.py"))}, python.Config{Cmd: []string{"app"}}},
		"bundle":                {entries{file("bundle", archive("serve/a.py"))}, python.Config{Cmd: []string{"python", "bundle"}}},
		"shiv.pyz":              {entries{file("shiv.pyz", archive("site-packages/serve/a.py"))}, python.Config{Cmd: []string{"/shiv.pyz"}}},
		"app.pex":               {entries{file("app.pex", archive(".deps/serve-1-py3-none-any.whl/serve/a.py"))}, python.Config{Cmd: []string{"/app.pex"}}},
		"x.egg":                 {entries{file("x.egg", archive("serve/a.py")), file("m.py", "EGG = 'x.egg'")}, python.Config{Cmd: []string{"python", "m.py"}}},
		"usr/lib/python312.zip": {entries{file("usr/lib/python312.zip", archive("serve/a.py"))}, python.Config{}},
		"": {
			entries{file("a.zip", archive("server/a.py")), file("b.zip", "no zip"), file("unused.zip", archive("serve/a.py"))},
			python.Config{Env: []string{"PYTHONPATH=/a.zip:/b.zip"}},
		},
	} {
		if got := must(survey(t, c.config, installed(site), c.list).ZipWith("serve")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyChangesToTheLayoutOutdateASurvey(t *testing.T) {
	s := survey(t, python.Config{}, installed(site), entries{file(site+"/a.pth", "")})
	must(s.All())
	for name, want := range map[string]bool{
		"serve/config.py": false, "serve/new.py": false, "new.py": true, "new/m.py": true, "a.pth": true, "my_serve-1.0.dist-info/METADATA": true,
	} {
		if got := s.OutdatedBy(change.Write(site+"/"+name, nil)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestANoarchRecordGetsTheNewHash(t *testing.T) {
	const meta = `{"files": ["lib/python3.12/site-packages/serve/config.py"], "paths_data": {"paths": [{"_path": "site-packages/serve/config.py", "sha256": "0"}]}}`
	s := survey(t, python.Config{}, bare(site), entries{file("opt/venv/conda-meta/serve-1.0-0.json", meta)})
	edit := change.Write(site+"/serve/config.py", []byte("x"))
	_, records, err := s.Follow([]change.Change{edit}, nil)
	if want := strings.Replace(meta, `"0"`, fmt.Sprintf(`"%x"`, edit.Content.SHA256), 1); err != nil || len(records) != 1 || string(must(records[0].Content.ReadAll())) != want {
		t.Errorf("got %+v, %v", records, err)
	}
}

func TestACondaRecordIsFoundWhereverItNamesTheFile(t *testing.T) {
	const listed, piece = `"lib/python3.12/site-packages/serve/config.py"`, 256 << 10
	files := bare(site)
	for before := range len(listed) + 2 { // the name crosses the end of the first piece that is searched, at each byte
		meta := `{"files": [` + strings.Repeat(" ", piece-len(`{"files": [`)-before) + listed + `]}`
		files = append(files, file(fmt.Sprintf("opt/venv/conda-meta/serve-%d.json", before), meta))
	}
	_, records, err := survey(t, python.Config{}, files).Follow([]change.Change{change.Remove(site + "/serve/config.py")}, nil)
	if err != nil || len(records) != len(listed)+2 {
		t.Errorf("%d of %d records changed: %v", len(records), len(listed)+2, err)
	}
}

func FuzzSurvey(f *testing.F) {
	f.Add("import hook\n../x\n", "MAPPING = {'serve': '/src/serve'}", "serve/a.py,sha256=x,1\n\"a,b\",,\n", `{"files":["a"],"paths_data":{"paths":[{"_path":"site-packages/a"}]}}`)
	f.Fuzz(func(t *testing.T, pth, hook, record, meta string) {
		s := survey(t, python.Config{Cmd: []string{"/" + site + "/hook.py"}}, bare("src"), bare(site), entries{
			file(site+"/a.pth", pth), file(site+"/hook.py", hook), file(site+"/serve-1.dist-info/RECORD", record), file("opt/venv/conda-meta/a.json", meta),
		})
		for _, in := range must(s.All()) {
			if must(s.Shipped(in)); len(in.Modules) == 0 {
				t.Fatalf("%s has no module", in.Name)
			}
		}
		if _, _, err := s.Follow([]change.Change{change.Remove(site + "/serve/a.py")}, nil); err != nil {
			t.Fatal(err)
		}
	})
}

func TestTheLibrarysZipHidesItsSources(t *testing.T) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(w.Create("ssl.pyc"))
	must(w.Create("json/__init__.py"))
	must(0, w.Close())
	shadows := python.Shadows{FS: fstest.MapFS{"lib/python3.12/os.py": {}, "lib/python3.13/os.py": {}, "lib/python312.zip": {Data: archive.Bytes()}}}
	for source, hidden := range map[string]bool{
		"lib/python3.12/ssl.py": true, "lib/python3.12/json/decoder.py": true, "lib/python3.12/socket.py": false, "lib/python3.13/ssl.py": false,
	} {
		if err := shadows.Of(source); (err != nil) != hidden {
			t.Errorf("%s: got %v, want hidden=%v", source, err, hidden)
		}
	}
}

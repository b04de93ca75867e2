package install_test

import (
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testwheel"
	"github.com/layerpatch/layerpatch/rewrite"
)

func TestAWheelGoesWherePipPutsIt(t *testing.T) {
	r := newRig(t)
	file := r.offer("a-1", "a/run.sh=#!/bin/sh", "DATA/scripts/old=#!python -u\nx\n", "DATA/headers/a.h=h", "DATA/data/share/a/doc=d", "DATA/platlib/b.py=b = 1",
		"INFO/entry_points.txt=[console_scripts]\ntool = a.cli:App.main\npip = a:pip\npip3.8 = a:pip")
	r.expect(install(file), "applied a 1 | installed")
	r.check(map[string]string{
		"a/__init__.py": "644 # a-1", "a/run.sh": "755", "b.py": "644 b = 1", "a-1.data": "",
		"/usr/local/bin/old":                  "755 #!/usr/local/bin/python3\nx\n",
		"/usr/local/bin/tool":                 "755 #!/usr/local/bin/python3\n…from a.cli import App\n…App.main()",
		"/usr/local/bin/pip3.12":              "755",
		"/usr/local/bin/pip3.8":               "",
		"/usr/local/include/python3.12/a/a.h": "644 h",
		"/usr/local/share/a/doc":              "644 d",
		"a-1.dist-info/REQUESTED":             "644",
		"a-1.dist-info/direct_url.json":       `644 …"url": "file:///a-1-py3-none-any.whl"`,
		"a-1.dist-info/RECORD":                "644 …../../../bin/old,sha256=…,27\r\n…a-1.dist-info/RECORD,,\r\n",
	})
	r.expect(uninstall("A"), "applied a 1 | uninstalled")
	r.check(map[string]string{"a": "", "b.py": "", "a-1.dist-info": "", "/usr/local/bin/tool": "", "/usr/local/share": "", "/usr/local/bin": "755"})
}

func TestNothingOfTheOldVersionStays(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1", "a/gone/x.py=", "a/turns=a file", "one.py=", "ns/__init__.py=# shared", "ns/a/x.py=", "../../../bin/old=", "../../../../../etc/passwd=x")
	r.has(site, "b-1", "ns/__init__.py=# shared")
	r.has(site, "a-0.9", "a/older.py=")
	r.add(map[string]string{
		site + "/a/gone/__pycache__/x.cpython-312.pyc": "", site + "/__pycache__/one.cpython-312.pyc": "",
		site + "/a/__pycache__/__init__.cpython-312.pyc": "", site + "/a/local.cfg": "mine",
	})
	r.offer("a-2", "a/turns/x.py=")
	r.expect(install("a==2"), "applied a 2 | replaces 1")
	r.check(map[string]string{
		"a/gone": "", "a/older.py": "", "one.py": "", "ns/a": "", "a-1.dist-info": "", "a-0.9.dist-info": "", "/usr/local/bin/old": "",
		"__pycache__/one.cpython-312.pyc": "", "a/__pycache__/__init__.cpython-312.pyc": "", "a-2.dist-info/direct_url.json": "",
		"a/turns/x.py": "644", "a/local.cfg": "644 mine", "ns/__init__.py": "644 # shared", "/etc/passwd": "644 x",
	})
}

func TestAnotherBuildOfTheSameVersionIsInstalled(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1", "a/dropped.py=")
	r.expect(install(r.offer("a-1", "a/dropped.py=")), "already a 1")
	r.expect(install(r.offer("a-1")), "applied a 1 | replaces 1")
	r.expect(install(r.offer("a-1", "a/__init__.py=# rebuilt")), "applied a 1 | replaces 1")
	r.check(map[string]string{"a/__init__.py": "644 # rebuilt"})
}

func TestAFileMayMoveBetweenPackages(t *testing.T) {
	r := newRig(t)
	r.has(site, "z-1", "lib/core.py=# old")
	r.expect(install(r.offer("a-1", "lib/core.py=# new"), r.offer("z-2")), "applied a 1", "applied z 2")
	r.check(map[string]string{"lib/core.py": "644 # new"})
}

func TestAFileOfAnotherPackageIsNotOverwritten(t *testing.T) {
	r := newRig(t)
	r.has(site, "gui-1", "cv2/__init__.py=# gui", "ns/__init__.py=")
	r.add(map[string]string{"usr/local/conda-meta/ninja-1-0.json": `{"files": ["bin/ninja"]}`, "usr/local/bin/ninja": "\x7fELF"})
	headless := r.offer("headless-1", "cv2/__init__.py=# headless", "ns/__init__.py=")
	r.expect(install(headless), "conflict headless | …cv2/__init__.py, which belongs to gui")
	r.expect(install(r.offer("b-1", "DATA/scripts/ninja=")), "conflict b | …conda package of /usr/local/conda-meta/ninja-1-0.json")
	r.expect(install(r.offer("c-1", "DATA/scripts/python3=")), "conflict c | …Python itself")
	r.expect(install(r.offer("d-1", "x.py=1"), r.offer("e-1", "x.py=2")), "conflict e | …belongs to d")
	r.expect(install(r.offer("f-1", "cv2=a file")), "conflict f | …a directory is in the way")
	r.expect(install(r.offer("g-1", "gui/__init__.py/x=")), "conflict g | …not a directory")
	r.expect(rewrite.Packages{Install: []string{headless}, Uninstall: []string{"gui"}}, "applied gui 1 | uninstalled", "applied headless 1")
}

func TestACondaPackageTakesItsRecordWithIt(t *testing.T) {
	r := newRig(t)
	r.add(map[string]string{
		site + "/a/__init__.py": "", site + "/a/old.py": "", site + "/a-1-py3.12.egg-info/PKG-INFO": "Name: a\nVersion: 1\n", "usr/local/lib/liba.so": "\x7fELF",
		"usr/local/conda-meta/py-a-1-0.json": strings.ReplaceAll(`{"files": ["lib/liba.so", "S/a/__init__.py", "S/a/old.py", "S/a-1-py3.12.egg-info/PKG-INFO"]}`, "S/", "lib/python3.12/site-packages/"),
	})
	r.expect(install(r.offer("a-2")), "applied a 2 | replaces 1")
	r.check(map[string]string{"/usr/local/conda-meta/py-a-1-0.json": "", "/usr/local/conda-meta": "755", "a/old.py": "", "a-1-py3.12.egg-info": "", "/usr/local/lib/liba.so": "644"})
}

func TestWhatListsNoFilesIsAConflict(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1")
	delete(r.files, site+"/a-1.dist-info/RECORD")
	r.add(map[string]string{site + "/bare/__init__.py": ""})
	r.expect(install(r.offer("a-2")), "conflict a 1 | …has no list of its files")
	r.expect(uninstall("bare"), "conflict …has no metadata")
}

func TestAWrongHashOrRecordIsAnError(t *testing.T) {
	r := newRig(t)
	file, zeros := r.offer("a-1"), strings.Repeat("0", 64)
	r.expect(install(strings.TrimSuffix(r.index.IndexURL, "simple")+"files/"+file+"#sha256="+zeros), "error: …wrong hash")
	r.expect(install(r.write("r.txt", "a==1 --hash=sha256:"+zeros)), "error: …wrong hash")
	files := testwheel.Files(file, map[string]string{"a.py": "1"})
	files["a.py"] = "2"
	r.expect(install(r.write(file, string(testwheel.Zip(files)))), `error: …"a.py": it does not have the hash`)
}

func TestAWheelWhoseFilesWereChangedIsInstalledAgain(t *testing.T) {
	for _, damage := range []func(files map[string]string){
		func(files map[string]string) { files[site+"/a/x.py"] = "x = 2" },
		func(files map[string]string) { files[site+"/a/x.so"] = "short" },
		func(files map[string]string) { delete(files, site+"/a/x.so") },
	} {
		r := newRig(t)
		files := []string{"a/x.py=x = 1", "a/x.so=compiled"}
		r.has(site, "a-1", files...)
		damage(r.files)
		r.expect(install(r.offer("a-1", files...)), "applied a 1 | replaces 1")
	}
}

func TestALinkOutOfTheEnvironmentIsNotFollowed(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1")
	delete(r.files, site+"/a/__init__.py")
	r.add(map[string]string{
		site + "/a": "-> /src/a", site + "/b": "-> /src/a", "src/a/__init__.py": "# mine",
		"usr/local/man": "-> share/man", "usr/local/share/man/other.1": "",
	})
	r.expect(uninstall("a"), "conflict a 1 | a link leads …to /src/a/__init__.py")
	r.expect(install(r.offer("b-1")), "conflict b | a link leads …to /src/a/__init__.py")
	r.expect(install(r.offer("c-1", "DATA/data/man/c.1=")), "applied c 1")
}

func TestAStaleExtensionWouldHideASource(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1")
	r.add(map[string]string{site + "/a/x.cpython-312-x86_64-linux-gnu.so": "", site + "/a/y.cpython-311-x86_64-linux-gnu.so": ""})
	r.expect(install(r.offer("a-2", "a/x.py=")), "conflict a 1 | Python would import …/a/x.cpython-312")
	set, err := rewrite.Load(r.write("s.yaml", "version: 1\nrules: [{name: d, delete: /"+site+"/a/x.cpython-312-x86_64-linux-gnu.so}]"), rewrite.LoadOptions{Dir: r.dir})
	r.must(err)
	r.before = set.Rules
	r.expect(install(r.offer("a-3", "a/x.py=", "a/y.py=", "a/z.py=", "a/z.abi3.so=")), "applied", "applied a 3")
}

func TestTwoBuildsOfOneNameAreRefused(t *testing.T) {
	r := newRig(t)
	file := r.offer("a-1")
	r.expect(install(file, testwheel.Write(t.TempDir(), file, nil)), "error: two different wheels are named")
	r.expect(install(file, file), "applied a 1")
}

func TestAWheelMayNotUndoARuleOnAnAbsolutePath(t *testing.T) {
	const undone = "conflict a 2 | it lacks the fix of the earlier rule fix"
	for rule, want := range map[string][]string{
		`replace: {file: /` + site + `/a/__init__.py, old: a-1, new: fixed}`: {"applied", undone, "applied b 1"},
		`delete: /` + site + `/a/__init__.py`:                                {"applied", undone, "applied b 1"},
		`delete: /` + site + `/b`:                                            {"applied", "applied a 2", "applied b 1"},
	} {
		r := newRig(t)
		r.has(site, "a-1", "a/more.py")
		r.add(map[string]string{site + "/b/__init__.py": "# without metadata\n"})
		set, err := rewrite.Load(r.write("set.yaml", "version: 1\nrules: [{name: fix, "+rule+"}]"), rewrite.LoadOptions{Dir: r.dir})
		r.must(err)
		r.before = set.Rules
		r.expect(install(r.offer("a-2"), r.offer("b-1")), want...)
	}
}

func TestReplacingAPackageLosesNoPatchUnseen(t *testing.T) {
	r := newRig(t)
	r.has(site, "a-1")
	r.has(site, "b-1")
	set, err := rewrite.Load(r.write("fix.diff", "--- a/a/__init__.py\n+++ b/a/__init__.py\n@@ -1 +1 @@\n-# a-1\n+# fixed\n"), rewrite.LoadOptions{Dir: r.dir})
	r.must(err)
	r.before = set.Rules
	r.expect(install(r.offer("a-2")), "applied a 1", "conflict a 2 | it lacks the fix of the earlier rule fix")
	r.expect(install(r.offer("b-2")), "applied a 1", "applied b 2")
	r.expect(install(r.offer("a-2")), "already a 1", "conflict a 2 | it lacks the fix of the earlier rule fix")
	r.logs.Reset()
	r.before = nil
	r.expect(install(r.offer("a-2"), r.offer("b-3")), "applied a 2", "applied b 3")
	if logs := r.logs.String(); strings.Count(logs, "goes with") != 1 || !strings.Contains(logs, `fix\" goes with a 1`) {
		t.Error(logs)
	}
}

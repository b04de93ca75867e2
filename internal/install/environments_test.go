package install_test

import (
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testwheel"
)

const (
	venv = "opt/venv/lib/python3.12/site-packages"
	dpkg = "usr/lib/python3/dist-packages"
)

func (r *rig) addVenv(settings string) {
	r.add(map[string]string{
		"opt/venv/pyvenv.cfg": "home = /usr/local/bin\nversion = 3.12.4\n" + settings, venv + "/_virtualenv.py": "",
		"opt/venv/bin/python": "-> /usr/local/bin/python3", "opt/venv/bin/python3": "-> python",
	})
	r.config.Env = []string{"PATH=/opt/venv/bin:/usr/local/bin"}
}

func (r *rig) addDebian() {
	r.add(testwheel.Python("usr", "3.11.2"))
	delete(r.files, "usr/lib/python3.11/site-packages/README.txt")
	r.add(map[string]string{
		"usr/lib/python3.11/site.py": "# dist-packages", "usr/bin/python3": "-> python3.11", "usr/bin/python3.11": "\x7fELF",
		dpkg + "/a/__init__.py": "", dpkg + "/a-1.egg-info/PKG-INFO": "Name: a\nVersion: 1\n",
		dpkg + "/b-1.egg-info/PKG-INFO": "Name: b\nVersion: 1\n", dpkg + "/b-1.egg-info/requires.txt": "[:python_version < '3.12']\na<3\n\n[test]\na<2\n",
	})
}

func TestAnUpgradeReachesEveryEnvironmentAndANewPackageTheFirst(t *testing.T) {
	r := newRig(t)
	r.addVenv("")
	r.addDebian()
	r.has(venv, "a-1")
	r.has("app/deps", "a-1")
	r.offer("a-2", "Requires-Dist: c; python_version < '3.12'", "INFO/entry_points.txt=[console_scripts]\na = a:main")
	r.offer("c-1")
	r.offer("d-1", "DATA/headers/d.h=")
	r.expect(install("a==2", "c==1", "d==1"),
		"applied a 2 /usr/local/lib/python3.11/dist-packages | hides 1 in /usr/lib/python3/dist-packages", "applied c 1 /usr/local/lib/python3.11/dist-packages",
		"applied a 2 /"+venv, "applied c 1 /"+venv, "applied d 1 /"+venv, "applied a 2 /app/deps")
	r.check(map[string]string{
		"a": "", "/" + dpkg + "/a-1.egg-info": "755", "/opt/venv/include/site/python3.12/d/d.h": "644",
		"/usr/local/bin/a": "755 #!/usr/bin/python3.11\n", "/opt/venv/bin/a": "755 #!/opt/venv/bin/python\n", "/app/deps/bin/a": "755 #!/opt/venv/bin/python\n",
	})
	r.expect(into(install("d==1"), "/usr/local"), "applied d 1 |")
	r.expect(into(install(r.offer("a-3")), "/usr/bin/python3"), "conflict a 2 …b 1 needs a<3")
	r.expect(into(uninstall("b"), "/usr/bin/python3"), "conflict b 1 …system's package manager")
	r.expect(into(install("d==1"), "/opt/none"), "conflict …no CPython 3 was found at /opt/none")
}

func TestAVenvSeesThePackagesOfItsBase(t *testing.T) {
	r := newRig(t)
	r.addVenv("include-system-site-packages = true\n")
	r.has(site, "a-1")
	r.has(venv, "b-1", "Requires-Dist: a<3")
	r.expect(install(r.offer("a-3")), "conflict a 1 | b 1 needs a<3")
	r.expect(install(r.offer("a-2")), "applied a 2 | replaces 1")
	r.expect(noDeps(install("a==3")), "applied a 3 | replaces 2")
	r.expect(into(install(r.offer("a-2.1")), "/opt/venv"), "applied a 2.1 /"+venv+" | hides 3")
}

func TestWhatComesEarlierOnThePathIsUpgradedOrAConflict(t *testing.T) {
	r := newRig(t)
	const user = "home/me/.local/lib/python3.12/site-packages"
	r.config.User, r.config.Env = "1000:1000", []string{"PYTHONPATH=/src"}
	r.add(map[string]string{"etc/passwd": "me:x:1000:1000::/home/me:/bin/sh\n", "src/b/__init__.py": "", "src/c/__init__.py": "", "src/c.egg-info/PKG-INFO": "Name: c\nVersion: 1", "src/c.egg-info/top_level.txt": "c"})
	r.has(user, "a-1")
	r.expect(install(r.offer("a-2", "DATA/scripts/a=")), "applied a 2 /"+user)
	r.check(map[string]string{"/home/me/.local/bin/a": "755"})
	r.expect(install(r.offer("b-1")), "conflict b | Python would import /src/b/__init__.py")
	r.expect(install(r.offer("c-2")), "conflict c 1 /src | …no list of its files")
}

func TestAnEditableInstallationLeavesItsCheckout(t *testing.T) {
	r := newRig(t)
	r.add(map[string]string{
		site + "/a.pth": "/src\n", site + "/a-1.dist-info/METADATA": "Name: a\nVersion: 1\n", site + "/a-1.dist-info/RECORD": "a.pth,,\n",
		"src/a/__init__.py": "# mine", "src/a.egg-info/PKG-INFO": "Name: a\nVersion: 1\n",
	})
	r.expect(install(r.offer("a-2")), "applied a 2 | replaces 1")
	r.check(map[string]string{"a.pth": "", "/src/a/__init__.py": "644 # mine"})
}

func TestFedoraKeepsCompiledPackagesInLib64(t *testing.T) {
	r := newRig(t)
	r.files = map[string]string{
		"usr/bin/python3": "-> python3.9", "usr/bin/python3.9": "\x7fELF", "usr/lib64/python3.9/os.py": "", "usr/lib64/python3.9/site.py": "# RPM_BUILD_ROOT",
		"usr/lib64/python3.9/_sysconfigdata__linux_x86_64-linux-gnu.py": "'abs_srcdir': '/builddir/build/BUILD/Python-3.9.18'",
		"lib64": "-> usr/lib64", "usr/lib64/libc.so.6": "\x7fELF\x00GNU C Library (GNU libc) stable release version 2.34.\n",
	}
	r.has("usr/lib/python3.9/site-packages", "a-1")
	r.expect(install(r.offer("a-2", "Requires-Python: >=3.9.2"), r.offer("b-1-cp39-cp39-manylinux_2_34_x86_64")),
		"applied a 2 /usr/local/lib/python3.9/site-packages | hides 1", "applied b 1 /usr/local/lib64/python3.9/site-packages")
}

func TestWheelsFitTheImagesPythonAndLibc(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"cp312-cp312-manylinux_2_28_x86_64":  nil,
		"cp312-cp312-musllinux_1_2_x86_64":   {"usr/bin/ldd": "", "lib/ld-musl-x86_64.so.1": "\x7fELF", "lib/apk/db/installed": "P:musl\nV:1.2.5-r0\n"},
		"cp38-abi3-manylinux2014_x86_64":     {"usr/bin/ldd": "echo 'ldd (Ubuntu GLIBC 2.27-3ubuntu1) 2.27'"},
		"py3-none-any":                       {"usr/bin/ldd": ""},
		"cp313-cp313t-manylinux_2_28_x86_64": {"usr/local/bin/python3": "-> python3.13t", "usr/local/bin/python3.13t": "\x7fELF", "usr/local/lib/python3.13t/os.py": ""},
	} {
		r := newRig(t)
		r.add(files)
		for _, tags := range []string{
			"cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-manylinux_2_39_x86_64", "cp312-cp312-musllinux_1_2_x86_64", "cp38-abi3-manylinux2014_x86_64",
			"cp313-cp313t-manylinux_2_28_x86_64", "cp312-cp312-manylinux_2_28_aarch64", "py3-none-any",
		} {
			r.offer("a-1-"+tags, "DATA/data/tags="+tags)
		}
		r.expect(install("a==1"), "applied a 1")
		r.check(map[string]string{"/usr/local/tags": "644 " + want})
	}
}

func TestWhatDoesNotFitIsAConflictThatSaysWhatWould(t *testing.T) {
	r := newRig(t)
	r.expect(install(r.offer("a-1-cp311-cp311-linux_x86_64")), "conflict a | …cp312-cp312-manylinux_2_36_x86_64 would. There is cp311-cp311-linux_x86_64")
	r.expect(install("a==2"), "conflict a | no index has a wheel of a==2, only of 1; …pip wheel --no-deps 'a==2'")
	r.expect(install(r.offer("b-1", "Requires-Python: >=3.12.5")), "conflict b | …needs Python >=3.12.5, and /usr/local/bin/python3 is 3.12.4")
	r.expect(install(r.offer("c-1"), r.offer("c-2")), "conflict c | …one version")
}

func TestAPythonThatCannotBeToldIsAConflict(t *testing.T) {
	r := newRig(t)
	r.config.Env = []string{"PATH=/root/.pyenv/shims:/usr/local/bin"}
	r.add(map[string]string{"root/.pyenv/shims/python3": "#!/bin/bash\n"})
	r.has("opt/old/lib/python2.7/site-packages", "b-1")
	r.expect(install(r.offer("a-1")), "conflict …name one with --python")
	r.expect(install(r.offer("b-2")), "conflict b 1 …no CPython 3 for /opt/old")
}

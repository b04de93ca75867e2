package place_test

import (
	"archive/zip"
	"strings"
	"testing"
)

func TestAFileThatPythonWouldTakeFromElsewhereIsRefused(t *testing.T) {
	var egg strings.Builder
	w := zip.NewWriter(&egg)
	must(w.Create("helper/limits.py"))
	must(w.Create("utils.py"))
	must(0, w.Close())
	zipped := loose(files{site + "/easy-install.pth": "./helper.egg\n", site + "/helper.egg": egg.String()})
	library := func(version string) entries {
		dir := "usr/lib/python" + version
		return loose(files{dir + "/os.py": "", dir + "/serve/__init__.py": "", dir + "/serve/config.py": one})
	}
	runAll(t, installed(site, "serve", files{"config.py": one}), map[string]trial{
		"only in a zip":           {image: zipped, diff: edits("serve/config.py", "libs/helper/limits.py"), says: list("helper.egg", "cannot be patched")},
		"a namesake in a zip":     {image: zipped, diff: edits("serve/config.py", "other/utils.py"), want: list("~/serve/config.py"), skipped: list("other/utils.py")},
		"compiled as a whole":     {image: loose(files{site + "/helper.abi3.so": binary}), diff: edits("serve/config.py", "src/helper/limits.py"), says: list("compiled into", "helper.abi3.so")},
		"only as bytecode":        {image: loose(files{site + "/six.pyc": binary}), diff: edits("serve/config.py", "six.py"), says: list("compiled into", "six.pyc")},
		"in the standard library": {image: library("3.12"), diff: edits("serve/config.py"), says: list("Python imports /usr/lib/python3.12/serve/config.py")},
		"in another Python's":     {image: library("3.9"), diff: edits("serve/config.py"), want: list("~/serve/config.py")},
		"hidden by a new package": {diff: edits("serve/config.py") + adds("serve/config/__init__.py"), says: list("hidden by the package config/")},
	})
}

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
	runAll(t, installed(site, "serve", files{"config.py": one}), map[string]trial{
		"only in a zip":           {image: zipped, diff: edits("serve/config.py", "libs/helper/limits.py"), says: list("helper.egg", "cannot be patched")},
		"a namesake in a zip":     {image: zipped, diff: edits("serve/config.py", "other/utils.py"), want: list("~/serve/config.py"), skipped: list("other/utils.py")},
		"compiled as a whole":     {image: loose(files{site + "/helper.abi3.so": binary}), diff: edits("serve/config.py", "src/helper/limits.py"), says: list("compiled into", "helper.abi3.so")},
		"only as bytecode":        {image: loose(files{site + "/six.pyc": binary}), diff: edits("serve/config.py", "six.py"), says: list("compiled into", "six.pyc")},
		"hidden by a new package": {diff: edits("serve/config.py") + adds("serve/config/__init__.py"), says: list("hidden by the package config/")},
	})
}

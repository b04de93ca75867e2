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
		"hidden by a new package": {diff: edits("serve/config.py") + adds("serve/config/__init__.py"), says: list("hidden by the package config/")},
	})
}

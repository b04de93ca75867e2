//go:build linux

package disk

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

func TestARootIsKnownByWhatItHolds(t *testing.T) {
	store := fill(t.TempDir(), map[string]string{"python": ""})
	for name, c := range map[string]struct {
		files map[string]string
		root  bool
	}{
		"a system":                    {map[string]string{"etc/os-release": "", "venv/pyvenv.cfg": "", "venv/bin/python": "-> STORE/python"}, true},
		"a venv":                      {map[string]string{"pyvenv.cfg": "", "usr/x": "", "etc/os-release": ""}, false},
		"a project with a home":       {map[string]string{"home/views.py": ""}, false},
		"a project, by its link":      {map[string]string{"opt/adam.py": "", ".venv/pyvenv.cfg": "", ".venv/bin/python": "-> STORE/python"}, false},
		"a project, by its script":    {map[string]string{"usr/x.py": "", ".venv/pyvenv.cfg": "", ".venv/bin/activate": "VIRTUAL_ENV='HERE/.venv'"}, false},
		"a copied venv":               {map[string]string{"app/env/pyvenv.cfg": "", "app/env/bin/activate": `export VIRTUAL_ENV="/app/env"`, "app/env/bin/python": "-> STORE/python"}, true},
		"a link that leads inside":    {map[string]string{"srv/current": "-> /srv/v2", "srv/v2/main.py": ""}, true},
		"an installation, no links":   {map[string]string{"opt/app/main.py": ""}, true},
		"a link outside of any venv ": {map[string]string{"usr/lib/x": "-> STORE/python"}, true},
	} {
		dir := must(filepath.EvalSymlinks(t.TempDir()))
		for path, content := range c.files {
			c.files[path] = strings.NewReplacer("STORE", store, "HERE", dir).Replace(content)
		}
		if got := must(Open(fill(dir, c.files))).Top == "."; got != c.root {
			t.Errorf("%s: a root is %t", name, got)
		}
	}
}

func TestLstatAndReadLinkLeadWhereResolveDoes(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	d := must(Open(fill(dir, map[string]string{"etc/os-release": "", "opt/a": "", "inside": "-> /opt/a", "by-host": "-> " + dir + "/opt/a"})))
	for _, name := range []string{"inside", "by-host"} {
		walked, _, err := rootpath.Walk(".", name, func(dir, elem string) (string, string, error) {
			child := rootpath.Join(dir, elem)
			if info, err := d.Lstat(child); err == nil && info.Mode().Type() == fs.ModeSymlink {
				return child, must(d.ReadLink(child)), nil
			}
			return child, "", nil
		})
		if resolved := must(d.Resolve(name)); err != nil || walked != resolved || resolved != "opt/a" {
			t.Errorf("%s leads to %s, %v and resolves to %s", name, walked, err, resolved)
		}
	}
}

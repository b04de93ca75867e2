//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

func TestLimitsOfSites(t *testing.T) {
	l := newLab(t)
	const config = "PORT = 80\nRETRIES = 1\n"
	for _, c := range []struct {
		name, site      string
		sites, packages int
		shared          bool // every site has the same packages
	}{
		{"venvs", "opt/venv%d/lib/python3.12/site-packages", 400, 100, true},
		{"bazel", "app/main.runfiles/pip_%d/site-packages", 10_000, 1, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.shared {
				skipSlowLimit(t)
			}
			var entries []testimage.Entry
			for i := range c.sites * c.packages {
				number := i
				if c.shared {
					number %= c.packages
				}
				name := fmt.Sprint("p", number)
				content := map[string]string{name + "/__init__.py": "", name + "/config.py": config}
				entries = append(entries, testimage.Distribution(fmt.Sprintf(c.site, i/c.packages), name, "1.0", content)...)
			}
			f, patch, dst := forge{t, scratch(t)}, filepath.Join(scratch(t), "fix.diff"), "oci:"+scratch(t)
			writeFile(t, patch, "--- a/p0/config.py\n+++ b/p0/config.py\n@@ -1,2 +1,2 @@\n PORT = 80\n-RETRIES = 1\n+RETRIES = 3\n")
			l.capped(t, "apply", "--quiet", "--cache-dir", scratch(t), "--patch", patch, f.finish(f.image(ending(entries...))), dst).ok(t)
			l.capped(t, "check", "--cache-dir", scratch(t), "--patch", patch, dst).ok(t)
		})
	}
}

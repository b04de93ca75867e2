//go:build e2e

package e2e

import (
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestActionSyncsACheckout(t *testing.T) {
	l := newLab(t)
	src, dst := l.push(t, fixture.Tiny()), l.ref("synced:1")
	j := l.newJob(t, t.TempDir())
	site := "/" + fixture.Tiny().SitePackages + "/"
	installed := func(image, name string) string { return l.layerpatch(t, "cat", image, site+name).ok(t) }
	const edited = "edited = True\n"
	writeFile(t, j.workspace+"/my checkout/pyproject.toml", "[project]\nname = 'torch'\n")
	writeFile(t, j.workspace+"/my checkout/torch/__init__.py", installed(src, "torch/__init__.py"))
	writeFile(t, j.workspace+"/my checkout/torch/new.py", edited)
	l.in(t, j.workspace+"/my checkout", "git", "init", "-q").ok(t)

	j.exits(t, 0, inputs{"source": src, "destination": dst, "sync": "my checkout\r\n"})
	wantText(t, j.summary(t), "sync-torch applied torch 2.10.0")
	wantText(t, installed(dst, "torch/new.py"), edited)
}

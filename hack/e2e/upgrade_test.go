//go:build e2e

package e2e

import (
	"maps"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestUpstreamDiffsGiveTheNewerRelease(t *testing.T) {
	l := newLab(t)
	site := fixture.Older().SitePackages
	src, dst := l.push(t, fixture.Older()), l.ref("upgraded:latest")
	older, newer := l.unpack(t, src), l.unpack(t, l.push(t, fixture.Newer()))

	var patches []string
	for _, u := range fixture.Upgrades() {
		patches = append(patches, "-p", gitDiff(t, l, u.Package, sources(t, older, site, u.Package), sources(t, newer, site, u.Package)))
	}
	l.layerpatch(t, append([]string{"apply", src, dst}, patches...)...).ok(t)
	l.layerpatch(t, append([]string{"check", dst}, patches...)...).ok(t)
	patched := l.unpack(t, dst)

	for _, u := range fixture.Upgrades() {
		t.Run(u.Package, func(t *testing.T) {
			got, want := sources(t, patched, site, u.Package), sources(t, newer, site, u.Package)
			if !maps.Equal(got, want) {
				t.Errorf("the patched %s is not %s; what is left to do:\n%s", u.Older, u.Newer, readFile(t, gitDiff(t, l, u.Package, got, want)))
			}
			l.python(t, patched, "-c", "import "+u.Package).ok(t)
		})
	}
	// This version is a constant in the code, so stale bytecode would give the old one.
	version := func(root rootfs) string {
		return l.python(t, root, "-c", "import requests; print(requests.__version__)").ok(t)
	}
	if got, want := version(patched), version(newer); got != want {
		t.Errorf("requests runs as %s, want %s", got, want)
	}
}

// sources returns a package's Python files, by their path from site-packages.
func sources(t *testing.T, root rootfs, site, pkg string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for name := range root.files {
		if strings.HasPrefix(name, path.Join(site, pkg)+"/") && path.Ext(name) == ".py" {
			files[strings.TrimPrefix(name, site+"/")] = root.read(t, name)
		}
	}
	return files
}

// gitDiff returns a file with the diff between two sets of sources, as git would
// write it in a repository that keeps them under src/.
func gitDiff(t *testing.T, l *lab, name string, from, to map[string]string) string {
	t.Helper()
	dir := scratch(t)
	for side, files := range map[string]map[string]string{"a": from, "b": to} {
		for name, content := range files {
			writeFile(t, filepath.Join(dir, side, "src", name), content)
		}
	}
	git := func(side string, args ...string) string {
		repo := []string{"--git-dir", filepath.Join(dir, "git"), "--work-tree", filepath.Join(dir, side)}
		return l.tool(t, "git", append(repo, args...)...).ok(t)
	}
	git("a", "init", "--quiet")
	git("a", "add", "--all")
	old := strings.TrimSpace(git("a", "write-tree"))
	git("b", "read-tree", "--empty")
	git("b", "add", "--all")
	text := git("b", "diff", "--cached", old)
	if text == "" {
		t.Fatalf("%s has no change to apply", name)
	}
	file := filepath.Join(dir, name+".diff")
	writeFile(t, file, text)
	return file
}

//go:build e2e

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestDirPatchesACondaEnvironmentButNotItsPackageCache(t *testing.T) {
	l := newLab(t)
	dir := scratch(t)
	env, packages := filepath.Join(dir, "env"), filepath.Join(dir, "pkgs")
	must(t, fixture.TorchEnv().Install(t.Context(), env, packages))
	site := "env/" + fixture.TorchEnvSitePackages

	info, err := os.Stat(filepath.Join(dir, site, fixture.PickleFile))
	must(t, err)
	if info.Sys().(*syscall.Stat_t).Nlink < 2 {
		t.Fatal("micromamba did not hardlink torch from its package cache")
	}
	must(t, syscall.Setxattr(filepath.Join(dir, site, fixture.PickleFile), "user.origin", []byte("conda"), 0))
	must(t, os.Chown(filepath.Join(dir, site, fixture.RegistrationFile), 1000, 100))

	// The listings cover the package cache too.
	before := listLive(t, dir)
	l.layerpatch(t, "check", "dir:"+env).exits(t, 1)
	l.report(t, "apply", "dir:"+env).wantTorch(t, "applied", "applied")
	after := listLive(t, dir)
	wantOnlyPatched(t, before, after, site, fixture.RegistrationFile, fixture.PickleFile)

	l.report(t, "apply", "dir:"+env).wantTorch(t, "already", "already")
	if again := listLive(t, dir); !maps.Equal(again.files, after.files) {
		t.Errorf("a second apply changed %v", diff(after, again))
	}
	wantFaults(t, decode[faults](t, l.tool(t, env+"/bin/python", "-c", probeSource(t)).ok(t)), faults{})
}

// listLive lists a directory that is about to change in place. It sets the
// package records aside for later reading, and ignores the times of
// directories, which move when a file in them is replaced.
func listLive(t *testing.T, dir string) rootfs {
	t.Helper()
	root := list(t, dir)
	aside := scratch(t)
	for name, f := range root.files {
		if f.mode.IsDir() {
			root.files[name] = file{attributes: f.attributes}
		} else if filepath.Base(name) == "RECORD" || filepath.Base(filepath.Dir(name)) == "conda-meta" {
			writeFile(t, filepath.Join(aside, name), root.read(t, name))
		}
	}
	root.dir = aside
	return root
}

package store_test

import (
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/store"
)

func TestASlipIsNotTakenForARegistry(t *testing.T) {
	for advice, slips := range map[string][]string{
		"looks like a path": {"mine.tar", "mine.TGZ", "mine.tar.gz", "mine.tar:app:1", "build/x/mine.tar", "/tmp/mine", "./mine.tar", "../mine", "~/mine"},
		"Podman's socket":   {"containers-storage:mine"},
		"oci:DIR":           {"dir:mine", "sif:mine", "tarball:mine", "ostree:mine"},
	} {
		for _, slip := range slips {
			if _, err := store.ParseRef(slip); err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "mine") {
				t.Errorf("%s: got %v, want %q and no echo", slip, err, advice)
			}
		}
	}
	for _, name := range []string{"app", "sif", "app:1.tar", "registry.example/a.tar", "localhost/a.tar", "host:5000/a.tgz:1", "docker://a.tar", "docker://sif:1"} {
		if ref, err := store.ParseRef(name); err != nil || ref.Transport != store.Registry {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

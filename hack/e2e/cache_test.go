//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// wantWarm checks that a cache holds a private scan of each of bulkyImage's layers, and that they serve.
func (w *workplace) wantWarm(t *testing.T, clean string) {
	t.Helper()
	w.wantReadAtMost(t, clean, 0)
}

func (w *workplace) wantReadAtMost(t *testing.T, clean string, most int64) {
	t.Helper()
	got := decode[struct {
		Destination struct{ Digest string }
		BytesRead   *int64
	}](t, w.layerpatch(t, "apply", w.src, w.ref("warm:latest"), "--report", "-").ok(t))
	if got.Destination.Digest != clean || *got.BytesRead > most {
		t.Errorf("read %d bytes and gave %s, want at most %d and %s", *got.BytesRead, got.Destination.Digest, most, clean)
	}
	wantPrivate(t, w.cache)
}

func wantPrivate(t *testing.T, cache string) {
	t.Helper()
	files := filesBelow(t, cache)
	if len(files) == 0 {
		t.Errorf("nothing is in %s", cache)
	}
	for path, info := range files {
		if mode := info.Mode(); mode != 0o600 && mode != os.ModeDir|0o700 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	}
}

func (w *workplace) cached(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(w.cache, "scans", pattern))
	must(t, err)
	return files
}

func TestCacheServesEightProcesses(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	// In the smaller cache, each process drops the scans that the others are using.
	for round, size := range []string{"1MB", "1GB"} {
		var all []*process
		for i := range 8 {
			all = append(all, launch(t, w.command(t, "layerpatch", "apply", "--cache-size", size, w.src, w.ref(fmt.Sprintf("patched%d:%d", round, i)))))
		}
		for _, p := range all {
			p.wait(t).gives(t, clean)
		}
	}
	w.wantWarm(t, clean)
	if files := w.cached(t, "*"); len(files)-len(w.cached(t, "*.note.scan")) != 3 {
		t.Errorf("the cache holds %q, want a scan for each of three layers", files)
	}
}

func TestCacheSurvivesAKilledWriter(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	p := midScan(t, w)
	must(t, p.cmd.Process.Kill())
	p.wait(t).exits(t, -1)
	wantPrivate(t, w.cache)

	w.layerpatch(t, "apply", w.src, w.ref("patched:latest")).gives(t, clean)
	// The killed run read the small layers through a proxy, so this registry has to show that it has them.
	layers := w.manifest(t, w.src).Layers
	w.wantReadAtMost(t, clean, layers[1].Size+layers[2].Size)
	w.layerpatch(t, "cache", "prune").ok(t)
	if files := w.cached(t, "*"); len(files) > 0 {
		t.Errorf("prune has left %q", files)
	}
}

func TestCacheMendsADamagedEntry(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	w.layerpatch(t, "inspect", w.src).ok(t)
	layers := w.manifest(t, w.src).Layers
	torch, other := w.cached(t, "*"+layers[1].Digest.Hex+"*")[0], w.cached(t, "*"+layers[2].Digest.Hex+"*")[0]
	whole := readFile(t, torch)
	flipped := func(at int) string { return whole[:at] + string([]byte{whole[at] ^ 1}) + whole[at+1:] }
	for damage, content := range map[string]string{
		"empty":                "",
		"cut":                  whole[:len(whole)/2],
		"zeros":                string(make([]byte, len(whole))),
		"longer":               whole + "more",
		"a bit of content":     flipped(100),
		"a bit of the index":   flipped(len(whole) - 100),
		"a bit of the footer":  flipped(len(whole) - 5),
		"another layer's scan": readFile(t, other),
	} {
		t.Run(damage, func(t *testing.T) {
			writeFile(t, torch, content)
			for _, marks := range w.cached(t, "*.note.scan") { // with which the damaged content would not be read
				must(t, os.Remove(marks))
			}
			w.layerpatch(t, "apply", w.src, w.ref("patched:latest")).gives(t, clean)
			if readFile(t, torch) == content { // a new entry has other random samples than the first
				t.Error("the entry is still damaged")
			}
			w.wantWarm(t, clean)
		})
	}
}

func TestCacheIsNotNeeded(t *testing.T) {
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	other := anotherRegistry(t)
	for i, c := range []struct{ name, setup string }{
		{"a disk that fills", `mount -t tmpfs -o size=256k none "$TMPDIR"; export LAYERPATCH_CACHE_DIR="$TMPDIR"`},
		{"a full disk", `mount -t tmpfs -o size=4k none "$TMPDIR"; echo >"$TMPDIR/rest"; export LAYERPATCH_CACHE_DIR="$TMPDIR"`},
		{"no inodes", `mount -t tmpfs -o nr_inodes=1 none "$TMPDIR"; export LAYERPATCH_CACHE_DIR="$TMPDIR"`},
		{"a read-only home", `mount -t tmpfs -o ro none "$HOME"; unset LAYERPATCH_CACHE_DIR`},
		{"nowhere to write", `mount -t tmpfs -o ro none "$HOME"; export TMPDIR="$HOME"; unset LAYERPATCH_CACHE_DIR`},
	} {
		t.Run(c.name, func(t *testing.T) {
			dst := fmt.Sprintf("%s/patched%d:latest", other, i)
			got := w.tool(t, "unshare", "--mount", "sh", "-ec", c.setup+`; exec layerpatch apply "$@"`, "sh", w.src, dst)
			got.gives(t, clean)
			wantText(t, got.stderr, "cannot write to the cache")
			wantIntact(t, dst, clean)
		})
	}
}

func TestCacheAndCommandsWorkWithoutRoot(t *testing.T) {
	const nobody = 65534
	w := newWorkplace(t)
	clean := w.cleanDigest(t, w.src)
	home, err := os.MkdirTemp("", "layerpatch-nobody") //nolint:usetesting // only root can enter t.TempDir
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	must(t, os.Chown(home, nobody, nobody))
	program := filepath.Join(home, "layerpatch")
	w.tool(t, "install", testtool.Need(t, "layerpatch"), program).ok(t)
	asNobody := func(env []string, args ...string) result {
		cmd := w.command(t, program, args...)
		cmd.Dir, cmd.Env = home, slices.Concat(cmd.Env, []string{"TMPDIR=" + home}, env)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return run(t, cmd)
	}

	own := []string{"HOME=" + home, "LAYERPATCH_CACHE_DIR="}
	asNobody(own, "check", w.src).exits(t, 1)
	for _, dst := range []string{w.ref("patched:latest"), "oci:layout", "oci-archive:oci.tar", "docker-archive:docker.tar"} {
		asNobody(own, "apply", w.src, dst).gives(t, clean)
		asNobody(own, "check", dst).ok(t)
	}
	wantPrivate(t, filepath.Join(home, ".cache"))

	// As under sudo -u, or docker run --user: the home and the cache are root's.
	w.layerpatch(t, "inspect", w.src).ok(t)
	asNobody(nil, "apply", w.src, w.ref("patched:again")).gives(t, clean)
	asNobody([]string{"HOME=", "LAYERPATCH_CACHE_DIR="}, "apply", w.src, w.ref("patched:homeless")).gives(t, clean)
}

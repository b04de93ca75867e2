//go:build e2e

package e2e

import (
	"archive/tar"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// faults is the verdict of testdata/probe.py.
type faults struct{ Registration, Pickle bool }

func TestTorch210RunsPatched(t *testing.T) {
	l := newLab(t)
	img := fixture.Torch()
	src, dst := withOddAttributes(t, l, img), l.ref("patched:2.10.0")

	l.layerpatch(t, "check", src).exits(t, 1)
	printed := l.layerpatch(t, "apply", src, dst).ok(t)
	if want := l.ref("patched@") + l.digest(t, dst) + "\n"; printed != want {
		t.Errorf("stdout = %q, want %q", printed, want)
	}
	l.layerpatch(t, "check", dst).ok(t)
	before, after := l.unpack(t, src), l.unpack(t, dst)

	t.Run("both faults go", func(t *testing.T) {
		wantFaults(t, l.probe(t, before), faults{Registration: true, Pickle: true})
		wantFaults(t, l.probe(t, after), faults{})
	})
	t.Run("only the intended files differ", func(t *testing.T) {
		if got := before.files[path.Join(img.SitePackages, fixture.PickleFile)]; got.uid == 0 || got.xattrs == "" {
			t.Fatalf("the odd attributes were not unpacked: %+v", got)
		}
		wantOnlyPatched(t, before, after, img.SitePackages, fixture.RegistrationFile, fixture.PickleFile)
	})
	t.Run("one small layer is added", func(t *testing.T) {
		base, patched := l.manifest(t, src).Layers, l.manifest(t, dst).Layers
		if len(patched) != len(base)+1 || !reflect.DeepEqual(patched[:len(base)], base) {
			t.Fatalf("layers went from %v to %v", base, patched)
		}
		if size := patched[len(base)].Size; size >= 1e6 {
			t.Errorf("the new layer has %d bytes", size)
		}
	})
	t.Run("the digest is the same without the cache and in a layout", func(t *testing.T) {
		r := l.report(t, "apply", "--no-cache", src, "oci:"+scratch(t)+":patched")
		if want := l.digest(t, dst); r.Destination.Digest != want {
			t.Errorf("digest = %s, want %s", r.Destination.Digest, want)
		}
	})
	t.Run("overlayfs", func(t *testing.T) { testOnOverlay(t, l, dst, after, img.SitePackages) })
	t.Run("the tokenizer agrees with CPython", func(t *testing.T) { testTokenizer(t, l, before, img.SitePackages) })
}

func TestTorch213RunsPatched(t *testing.T) {
	l := newLab(t)
	img := fixture.Torch213()
	src, dst := l.push(t, img), l.ref("patched:2.13.0")

	l.report(t, "apply", src, dst).wantTorch(t, "applied", "already")
	before, after := l.unpack(t, src), l.unpack(t, dst)
	wantOnlyPatched(t, before, after, img.SitePackages, fixture.RegistrationFile)
	wantFaults(t, l.probe(t, before), faults{Registration: true})
	wantFaults(t, l.probe(t, after), faults{})
}

// withOddAttributes pushes img with one patched file and the directories of the
// other given an owner, mode and xattr that no default would reproduce.
func withOddAttributes(t *testing.T, l *lab, img fixture.Image) string {
	t.Helper()
	odd := func(name string, kind byte, mode int64) tar.Header {
		return tar.Header{
			Name: path.Join(img.SitePackages, name), Typeflag: kind, Mode: mode, Uid: 1000, Gid: 100,
			PAXRecords: map[string]string{"SCHILY.xattr.user.origin": name},
		}
	}
	return l.extend(t, l.push(t, img),
		entry{Header: odd("torch/_dynamo", tar.TypeDir, 0o2775)},
		entry{Header: odd("torch/_dynamo/variables", tar.TypeDir, 0o775)},
		entry{Header: odd("torch/_dynamo/variables/__pycache__", tar.TypeDir, 0o1777)},
		entry{odd(fixture.PickleFile, tar.TypeReg, 0o750), torchFile(t, fixture.PickleFile)},
	)
}

// testOnOverlay has the kernel stack the layers, as it does in production.
func testOnOverlay(t *testing.T, l *lab, ref string, unpacked rootfs, site string) {
	t.Helper()
	dir := scratch(t)
	buildah := func(args ...string) string {
		storage := []string{"--storage-driver", "overlay", "--root", dir + "/root", "--runroot", dir + "/run"}
		return strings.TrimSpace(l.tool(t, "buildah", append(storage, args...)...).ok(t))
	}
	container := buildah("from", "--quiet", "--tls-verify=false", "docker://"+ref)
	defer buildah("rm", container)

	torch := path.Join(site, "torch")
	mounted := list(t, filepath.Join(buildah("mount", container), torch))
	if changes := diff(list(t, filepath.Join(unpacked.dir, torch)), mounted); len(changes) > 0 {
		t.Errorf("overlayfs and umoci disagree on %v", changes)
	}
	verdict := buildah("run", "--isolation", "chroot", container, "--", fixture.Python, "-c", probeSource(t))
	wantFaults(t, decode[faults](t, verdict), faults{})
}

func testTokenizer(t *testing.T, l *lab, root rootfs, site string) {
	t.Helper()
	cmd := l.command(t, "go", "test", "-count=1", "-v", "-run", "^TestAgreesWithCPython$", "../../internal/pytoken")
	cmd.Env = append(os.Environ(),
		"LAYERPATCH_TEST_PYTHON="+filepath.Join(root.dir, fixture.Python),
		"LAYERPATCH_TEST_PYTHON_TREE="+filepath.Join(root.dir, site, "torch"),
	)
	out := run(t, cmd).ok(t)
	if !strings.Contains(out, "--- PASS") || strings.Contains(out, "--- SKIP") {
		t.Errorf("the oracle test did not run:\n%s", out)
	}
	t.Log(out)
}

func (l *lab) probe(t *testing.T, root rootfs) faults {
	t.Helper()
	return decode[faults](t, l.python(t, root, "-c", probeSource(t)).ok(t))
}

func probeSource(t *testing.T) string {
	t.Helper()
	return readFile(t, "testdata/probe.py")
}

func wantFaults(t *testing.T, got, want faults) {
	t.Helper()
	if got != want {
		t.Errorf("faults = %+v, want %+v", got, want)
	}
}

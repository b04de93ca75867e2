//go:build e2e

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// A workplace is a lab with bulkyImage, and the directories in which a run could leave files.
type workplace struct {
	*lab
	src             string
	tmp, cache, out string
}

func newWorkplace(t *testing.T) *workplace {
	t.Helper()
	w := &workplace{lab: newLab(t), tmp: t.TempDir(), cache: t.TempDir(), out: t.TempDir()}
	w.env = append(w.env, "TMPDIR="+w.tmp, "LAYERPATCH_CACHE_DIR="+w.cache)
	w.src = upload(t, w.ref("src:latest"), bulkyImage())
	return w
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// Each returns a process that is in the middle of its work, and cannot finish it.
	for during, begin := range map[string]func(*testing.T, *workplace) *process{
		"a scan":                 midScan,
		"a copy":                 midCopy,
		"a docker-archive write": midWrite("docker-archive:"),
		"an oci-archive write":   midWrite("oci-archive:"),
		"a layout write":         midWrite("oci:"),
		"a write to stdout":      midStdout,
		"a read of stdin":        midStdin,
	} {
		t.Run(during, func(t *testing.T) {
			w := newWorkplace(t)
			p := begin(t, w)
			start := time.Now()
			must(t, p.cmd.Process.Signal(os.Interrupt))
			got := p.wait(t)
			t.Logf("stopped in %s", time.Since(start).Round(time.Millisecond))
			if stdout := got.exits(t, 130); stdout != "" {
				t.Errorf("stdout = %q, want nothing", stdout)
			}
			for _, dir := range []string{w.tmp, w.out, filepath.Join(w.cache, "scans")} {
				for path, info := range filesBelow(t, dir) {
					isEntry := strings.HasPrefix(info.Name(), "sha256-") || strings.HasSuffix(info.Name(), ".note.scan")
					if !isEntry || !strings.HasPrefix(path, w.cache) {
						t.Errorf("%s is left behind", path)
					}
				}
			}
		})
	}
}

func midScan(t *testing.T, w *workplace) *process {
	t.Helper()
	src, halted := w.halting(t, w.src)
	p := launch(t, w.command(t, "layerpatch", "apply", src, src+"-patched"))
	p.reach(t, func() bool { return isClosed(halted) && hasLargeFile(t, w.cache, ".draft.scan") })
	return p
}

func midCopy(t *testing.T, w *workplace) *process {
	t.Helper()
	w.layerpatch(t, "inspect", w.src).ok(t) // so that no scan is left to do
	to, err := faultproxy.Start(faultproxy.Options{Upstream: anotherRegistry(t)})
	must(t, err)
	t.Cleanup(to.Close)
	src, halted := w.halting(t, w.src)
	p := launch(t, w.command(t, "layerpatch", "apply", src, to.Host+"/patched:latest"))
	p.reach(t, func() bool { return isClosed(halted) && to.Stats().Up > 2<<20 })
	return p
}

func midWrite(transport string) func(*testing.T, *workplace) *process {
	return func(t *testing.T, w *workplace) *process {
		t.Helper()
		src, halted := w.halting(t, w.src)
		p := launch(t, w.command(t, "layerpatch", "apply", src, transport+filepath.Join(w.out, "image")))
		p.reach(t, func() bool { return isClosed(halted) && hasLargeFile(t, w.out, "") })
		return p
	}
}

func midStdout(t *testing.T, w *workplace) *process {
	t.Helper()
	reader, writer := openPipe(t)
	cmd := w.command(t, "layerpatch", "apply", w.src, "docker-archive:-")
	cmd.Stdout = writer
	p := launch(t, cmd)
	must(t, writer.Close())
	_, err := io.CopyN(io.Discard, reader, 1<<20)
	must(t, err)
	return p
}

func midStdin(t *testing.T, w *workplace) *process {
	t.Helper()
	reader, writer := openPipe(t)
	cmd := w.command(t, "layerpatch", "apply", "docker-archive:-", "oci:"+filepath.Join(w.out, "image"))
	cmd.Stdin = reader
	p := launch(t, cmd)
	must(t, reader.Close())
	// This is more than a pipe holds, so the write ends only once the program reads.
	_, err := writer.Write(testimage.Tar(testimage.File("layer.tar", noise(1, 3<<20)))[:2<<20])
	must(t, err)
	return p
}

func openPipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

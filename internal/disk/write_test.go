//go:build linux

package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/layer"
)

var (
	oldFiles = map[string]string{
		"pyvenv.cfg": "", "a": "old", "gone": "old", "link": "-> a", "to-dir": "old", "to-file/x": "old",
		"lower/x": "old", "lower/sub/y": "old", "kept/x": "old",
	}
	everyKind = []change.Change{
		change.Write("a", []byte("new")),
		change.Remove("gone"),
		change.Write("link", []byte("new")),
		change.Write("lower/x", []byte("soon gone")),
		change.Remove("lower"),
		change.Write("lower/z", []byte("new")),
		change.Remove("to-file"),
		change.Write("to-file", []byte("new")),
		{Path: "to-dir", Kind: change.Directory, Mode: 0o700},
		{Path: "kept", Kind: change.Directory, Mode: 0o750},
		{Path: "new/l", Kind: change.Link, Target: "../kept"},
		change.Write("new/l/through", []byte("new")),
	}
	newFiles = map[string]string{
		"pyvenv.cfg": "-rw-r--r-- ", "a": "-rw-r--r-- new", "link": "-rw-r--r-- new", "to-dir": "drwx------", "to-file": "-rw-r--r-- new",
		"lower": "drwxr-xr-x", "lower/z": "-rw-r--r-- new", "new": "drwxr-xr-x", "new/l": "Lrwxrwxrwx -> ../kept",
		"kept": "drwxr-x---", "kept/x": "-rw-r--r-- old", "kept/through": "-rw-r--r-- new",
	}
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

func TestAFailureAtAnyStepLeavesEveryFileAsItWas(t *testing.T) {
	for failAt := 1; ; failAt++ {
		dir, steps := fill(t.TempDir(), oldFiles), 0
		before := describe(os.DirFS(dir))
		err := write(t, dir, everyKind, func(plain tree) tree {
			return faulty{plain, func() error {
				if journal, _ := os.ReadFile(filepath.Join(dir, journalName)); bytes.Contains(journal, []byte("done")) {
					return nil
				}
				if steps++; steps == failAt {
					return syscall.EIO
				}
				return nil
			}, func() {}}
		})
		want := before
		if err == nil {
			want = newFiles
		}
		if got := describe(os.DirFS(dir)); !maps.Equal(got, want) {
			t.Fatalf("step %d: got %v and\n%q, want\n%q", failAt, err, got, want)
		}
		if steps < failAt {
			if err != nil || steps < 25 {
				t.Fatalf("got %v after %d steps", err, steps)
			}
			return
		}
	}
}

// TestKilledChild is the process that killedAt runs.
func TestKilledChild(t *testing.T) {
	dir := os.Getenv("KILL_IN")
	if dir == "" {
		t.Skip("only for killedAt")
	}
	left := must(strconv.Atoi(os.Getenv("KILL_AT")))
	tick := func() {
		if left--; left == 0 {
			must(0, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
	}
	wrap := func(plain tree) tree { return faulty{plain, func() error { tick(); return nil }, tick} }
	if findJournal(dir) != "" {
		must(0, recoverFrom(t.Context(), wrap(must(os.OpenRoot(dir)))))
	} else {
		must(0, write(t, dir, everyKind, wrap))
	}
}

// killedAt writes to dir, or recovers it, in a process that dies at a step. It reports whether it got that far.
func killedAt(t *testing.T, dir string, step int) bool {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestKilledChild")
	cmd.Env = append(os.Environ(), "KILL_IN="+dir, fmt.Sprint("KILL_AT=", step))
	out, err := cmd.CombinedOutput()
	if err != nil && cmd.ProcessState.Exited() {
		t.Fatalf("%v: %s", err, out)
	}
	return err != nil
}

func TestAfterAKillAtAnyStepTheNextRunFindsAllOrNothing(t *testing.T) {
	for step := 1; ; step++ {
		dir := must(filepath.EvalSymlinks(fill(t.TempDir(), oldFiles)))
		before := describe(os.DirFS(dir))
		if !killedAt(t, dir, step) {
			if step < 50 {
				t.Fatalf("only %d steps", step)
			}
			return
		}
		if _, err := Open(dir); !errors.Is(err, ErrUnfinished) {
			t.Fatalf("step %d: a reader got %v", step, err)
		}
		want := before
		if bytes.Contains(must(os.ReadFile(filepath.Join(dir, journalName))), []byte("done")) {
			want = newFiles
		}
		if step%8 == 0 { // the recovery is killed too, after each step that it makes
			for tries := 0; findJournal(dir) != "" && killedAt(t, dir, 2); tries++ {
				if tries > 100 {
					t.Fatalf("step %d: the recovery makes no progress", step)
				}
			}
		}
		must(Lock(t.Context(), dir)).Close()
		if got := describe(os.DirFS(dir)); !maps.Equal(got, want) {
			t.Fatalf("step %d: got\n%q, want\n%q", step, got, want)
		}
	}
}

func TestARecoveryKeepsWhatWasWrittenSinceTheKill(t *testing.T) {
	dir := fill(t.TempDir(), map[string]string{
		journalName: "stage \"a\" 0\nswap \"\" 0\nstamp \"\" 1\nswa", ".layerpatch-0.old": "old", "a": "reinstalled",
	})
	must(Lock(t.Context(), dir)).Close()
	if got := describe(os.DirFS(dir)); !maps.Equal(got, map[string]string{"a": "-rw-r--r-- reinstalled"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add("stage \"a\" 0\nswap \"\" 0\nstamp \"\" 1\nchmod \"d\" 493\ndone \"\" 0\n")
	f.Add("stage \"../outside\" 0\nswap \"\" 0\nstamp \"\" 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		top := fill(t.TempDir(), map[string]string{"in/" + journalName: text, "in/a": "", "outside/x": "safe"})
		if l, err := Lock(t.Context(), filepath.Join(top, "in")); err == nil {
			l.Close()
		}
		if content, _ := os.ReadFile(filepath.Join(top, "outside/x")); string(content) != "safe" {
			t.Error("a journal has changed a file outside its directory")
		}
	})
}

func TestRunsOnOneTreeTakeTurns(t *testing.T) {
	dir := fill(t.TempDir(), map[string]string{"a/x": "", "b/x": ""})
	first := must(Lock(t.Context(), dir+"/a"))
	must(Lock(t.Context(), dir+"/b")).Close()
	for _, same := range []string{dir + "/a", dir} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := Lock(ctx, same); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", same, err)
		}
		cancel()
	}
	time.AfterFunc(50*time.Millisecond, func() { first.Close() })
	must(Lock(t.Context(), dir)).Close()
}

func TestADirectoryEndsUpAsAnImageDoes(t *testing.T) {
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 3), func(elems []string) string { return path.Join(elems...) })
	changes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) change.Change {
		return change.Change{
			Path: paths.Draw(t, "path"), Kind: change.Kind(rapid.IntRange(0, 3).Draw(t, "kind")),
			Content: change.Bytes([]byte(paths.Draw(t, "content"))), Target: rapid.SampledFrom([]string{"", "/", "../"}).Draw(t, "from") + paths.Draw(t, "target"),
			Mode: rapid.SampledFrom([]fs.FileMode{0, 0, 0o700, 0o755}).Draw(t, "mode"),
		}
	}), 1, 5)
	testtool.Property(t, func(rt *rapid.T) {
		dir := fill(t.TempDir(), map[string]string{"etc/os-release": ""})
		blobs := []layer.Blob{static.NewLayer(testimage.Tar(testimage.File("etc/os-release", "")), "")}
		scanner := layer.NewScanner(layer.Cache{}, 1)
		for range 6 {
			list := changes.Draw(rt, "changes")
			below := must(scanner.Open(t.Context(), blobs...))
			top, layerErr := below.Layer(t.Context(), list)
			if below.Close(); layerErr == nil {
				blobs = append(blobs, top)
			}
			if err := write(t, dir, list, nil); (err == nil) != (layerErr == nil) {
				rt.Fatalf("the directory got %v, and the image %v", err, layerErr)
			}
			image := must(scanner.Open(t.Context(), blobs...))
			got, want := describe(os.DirFS(dir)), describe(image)
			if image.Close(); !maps.Equal(got, want) {
				rt.Fatalf("the directory has\n%q, and the image\n%q", got, want)
			}
		}
	})
}

func TestContentThatChangesOnTheWayIsNotWritten(t *testing.T) {
	dir, c := fill(t.TempDir(), map[string]string{"a": "old"}), change.Write("a", []byte("new"))
	c.Content.Open = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("bad")), nil }
	err := write(t, dir, []change.Change{c}, nil)
	if got := describe(os.DirFS(dir)); !errors.Is(err, change.ErrAltered) || !maps.Equal(got, map[string]string{"a": "-rw-r--r-- old"}) {
		t.Errorf("got %v and %q", err, got)
	}
}

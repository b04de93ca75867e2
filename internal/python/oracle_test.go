package python_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/internal/disk"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func runPython(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testtool.Need(t, "python3"), args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// Bytecode hides a source exactly if Python runs something other than the source.
func TestHiddenBytecodeIsWhatPythonRuns(t *testing.T) {
	for _, mode := range []string{"timestamp", "checked-hash", "unchecked-hash"} {
		for _, value := range []string{"1", "2", "22"} {
			root := must(filepath.EvalSymlinks(t.TempDir()))
			dir := filepath.Join(root, "site-packages")
			for _, e := range testimage.Distribution(".", "m", "1", map[string]string{"m.py": "VALUE_OF_THE_SOURCE = 1\n"}) {
				must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, e.Name)), 0o755))
				must(0, os.WriteFile(filepath.Join(dir, e.Name), []byte(e.Content), 0o644))
			}
			source := filepath.Join(dir, "m.py")
			must(0, os.Chtimes(source, testimage.Epoch, testimage.Epoch))
			runPython(t, dir, "-m", "compileall", "--invalidation-mode", mode, ".")
			must(0, os.WriteFile(source, []byte("VALUE_OF_THE_SOURCE = "+value+"\n"), 0o644))
			must(0, os.Chtimes(source, testimage.Epoch, testimage.Epoch)) // as a reproducible build does

			files := must(disk.Open(root))
			s := must(python.Find(t.Context(), files, files.Top, python.Config{}))
			in := must(s.Installations("m"))[0]
			hidden := must(s.HiddenByBytecode(in, []string{in.Locate("m.py")}))
			if runs := runPython(t, dir, "-Bc", "import m; print(m.VALUE_OF_THE_SOURCE)"); (runs != value) != (len(hidden) > 0) {
				t.Errorf("%s: the source says %s, Python runs %s, and hidden are %q", mode, value, runs, hidden)
			}
		}
	}
}

func TestFrozenModulesAreThoseOfTheInterpreter(t *testing.T) {
	const script = `
import _imp, sys
print("%d.%d" % sys.version_info[:2])
for name in sorted(sys.stdlib_module_names | {"importlib.util", "importlib.machinery", "importlib.abc"}):
    if not name.startswith("_frozen"):
        print(name, _imp.is_frozen(name))`
	lines := strings.Split(runPython(t, ".", "-c", script), "\n")
	lib := "usr/lib/python" + lines[0]
	shadows := python.Shadows{FS: fstest.MapFS{lib + "/os.py": {}}}
	for _, line := range lines[1:] {
		name, frozen, _ := strings.Cut(line, " ")
		if err := shadows.Of(lib + "/" + strings.ReplaceAll(name, ".", "/") + ".py"); (err != nil) != (frozen == "True") {
			t.Errorf("%s: got %v, and Python says %s", name, err, frozen)
		}
	}
}

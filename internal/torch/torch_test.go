package torch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/action/actiontest"
)

const guardedFunction = "def f():\n    raise AssertionError(\"" + guardMessage + "\")\n"

func TestNoSplitOfTheMessageHidesAGuard(t *testing.T) {
	for cut := 1; cut < len(guardMessage); cut++ {
		for _, seam := range []string{`" "`, `""`, "\"  # it's cut\r\n  f\"", `" + R"`, "\\\n", `" '' "`} {
			src := strings.Replace(guardedFunction, guardMessage, guardMessage[:cut]+seam+guardMessage[cut:], 1)
			if _, result := actiontest.Run(t, IdempotentRegistration{}, fstest.MapFS{"torch/m.py": {Data: []byte(src)}}); result.Outcome != action.Applied {
				t.Errorf("%q: %s", src, result.Outcome)
			}
		}
	}
}

func TestEditsKeepEncodingAndLineEnds(t *testing.T) {
	const header = "# coding: shift_jis\rs = '\x95\\'\r"
	src := header + strings.ReplaceAll(guardedFunction, "\n", "\r")
	got, _ := actiontest.Run(t, IdempotentRegistration{}, fstest.MapFS{"torch/m.py": {Data: []byte(src)}})
	if got, want := string(got["torch/m.py"].Data), header+"def f():\r    return None  # "+marker+"\r"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSearchFollowsLinksAndStaysInItsModules(t *testing.T) {
	link := func(to string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(to), Mode: fs.ModeSymlink} }
	guarded := &fstest.MapFile{Data: []byte(guardedFunction)}
	_, result := actiontest.Run(t, IdempotentRegistration{}, fstest.MapFS{
		"cache/a.py": guarded, "cache/loop": link("."), "other/b.py": guarded,
		"torch/dir": link("../cache"), "torch/file.py": link("../cache/a.py"), "torch/file.pyc": guarded,
		"torch/dangling.py": link("nowhere"), "torch/__pycache__/old.cpython-312.pyc": guarded,
	})
	var paths []string
	for _, edit := range result.Edits {
		paths = append(paths, edit.Path)
	}
	if got := strings.Join(paths, " "); got != "torch/dir/a.py torch/file.py" {
		t.Errorf("edited %q; %s", got, result.Detail)
	}
}

func TestSearchObeysItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	target := action.Target{Tree: fstest.MapFS{"torch/m.py": {}}, Modules: []string{"torch"}}
	if _, err := (IdempotentRegistration{}).Apply(ctx, target); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// The tree is about as large as torch's: 2,000 files and 40 MB.
func BenchmarkRegistrationSearch(b *testing.B) {
	text := []byte(strings.Repeat("    def forward(self, x: Handle) -> Tensor:\n        return os.environ[\"PATH\"] * weight\n", 230))
	tree := fstest.MapFS{}
	for i := range 2000 {
		tree[fmt.Sprintf("torch/m%d.py", i)] = &fstest.MapFile{Data: text}
	}
	b.SetBytes(int64(len(tree) * len(text)))
	for b.Loop() {
		actiontest.Run(b, IdempotentRegistration{}, tree)
	}
}

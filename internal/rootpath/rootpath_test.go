package rootpath

import (
	"io/fs"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestCleanAndValidAgreeWithTheStandardLibrary(t *testing.T) {
	testtool.Property(t, func(t *rapid.T) {
		for _, name := range rapid.SliceOfN(rapid.StringMatching(`[./a]{0,7}`), 20, 20).Draw(t, "names") {
			if got, want := Clean(name), path.Join(".", strings.TrimPrefix(path.Clean("/"+name), "/")); got != want {
				t.Errorf("Clean(%q) is %q, want %q", name, got, want)
			}
			if Valid(name) != fs.ValidPath(name) {
				t.Errorf("Valid(%q) is %t", name, Valid(name))
			}
		}
	})
}

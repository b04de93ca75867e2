package plan_test

import (
	"archive/zip"
	"errors"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestARuleThatBringsAnotherCopyMustComeFirst(t *testing.T) {
	const site = "opt/venv/lib/python3.12/site-packages"
	var zipped strings.Builder
	w := zip.NewWriter(&zipped)
	must(w.Create("serve/config.py"))
	must(0, w.Close())
	img := testimage.Image(append(
		testimage.Distribution(site, "serve", "1.0", map[string]string{"serve/__init__.py": "", "serve/config.py": "n = 1\n"}),
		testimage.File("more/serve/__init__.py", ""), testimage.File("more/serve/config.py", "n = 1\n"),
		testimage.File("other/m.py", ""), testimage.File("deps.zip", zipped.String()),
	))
	rule := func(name, file, before, after string) rewrite.Rule {
		var old *rewrite.File
		if before != "" {
			old = &rewrite.File{Content: []byte(before), Mode: 0o644}
		}
		diff := rewrite.FormatDiff(file, old, &rewrite.File{Content: []byte(after), Mode: 0o644})
		return rewrite.Rule{Name: name, Action: must(rewrite.ParseDiff([]byte(diff)))}
	}
	fix := rule("fix", "serve/config.py", "n = 1\n", "n = 2\n")
	pth := func(entry string) rewrite.Rule { return rule("path", site+"/a.pth", "", entry+"\n") }
	for name, c := range map[string]struct {
		rules []rewrite.Rule
		want  error
	}{
		"a directory, later":   {[]rewrite.Rule{fix, pth("/more")}, patch.ErrConflict},
		"a zip, later":         {[]rewrite.Rule{fix, pth("/deps.zip")}, patch.ErrConflict},
		"a directory, first":   {[]rewrite.Rule{pth("/more"), fix}, nil},
		"one without the copy": {[]rewrite.Rule{fix, pth("/other")}, nil},
	} {
		_, _, err := must(patch.New(patch.Options{Sets: []*rewrite.Set{{Rules: c.rules}}})).Image(t.Context(), img)
		if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), "a later rule puts") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

package imports

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// LAYERPATCH_SITES lists real site-packages directories, as PATH does. Every
// file in them is taken as new, and every problem is printed for a person to
// judge: released packages do have a few imports that cannot work.
func TestRealPackages(t *testing.T) {
	sites := filepath.SplitList(os.Getenv("LAYERPATCH_SITES"))
	if len(sites) == 0 {
		t.Skip("LAYERPATCH_SITES is not set")
	}
	for _, site := range sites {
		var files []string
		must(t, fs.WalkDir(os.DirFS(site), ".", func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == ".py" {
				files = append(files, name)
			}
			return err
		}))
		problems, err := Check(t.Context(), fstest.MapFS{}, os.DirFS(site), files, func(string) (string, bool) { return ".", true })
		must(t, err)
		t.Logf("%s: %d problems in %d files", site, len(problems), len(files))
		for _, p := range problems {
			t.Log(p.Detail)
		}
		if len(problems)*200 > len(files) {
			t.Errorf("more than 1 file in 200 has a problem")
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

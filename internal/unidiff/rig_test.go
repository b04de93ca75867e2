package unidiff

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func oneFile(text string) fstest.MapFS {
	return fstest.MapFS{"m.py": {Data: []byte(text), Mode: 0o644}}
}

func mustParse(tb testing.TB, text string) *Diff {
	tb.Helper()
	d, err := Parse([]byte(text))
	if err != nil {
		tb.Fatalf("%v in\n%s", err, text)
	}
	return d
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func asWindows(text string) string { return bom + strings.ReplaceAll(text, "\n", "\r\n") }

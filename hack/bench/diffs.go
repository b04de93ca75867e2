package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// diffRows time diffs of one shape at two sizes, on a venv on disk.
func diffRows() []row {
	return []row{
		diffGrowthRow("diff-files", "files in a diff", 500, changeFiles),
		diffGrowthRow("diff-equal", "equal lines that a hunk deletes", 20_000, deleteEqualLines),
		diffGrowthRow("diff-lines", "lines that a hunk adds", 90_000, addLines),
	}
}

// A diffShape returns a diff of the size n, and the package's files without and with it.
type diffShape func(n int) (diff string, before, after files)

func diffGrowthRow(name, what string, n int, shape diffShape) row {
	small, large := applyDiff(shape, n), applyDiff(shape, 10*n)
	return row{
		name: "growth-" + name, title: "Ten times the " + what,
		contenders: []contender{small, large},
		targets:    []target{timeAgainst(large, small, 12)},
	}
}

func applyDiff(shape diffShape, n int) contender {
	site := func(t *trial, name string) string {
		return filepath.Join(t.dir, "env/lib/python3.12/site-packages", name)
	}
	return contender{
		name: fmt.Sprintf("layerpatch apply dir:, %d", n), script: "layerpatch apply -p fix.diff dir:env",
		prepare: func(_ context.Context, t *trial) error {
			diff, before, _ := shape(n)
			if err := os.MkdirAll(site(t, "serve"), 0o755); err != nil {
				return err
			}
			before["serve/__init__.py"] = ""
			for name, text := range before {
				if err := os.WriteFile(site(t, name), []byte(text), 0o644); err != nil {
					return err
				}
			}
			return os.WriteFile(filepath.Join(t.dir, "fix.diff"), []byte(diff), 0o644)
		},
		verify: func(_ context.Context, t *trial) error {
			_, _, after := shape(n)
			for name, want := range after {
				if got, err := os.ReadFile(site(t, name)); err != nil {
					return err
				} else if string(got) != want {
					return fmt.Errorf("%s is not as expected", name)
				}
			}
			return nil
		},
	}
}

func changeFiles(n int) (string, files, files) {
	var diff strings.Builder
	before, after := files{}, files{}
	for i := range n {
		name := fmt.Sprintf("serve/m%d.py", i)
		before[name], after[name] = "PORT = 80\nRETRIES = 1\n", "PORT = 80\nRETRIES = 3\n"
		fmt.Fprintf(&diff, "--- a/%s\n+++ b/%[1]s\n@@ -1,2 +1,2 @@\n PORT = 80\n-RETRIES = 1\n+RETRIES = 3\n", name)
	}
	return diff.String(), before, after
}

const (
	diffedFile   = "serve/config.py"
	diffedHeader = "--- a/" + diffedFile + "\n+++ b/" + diffedFile + "\n"
)

func deleteEqualLines(n int) (string, files, files) {
	hunk := fmt.Sprintf("@@ -2,%d +2,2 @@\n pass\n%s end = 1\n", n+2, strings.Repeat("-pass\n", n))
	left := strings.Repeat("pass\n", 10) + "end = 1\n"
	return diffedHeader + hunk, files{diffedFile: strings.Repeat("pass\n", n) + left}, files{diffedFile: left}
}

func addLines(n int) (string, files, files) {
	hunk := fmt.Sprintf("@@ -1,2 +1,%d @@\n a = 1\n%s b = 2\n", n+2, strings.Repeat("+1\n", n))
	return diffedHeader + hunk, files{diffedFile: "a = 1\nb = 2\n"}, files{diffedFile: "a = 1\n" + strings.Repeat("1\n", n) + "b = 2\n"}
}

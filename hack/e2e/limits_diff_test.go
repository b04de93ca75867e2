//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/rewrite"
)

func TestLimitsOfPatches(t *testing.T) {
	l := newLab(t)
	for _, c := range []struct {
		name, file  string
		build       func(n int) (files map[string]string, patch string)
		under, over int // no shape is over a limit if over is 0
		code        int
		message     string
		slow        bool // just under
	}{
		{"files", "fix.diff", manyChangedFiles, 5000, 0, 0, "", false},
		{"equal lines", "fix.diff", deletedEqualLines, 200_000, 0, 0, "", false},
		{"binary files", "fix.diff", addedBinaryFiles, 8, 100, 4, "limit of 128 MiB", true},
		{"lines", "fix.diff", addedShortLines, 999_000, 20_000_000, 2, "limit of 1000000 lines", true},
		{"hunks", "fix.diff", manyHunks, 199_000, 1_000_000, 2, "limit of 1000000 lines", true},
		{"aliases", "set.yaml", aliasedContent, 7, 1000, 2, "limit of 16 MiB", false},
	} {
		apply := func(t *testing.T, n int) (got result, patch, dst string) {
			t.Helper()
			files, text := c.build(n)
			f, patch, dst := forge{t, scratch(t)}, filepath.Join(scratch(t), c.file), "oci:"+scratch(t)
			writeFile(t, patch, text)
			files["serve/__init__.py"] = ""
			src := f.finish(f.image(ending(testimage.Distribution(standInSite, "serve", "1.0", files)...)))
			return l.capped(t, "apply", "--quiet", "--cache-dir", scratch(t), "--patch", patch, src, dst), patch, dst
		}
		t.Run(c.name+"/under", func(t *testing.T) {
			if c.slow {
				skipSlowLimit(t)
			}
			got, patch, dst := apply(t, c.under)
			got.ok(t)
			l.capped(t, "check", "--cache-dir", scratch(t), "--patch", patch, dst).ok(t)
		})
		if c.over > 0 {
			t.Run(c.name+"/over", func(t *testing.T) {
				got, _, _ := apply(t, c.over)
				got.exits(t, c.code)
				wantText(t, got.stderr, c.message)
			})
		}
	}
}

const configHeader = "--- a/serve/config.py\n+++ b/serve/config.py\n"

func manyChangedFiles(n int) (map[string]string, string) {
	files := map[string]string{}
	var diff strings.Builder
	for i := range n {
		files[fmt.Sprintf("serve/m%d.py", i)] = "PORT = 80\nRETRIES = 1\n"
		fmt.Fprintf(&diff, "--- a/serve/m%d.py\n+++ b/serve/m%[1]d.py\n@@ -1,2 +1,2 @@\n PORT = 80\n-RETRIES = 1\n+RETRIES = 3\n", i)
	}
	return files, diff.String()
}

func deletedEqualLines(n int) (map[string]string, string) {
	hunk := fmt.Sprintf("@@ -2,%d +2,2 @@\n pass\n%s end = 1\n", n+2, strings.Repeat("-pass\n", n))
	return map[string]string{"serve/config.py": strings.Repeat("pass\n", n+10) + "end = 1\n"}, configHeader + hunk
}

func addedBinaryFiles(n int) (map[string]string, string) {
	one := rewrite.FormatDiff("serve/NAME.bin", nil, &rewrite.File{Content: make([]byte, 15<<20)})
	var diff strings.Builder
	for i := range n {
		diff.WriteString(strings.Replace(one, "NAME", fmt.Sprint("table", i), 2))
	}
	return map[string]string{}, diff.String()
}

func addedShortLines(n int) (map[string]string, string) {
	hunk := fmt.Sprintf("@@ -1,2 +1,%d @@\n a = 1\n%s b = 2\n", n+2, strings.Repeat("+1\n", n))
	return map[string]string{"serve/config.py": "a = 1\nb = 2\n"}, configHeader + hunk
}

func manyHunks(n int) (map[string]string, string) {
	var file, diff strings.Builder
	for i := range n {
		fmt.Fprintf(&file, "#%d\n1\n\n", i)
		fmt.Fprintf(&diff, "@@ -%d,3 +%[1]d,3 @@\n #%d\n-1\n+2\n \n", 3*i+1, i)
	}
	return map[string]string{"serve/config.py": file.String()}, configHeader + diff.String()
}

func aliasedContent(n int) (map[string]string, string) {
	var set strings.Builder
	set.WriteString("version: 1\nname: set\nrules:\n")
	content := "&text " + strings.Repeat("x", 2<<20)
	for i := range n {
		fmt.Fprintf(&set, "- {name: r%d, add: {file: /f%[1]d, content: %s}}\n", i, content)
		content = "*text"
	}
	return map[string]string{}, set.String()
}

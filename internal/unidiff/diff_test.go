package unidiff

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"mime/quotedprintable"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/action/actiontest"
)

const (
	oneHunk    = "@@ -1,2 +1,2 @@\n a\n-x=1\n+x=2\n"
	simpleDiff = "--- a/m.py\n+++ b/m.py\n" + oneHunk
	renameDiff = "diff --git a/old.py b/new.py\nsimilarity index 100%\nrename from old.py\nrename to new.py\n"
)

func TestBadDiffsAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		" \n": "the diff is empty",
		"\n<!DOCTYPE html>\n<pre>\n" + simpleDiff: "line 1: this is a web page",
		"--- a\r+++ a\r@@ -1 +1 @@\r":             "line 1: the diff's lines end in a lone CR",
		"404: Not Found":                          "line 1: no unified diff",
		"\x1b[1m--- a/m.py\n":                     "line 1: the diff has colour codes",
		strings.TrimSuffix(simpleDiff, "+x=2\n"):  "line 3: the hunk has fewer lines",
		simpleDiff + "+y\n":                       "line 7: the hunk above has more lines",
		simpleDiff + "note\n" + oneHunk:           "line 8: a hunk that follows no",
		"--- a/m.py\n+++ b/m.py\n":                "line 2: expected a hunk header",
		"\ndiff --cc m.py\n":                      "line 2: a combined diff",
		"*** m.py\n--- m.py\n***************\n":   "line 1: this is a context diff",
		"--- ../m.py\n+++ ../m.py\n" + oneHunk:    `line 1: the path "../m.py" has ".."`,

		strings.Replace(simpleDiff, " a\n", " a\nwrapped\n", 1):          "line 5: this does not fit the hunk that starts on line 3",
		simpleDiff + "diff --git a/n b/n\nindex 1234567..89abcde\n":      "line 7: a file's header with no hunks",
		strings.Replace(renameDiff, "to new.py", "to x/../../n.py", 1):   `line 1: the path "x/../../n.py"`,
		"Content-Transfer-Encoding: base64\n\n!!!!\n":                    "line 1: the mail cannot be decoded",
		"From a Mon Sep 17 00:00:00 2001\nSubject: s\n\n" + oneHunk[:16]: "line 4: a hunk that follows no",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %s", text, err, want)
		}
	}
}

func TestEncodedDiffsMeanTheSame(t *testing.T) {
	var quoted strings.Builder
	w := quotedprintable.NewWriter(&quoted)
	fmt.Fprint(w, simpleDiff)
	must(t, w.Close())
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(simpleDiff)
	must(t, err)
	for _, text := range []string{
		"Subject: s\nContent-Transfer-Encoding: Quoted-Printable\n\n" + quoted.String(),
		"Subject: s\nContent-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(simpleDiff)),
		"Content-Type: multipart/alternative; boundary=b\n\n--b\n\n" + simpleDiff + "\n--b\nContent-Type: text/html\n\n" + simpleDiff + "\n--b--\n",
		utf16, // as Windows PowerShell redirects
	} {
		if mustParse(t, text).Fingerprint() != mustParse(t, simpleDiff).Fingerprint() {
			t.Errorf("%q is read differently", text)
		}
	}
}

func TestFiles(t *testing.T) {
	const epoch = "\t1970-01-01 00:00:00.000000000 +0000\n"
	added := "--- /dev/null\n+++ b/m.py\n@@ -0,0 +1 @@\n+a\n"
	for text, want := range map[string][]DiffFile{
		simpleDiff + simpleDiff: {{Path: "m.py"}},
		added + simpleDiff:      {{Path: "m.py", Added: true}},
		renameDiff:              {{Path: "old.py", Deleted: true}, {Path: "new.py", Added: true}},

		strings.ReplaceAll(renameDiff, "rename", "copy"):                   {{Path: "old.py"}, {Path: "new.py", Added: true}},
		"--- old/p/x.py\n+++ new/p/x.py\n" + oneHunk:                       {{Path: "new/p/x.py", InCopy: true}},
		"--- x.py.orig\n+++ ./x.py  2025-01-02 03:04:05 +0100\n" + oneHunk: {{Path: "x.py"}},
		"--- /usr//x.py\n+++ /tmp/x_fixed.py\n" + oneHunk:                  {{Path: "usr/x.py"}},
		"--- old/x.py\n+++ new/x.py" + epoch + "@@ -1 +0,0 @@\n-a\n":       {{Path: "new/x.py", Deleted: true, InCopy: true}},
	} {
		if got := mustParse(t, text).Files(); !slices.Equal(got, want) {
			t.Errorf("%q has %v, want %v", text, got, want)
		}
	}
}

func TestMapMovesAndDropsFiles(t *testing.T) {
	d := mustParse(t, "Binary files a/logo.png and b/logo.png differ\n"+simpleDiff+renameDiff)
	tree := fstest.MapFS{"p/m.py": {Data: []byte("a\nx=1\n")}, "p/old.py": {}}
	for keep, want := range map[string]action.Outcome{
		"m.py": action.Applied, "m.py old.py new.py": action.Applied, "": action.NotAffected,
		"m.py logo.png": action.Conflict, "m.py old.py": action.Conflict, "m.py new.py": action.Conflict,
	} {
		mapped := d.Map(func(name string) (string, bool) { return "p/" + name, slices.Contains(strings.Fields(keep), name) })
		if _, result := actiontest.Run(t, mapped, tree); result.Outcome != want {
			t.Errorf("keeping %q gives %s: %s", keep, result.Outcome, result.Detail)
		}
	}
}

func TestExcludes(t *testing.T) {
	d, err := mustParse(t, simpleDiff).Excluding([]string{"*.cu", "tests/", "./docs/api", "csrc/**/*.h"})
	must(t, err)
	for name, want := range map[string]bool{
		"k.cu": true, "a/b/k.cu": true, "a/tests/b/t.py": true, "docs/api/x.md": true, "csrc/a/b.h": true,
		"k.cuh": false, "tests.py": false, "a/docs/api/x.md": false, "b.h": false,
	} {
		if d.Excludes(name) != want {
			t.Errorf("Excludes(%q) = %v", name, !want)
		}
	}
}

func randomLines(r *rand.Rand, n, words int) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintln(r.IntN(words))
	}
	return lines
}

func mutate(r *rand.Rand, lines []string, words int) []string {
	lines = slices.Clone(lines)
	for range 1 + r.IntN(3) {
		at := r.IntN(len(lines) + 1)
		lines = slices.Replace(lines, at, min(at+r.IntN(3), len(lines)), randomLines(r, r.IntN(3), words)...)
	}
	return lines
}

func formatEdit(before, after string) string {
	return Format("m.py", &action.File{Content: []byte(before)}, &action.File{Content: []byte(after)})
}

// Files of very few distinct lines match in many places, in both directions.
func TestRepetitiveFilesAreNeverPatchedTwice(t *testing.T) {
	indexLine := regexp.MustCompile(`(?m)^index .*\n`)
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 2))
		words := 2 + r.IntN(3)
		base := randomLines(r, r.IntN(30), words)
		old, edited := strings.Join(base, ""), strings.Join(mutate(r, base, words), "")
		if old == edited {
			continue
		}
		diff := formatEdit(old, edited)
		if got, result := actiontest.Run(t, mustParse(t, diff), oneFile(old)); string(got["m.py"].Data) != edited {
			t.Fatalf("seed %d: on its own base the diff gives %s: %s\n%s", seed, result.Outcome, result.Detail, diff)
		}
		plain := mustParse(t, indexLine.ReplaceAllString(diff, "")).WithFuzz(r.IntN(3))
		checkSettles(t, plain, oneFile(old))
		checkSettles(t, plain, oneFile(strings.Join(mutate(r, base, words), "")))
	}
}

func checkSettles(t *testing.T, d *Diff, tree fstest.MapFS) {
	t.Helper()
	if tree, result := actiontest.Run(t, d, tree); result.Outcome == action.Applied {
		if _, again := actiontest.Run(t, d, tree); again.Outcome == action.Applied {
			t.Fatalf("a second run gives %s: %s", again.Outcome, again.Detail)
		}
	}
}

func FuzzParseDiff(f *testing.F) {
	names, _ := filepath.Glob("../../rewrite/testdata/diff/*.txtar")
	for _, name := range names {
		archive, err := txtar.ParseFile(name)
		must(f, err)
		f.Add(archive.Files[1].Data, string(archive.Files[2%len(archive.Files)].Data), 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, target string, fuzz int) {
		d, err := Parse(data)
		if err != nil {
			return
		}
		flat := d.Map(func(name string) (string, bool) { return strings.ReplaceAll(name, "/", "_"), true })
		checkSettles(t, flat.WithFuzz(fuzz), oneFile(target))
	})
}

func FuzzFormat(f *testing.F) {
	f.Add("a\nb\n", "a\nc")
	f.Fuzz(func(t *testing.T, before, after string) {
		if before == after {
			return
		}
		if got, result := actiontest.Run(t, mustParse(t, formatEdit(before, after)), oneFile(before)); string(got["m.py"].Data) != after {
			t.Fatalf("got %q, %s: %s", got["m.py"].Data, result.Outcome, result.Detail)
		}
	})
}

func BenchmarkDiffAtOffsets(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n, " lines"), func(b *testing.B) {
			var diff, file strings.Builder
			diff.WriteString("--- a/m.py\n+++ b/m.py\n")
			for i := 0; i < n; i += 20 {
				fmt.Fprintf(&diff, "@@ -%d,3 +%[1]d,3 @@\n def f%[1]d():\n-    pass\n+    return\n \n", i+1)
				fmt.Fprintf(&file, "def f%d():\n    pass\n%s", i+1, strings.Repeat("\n", 19))
			}
			d, tree := mustParse(b, diff.String()), oneFile(file.String())
			for b.Loop() {
				if _, result := actiontest.Run(b, d, tree); result.Outcome != action.Applied {
					b.Fatal(result.Detail)
				}
			}
		})
	}
}

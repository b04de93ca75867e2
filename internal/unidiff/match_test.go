package unidiff

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/mattn/go-runewidth"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/action/actiontest"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func loader(name, call string) string {
	return "def " + name + "(path):\n    log(path)\n    with open(path) as f:\n        text = f.read()\n    text = text.strip()\n    data = " + call +
		"\n    if data is None:\n        return {}\n    return data\n\n"
}

func inClass(name, methods string) string {
	return "class " + name + ":\n" + regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(methods, "    $1")
}

// diffOf has git's default headings, and no index line.
func diffOf(before, after string) string {
	return regexp.MustCompile(`(?m)^index .*\n`).ReplaceAllString(formatEdit(before, after), "")
}

func withHeading(diff, heading string) string {
	return regexp.MustCompile(`(?m)^(@@ .* @@).*`).ReplaceAllString(diff, "$1 "+heading)
}

func TestPlacement(t *testing.T) {
	var (
		safe, unsafe = loader("load", "safely(text)"), loader("load_remote", "parse(text)")
		fixed, twin  = loader("load_remote", "safely(text)"), loader("load", "parse(text)")
		reworded     = loader("load_remote", "parse(text, True)")
		pad          = numbered("X%d = 0\n", 10) // as long as a function
		fix          = diffOf(safe+unsafe, safe+fixed)
		bare         = withHeading(fix, "")
		methodFix    = diffOf(inClass("B", unsafe), inClass("B", fixed))
		long         = strings.Repeat("n", 90)
		head         = "import os\nimport re\nimport sys\nimport time\n"
		atStart      = diffOf(head, "#!/bin/python\n"+head)
		atEnd        = diffOf(pad+unsafe, pad+unsafe+"def more(): pass\n")
	)
	for name, c := range map[string]struct {
		diff, file string
		fuzz       int
		want       string // the patched file, "already", or a part of the conflict
	}{
		"fixed twin on the stated line":        {diff: fix, file: pad + safe + unsafe, want: pad + safe + fixed},
		"faulty twin on the stated line":       {diff: fix, file: pad + twin + unsafe, want: pad + twin + fixed},
		"in, beside a faulty twin":             {diff: fix, file: pad + twin + fixed, want: "already"},
		"only the fixed twin matches":          {diff: fix, file: safe + reworded, fuzz: 3, want: "does not match in def load_remote (line 11)"},
		"only the faulty twin matches":         {diff: fix, file: twin + reworded, fuzz: 3, want: "match at line 6, in def load,"},
		"the function is newer than the file":  {diff: fix, file: twin, want: "is for def load_remote, which the file lacks"},
		"or was renamed, says fuzz":            {diff: fix, file: twin, fuzz: 1, want: safe},
		"its signature has changed":            {diff: withHeading(fix, "async def load_remote(url, *, x):"), file: twin + unsafe + pad, want: twin + fixed + pad},
		"a heading that was cut":               {diff: withHeading(fix, ("def " + long)[:80]), file: loader(long, "parse(text)") + twin, want: loader(long, "safely(text)") + twin},
		"twin class":                           {diff: methodFix, file: inClass("A", unsafe) + inClass("B", unsafe), want: inClass("A", unsafe) + inClass("B", fixed)},
		"twin method, with diff=python":        {diff: withHeading(methodFix, "def load_remote(path):"), file: inClass("B", twin+unsafe), want: inClass("B", twin+fixed)},
		"twin method that has the fix":         {diff: methodFix, file: inClass("B", safe+reworded), want: "Code like its old lines is still there, near line 20"},
		"no heading, twin on the stated line":  {diff: bare, file: pad + safe + unsafe, want: "seems to be in at line 16"},
		"no heading, reworded":                 {diff: bare, file: safe + reworded, want: "seems to be in at line 6"},
		"no heading, moved and reworded":       {diff: bare, file: pad + safe + reworded, want: "seems to be in at line 16"},
		"no heading, indented since":           {diff: bare, file: safe + inClass("C", unsafe), want: "seems to be in"},
		"no heading, only the old line stays":  {diff: withHeading(diffOf(loader("f", "parse(text, unsafe=True)"), loader("f", "g()")), ""), file: loader("e", "g()") + "data = parse(text, unsafe=True)\n", want: "seems to be in"},
		"no heading, faulty twin further away": {diff: bare, file: twin + reworded, want: "may not be meant for it"},
		"no heading, both have the fix":        {diff: bare, file: "\n" + safe + fixed, want: "already"},
		"an earlier hunk renames the function": {
			diff: diffOf("def a():\n"+numbered("    x%d\n", 20), "def b():\n"+numbered("    x%d\n", 15)+"    y\n"+numbered("    x%d\n", 20)[len(numbered("    x%d\n", 15)):]),
			file: "def b():\n" + numbered("    x%d\n", 15) + "    y\n" + numbered("    x%d\n", 20)[len(numbered("    x%d\n", 15)):], want: "already",
		},
		"the heading names a neighbour": {diff: diffOf(safe+pad, safe+strings.Replace(pad, "X1 ", "Y1 ", 1)), file: fixed + pad, want: fixed + strings.Replace(pad, "X1 ", "Y1 ", 1)},

		"nothing alike":                {diff: fix, file: pad + pad + pad, want: "nothing like its lines diff | with open"},
		"made at the start":            {diff: atStart, file: "'Doc.'\n" + head, want: "was made at the start of the file"},
		"made just below the start":    {diff: diffOf(head, strings.Replace(head, "import re", "import json\nimport re", 1)), file: "'Doc.'\n" + head, want: "was made at the start"},
		"made at the start, file grew": {diff: atStart, file: head + pad, want: "#!/bin/python\n" + head + pad},
		"made at the end":              {diff: atEnd, file: unsafe + "    dead()\n", want: "was made at the end of the file"},
		"made at the end, twin above":  {diff: withHeading(atEnd, ""), file: pad + twin + unsafe, want: pad + twin + unsafe + "def more(): pass\n"},
		"made at the end, with fuzz":   {diff: atEnd, file: unsafe + pad, fuzz: 1, want: unsafe + "def more(): pass\n" + pad},
		"in, and the file grew since":  {diff: atEnd, file: unsafe + "def more(): pass\n" + pad, want: "already"},
		"last line deleted, file grew": {diff: diffOf(head, strings.TrimSuffix(head, "import time\n")), file: head + pad, want: "was made at the end"},
		"a long run of equal lines":    {diff: "--- a/m.py\n+++ b/m.py\n@@ -1,20002 +1,2 @@\n a\n" + strings.Repeat("-x\n", 20000) + " b\n", file: "\na\n" + strings.Repeat("x\n", 20000) + "b\n", want: "\na\nb\n"},
		"too many runs of equal lines": {diff: "--- a/m.py\n+++ b/m.py\n@@ -2,5002 +2,3 @@\n x\n" + strings.Repeat("-x\n", 5000) + "+y\n x\n", file: strings.Repeat(strings.Repeat("x\n", 5000)+"\n", 5), want: "repeat too often"},
	} {
		t.Run(name, func(t *testing.T) {
			got, result := actiontest.Run(t, mustParse(t, c.diff).WithFuzz(c.fuzz), oneFile(c.file))
			switch detail := strings.Join(strings.Fields(result.Detail), " "); {
			case result.Outcome == action.Applied && string(got["m.py"].Data) == c.want:
				if (result.Options["fuzz"] != "") != (c.fuzz > 0) {
					t.Errorf("the options are %v", result.Options)
				}
			case result.Outcome == action.Already && c.want == "already" && slices.Equal(result.Files, []string{"m.py"}):
			case result.Outcome == action.Conflict && strings.Contains(detail, c.want) && c.want != "already":
			default:
				t.Errorf("got %s: %s\n%.2000s\nfrom\n%.2000s", result.Outcome, result.Detail, got["m.py"].Data, c.diff)
			}
		})
	}
}

func TestFuzzIsRecordedOnlyAsFarAsItWasNeeded(t *testing.T) {
	const old = "a\nb\nc\nd\nx\ne\nf\ng\nh\n"
	d := mustParse(t, diffOf(old, strings.Replace(old, "x", "y", 1)))
	for changed, want := range map[string]string{"a": "", "b": "1", "c": "2"} {
		_, result := actiontest.Run(t, d.WithFuzz(3), oneFile(strings.Replace(old, changed, "z", 1)))
		if result.Outcome != action.Applied || result.Options["fuzz"] != want {
			t.Errorf("without %s: %s with %v", changed, result.Outcome, result.Options)
		}
	}
}

func TestADiffThatLeavesSomethingOutIsAConflict(t *testing.T) {
	for line, name := range map[string]string{
		"Only in b/serve: limits":                                        "b/serve/limits",
		"Only in ../old/serve/: a: b.json":                               "old/serve/a: b.json",
		"Common subdirectories: a/serve/x and b/serve/x":                 "b/serve/x",
		"File a/x is a regular empty file while file b/x is a directory": "b/x",
		"Binary file serve/k.bin has changed":                            "serve/k.bin",
		"Only in b/serve: __pycache__":                                   "",
		"Only in b/serve/__pycache__: m.cpython-312.pyc":                 "",
		"Subject: Fix\n\nOnly in Python 3.12: a crash\n---":              "",
	} {
		d := mustParse(t, line+"\n"+simpleDiff)
		if err := d.Omissions(); (err != nil) != (name != "") || err != nil && !strings.HasPrefix(err.Error(), name+": ") {
			t.Errorf("%q gives %v", line, err)
		}
		if d.Fingerprint() != mustParse(t, simpleDiff).Fingerprint() {
			t.Errorf("%q changes the fingerprint", line)
		}
		if name != "" {
			d, err := d.Excluding([]string{name})
			if must(t, err); d.Omissions() != nil {
				t.Errorf("%q cannot be excluded", line)
			}
		}
	}
}

func TestAConflictShowsEveryHunkWithin80Columns(t *testing.T) {
	long := "        call(" + strings.Repeat("引数, ", 40)
	old := numbered(long+"%d)\n", 60)
	edit := func(text, to string) string {
		return strings.NewReplacer(" 10)", to, " 30)", to, " 50)", to).Replace(text)
	}
	diff := diffOf(old, edit(old, " new)"))
	file := &fstest.MapFile{Data: []byte(strings.NewReplacer(" 10)", " other\x1b)", " 50)", " other)").Replace(old))}
	_, result := actiontest.Run(t, mustParse(t, diff+strings.ReplaceAll(diff, "m.py", "n.py")), fstest.MapFS{"m.py": file, "n.py": file})
	headlines := regexp.MustCompile(`(?m)^\S+ hunk \d`).FindAllString(result.Detail, -1)
	if !slices.Equal(headlines, []string{"m.py: hunk 1", "m.py: hunk 3", "n.py: hunk 1", "n.py: hunk 3"}) || strings.Count(result.Detail, `other\x1b)`) != 2 {
		t.Errorf("got\n%s", result.Detail)
	}
	for line := range strings.Lines(result.Detail) {
		if runewidth.StringWidth(line) > 80-7 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestAConflictNamesAnOptionOnlyIfItHelps(t *testing.T) {
	const old = "a\nb\nc\nd\nx\ne\nf\ng\nh\n"
	code := diffOf(old, strings.Replace(old, "x", "y", 1))
	d := mustParse(t, code+strings.ReplaceAll(code, "m.py", "src/t.json")).Map(func(name string) (string, bool) { return strings.TrimPrefix(name, "src/"), true })
	for gone, want := range map[[2]string]string{
		{"c", "a"}: "--fuzz 2", {"x", "a"}: "", {"c", "x"}: "", {"x", "x"}: "", {"a", "x"}: "--exclude='src/t.json'",
	} {
		without := func(line string) *fstest.MapFile {
			return &fstest.MapFile{Data: []byte(strings.Replace(old, line, "z", 1))}
		}
		_, result := actiontest.Run(t, d, fstest.MapFS{"m.py": without(gone[0]), "t.json": without(gone[1])})
		if got := regexp.MustCompile(`--\S+( \d)?`).FindAllString(result.Detail, -1); result.Outcome != action.Conflict || strings.Join(got, " ") != want {
			t.Errorf("without %q, want %q: %s", gone, want, result.Detail)
		}
	}
}

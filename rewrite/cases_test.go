package rewrite

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/layerpatch/layerpatch/internal/action/actiontest"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// A case is a txtar file with these parts:
//
//	want       the outcome, and after ": " a part of the detail
//	again      the outcome of a second run, if it is not "already"
//	in/PATH    the tree
//	out/PATH   the files that change
//	deleted    the paths that go
//	set.yaml   the rule, or else fix.diff, or else the torch rule that the directory is named for
//
// Each runs with the tree and the patch saved in several ways. What is applied
// must then be "already", and come out again if it is reversible.
func TestCases(t *testing.T) {
	names, _ := filepath.Glob("testdata/*/*.txtar")
	if len(names) == 0 {
		t.Fatal("no cases")
	}
	for _, name := range names {
		t.Run(strings.TrimPrefix(filepath.ToSlash(name), "testdata/"), func(t *testing.T) {
			archive, err := txtar.ParseFile(name)
			must(t, err)
			parts := map[string]string{}
			for _, f := range archive.Files {
				parts[f.Name] = unidiff.ToLF(string(f.Data))
			}
			action := caseAction(t, name, parts, asIs)
			runCase(t, action, parts, asIs)
			runCase(t, action, parts, asWindows)
			for _, save := range []func(string) string{asWindows, withoutFinalNewline, withBlankLines} {
				variant := caseAction(t, name, parts, save)
				runCase(t, variant, parts, asIs)
				if variant.Fingerprint() != action.Fingerprint() {
					t.Errorf("the fingerprint differs for %q", save("a\n"))
				}
			}
		})
	}
}

func asIs(text string) string                { return text }
func asWindows(text string) string           { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
func withoutFinalNewline(text string) string { return strings.TrimSuffix(text, "\n") }

func withBlankLines(text string) string {
	return "\n" + strings.NewReplacer("\n@@", "\n\n@@", "\ndiff ", "\n\ndiff ").Replace(text) + "\n\n"
}

func caseAction(t *testing.T, name string, parts map[string]string, save func(string) string) Action {
	t.Helper()
	files, source := map[string]string{"payload": parts["payload"]}, "torch"
	for _, file := range []string{"fix.diff", "set.yaml"} {
		if text, ok := parts[file]; ok {
			files[file], source = save(text), file
		}
	}
	set, err := Load(source, LoadOptions{Dir: writeFiles(t, files)})
	must(t, err)
	i := slices.IndexFunc(set.Rules, func(r Rule) bool { return r.Name == filepath.Base(filepath.Dir(name)) })
	return set.Rules[max(i, 0)].Action
}

func runCase(t *testing.T, action Action, parts map[string]string, save func(string) string) {
	t.Helper()
	before, want := fstest.MapFS{}, fstest.MapFS{}
	for _, part := range slices.Sorted(maps.Keys(parts)) {
		dir, name, _ := strings.Cut(part, "/")
		file := &fstest.MapFile{Data: []byte(save(parts[part])), Mode: 0o644}
		if dir == "in" {
			before[name] = file
		}
		if dir == "in" || dir == "out" {
			want[name] = file
		}
	}
	for name := range strings.FieldsSeq(parts["deleted"]) {
		delete(want, name)
	}
	after, result := actiontest.Run(t, action, before)
	outcome, detail, _ := strings.Cut(strings.TrimSpace(parts["want"]), ": ")
	if result.Outcome != Outcome(outcome) || !strings.Contains(result.Detail, detail) {
		t.Fatalf("got %s: %s\nwant %s", result.Outcome, result.Detail, parts["want"])
	}
	// A file that is written whole has the patch's line ends; an edited one keeps its own.
	add, whole := action.(addFile)
	actiontest.EqualTrees(t, after, want, func(name string) bool { return whole || before[name] == nil })
	if result.Outcome != Applied {
		return
	}
	if _, again := actiontest.Run(t, action, after); again.Outcome != cmp.Or(Outcome(strings.TrimSpace(parts["again"])), Already) {
		t.Errorf("a second run gives %s: %s", again.Outcome, again.Detail)
	}
	if r, ok := action.(Reversible); ok && !add.overwrite {
		restored, _ := actiontest.Run(t, r.Reverse(), after)
		actiontest.EqualTrees(t, restored, before, func(name string) bool { return after[name] == nil })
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

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

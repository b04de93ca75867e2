//go:build unix

package unidiff

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/action/actiontest"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

var appliers = [][]string{{"patch", "-p1", "-F0", "--force", "--binary", "--no-backup-if-mismatch"}, {"git", "apply"}}

// tool runs a program in dir, away from the user's git settings.
func tool(t *testing.T, dir, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testtool.Need(t, args[0]), args[1:]...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	out, err := cmd.Output()
	return string(out), err
}

func writeTree(t *testing.T, dir string, tree fstest.MapFS) string {
	t.Helper()
	must(t, os.CopyFS(dir, tree))
	return dir
}

// readTree keeps of a mode what git does.
func readTree(t *testing.T, dir string) fstest.MapFS {
	t.Helper()
	tree := fstest.MapFS{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := action.ReadFile(os.DirFS(dir), name)
		if err == nil {
			tree[name] = &fstest.MapFile{Data: file.Content, Mode: 0o644 | file.Mode&0o100>>6*0o111}
		}
		return err
	}))
	return tree
}

// Where the file has moved on from the diff's base, whatever we apply must be
// what both tools make of it; and where lines are distinct, we must apply it.
func TestMatcherAgreesWithPatchAndGit(t *testing.T) {
	compared := 0
	for seed := range uint64(80) {
		r := rand.New(rand.NewPCG(seed, 1))
		words := []int{6, 1 << 30}[seed%2]
		base := randomLines(r, 10+r.IntN(50), words)
		old, edited := strings.Join(base, ""), strings.Join(mutate(r, base, words), "")
		if old == edited {
			continue
		}
		dir := writeFiles(t, map[string]string{"a/m.py": old, "b/m.py": edited})
		diff, _ := tool(t, dir, "", "diff", "-u", "a/m.py", "b/m.py")
		moved := oneFile(strings.Join(slices.Insert(base, 1+r.IntN(len(base)), randomLines(r, r.IntN(5), words)...), ""))
		ours, result := actiontest.Run(t, mustParse(t, diff), moved)

		agreed := 0
		for _, applier := range appliers {
			dir := writeTree(t, t.TempDir(), moved)
			if _, err := tool(t, dir, diff, applier...); err == nil {
				agreed++
				if result.Outcome == action.Applied {
					actiontest.EqualTrees(t, ours, readTree(t, dir), nil)
					compared++
				}
			}
		}
		if result.Outcome == action.Already || result.Outcome == action.Conflict && agreed == len(appliers) && words > 6 {
			t.Errorf("seed %d: %s: %s\n%s", seed, result.Outcome, result.Detail, diff)
		}
	}
	if compared < 60 {
		t.Errorf("only %d results were compared", compared)
	}
}

func treeOf(files map[string]string, executables ...string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	for _, name := range executables {
		tree[name].Mode = 0o755
	}
	return tree
}

func TestFormatDiffIsAcceptedEverywhere(t *testing.T) {
	before := treeOf(map[string]string{
		"gone": "x\n", "gone empty": "", "emptied": "x\n", "filled": "", "mode only": "x\n", "mode and text": "x\n",
		"crlf": "a\r\nb\r\n", "to crlf": "a\nb\n", "bom": bom + "a\n", "loses bom": bom + "a\n",
		"no end": "a\nb", "gains end": "a", "loses end": "a\n", "latin": "\xe9\n", "dashes": "-- a\n",
		"dir/ö \"q\"\t\\": "a\n", "same": "a\n",
	}, "mode and text")
	after := treeOf(map[string]string{
		"new": "x\r\n", "new empty": "", "emptied": "", "filled": "x\r\n", "mode only": "x\n", "mode and text": "y\n",
		"crlf": "a\r\nc\r\nd\r\n", "to crlf": "a\r\nb\r\n", "bom": bom + "z\na\n", "loses bom": "a\n",
		"no end": "c\nb", "gains end": "a\n", "loses end": "a", "latin": "\xe8\n", "dashes": "++ b\n",
		"dir/ö \"q\"\t\\": "b\n", "same": "a\n",
	}, "mode only", "new")
	diff := formatTrees(before, after)
	checkDiff(t, diff, before, after)
	for _, applier := range appliers {
		dir := writeTree(t, t.TempDir(), before)
		if out, err := tool(t, dir, diff, applier...); err != nil {
			t.Fatalf("%s: %v\n%s", applier[0], err, out)
		}
		actiontest.EqualTrees(t, readTree(t, dir), after, nil)
	}
}

func TestFormatWritesBinaryPatchesWhereTextWouldNotDo(t *testing.T) {
	before := treeOf(map[string]string{"gone": "\x00", "edit": "\x00a", "to text": "\x00", "emptied": "\x00", "mixed ends": "a\nb\n", "run": "\x00"})
	after := treeOf(map[string]string{"new": strings.Repeat("\x00\xff", 999), "edit": "\x00b", "to text": "a\n", "emptied": "", "mixed ends": "a\nc\r\nd\nb\n", "run": "\x00\x01"}, "new", "run")
	diff := formatTrees(before, after)
	checkDiff(t, diff, before, after)
	dir := writeTree(t, t.TempDir(), before)
	_, err := tool(t, dir, diff, "git", "apply")
	must(t, err)
	actiontest.EqualTrees(t, readTree(t, dir), after, nil)
}

func formatTrees(before, after fstest.MapFS) string {
	names := maps.Clone(before)
	maps.Copy(names, after)
	var diff strings.Builder
	for _, name := range slices.Sorted(maps.Keys(names)) {
		from, _ := action.ReadFile(before, name)
		to, _ := action.ReadFile(after, name)
		diff.WriteString(Format(name, from, to))
	}
	return diff.String()
}

func TestReadsWhatGitWrites(t *testing.T) {
	long := func(prefix string) string {
		var text strings.Builder
		for i := range 20 {
			fmt.Fprintln(&text, prefix, i)
		}
		return text.String()
	}
	blob := strings.Repeat("\x00\x01binary", 200)
	before := treeOf(map[string]string{
		"pkg/edit.py": long("e"), "pkg/move.py": long("m"), "pkg/gone.py": "g\n", "pkg/run": "r\n", "pkg/blob": blob, "pkg/gone.bin": "\x00\x02",
	}, "pkg/move.py")
	after := treeOf(map[string]string{
		"pkg/edit.py": "größe\n" + long("e"), "pkg/moved ö.py": long("m") + "end", "pkg/twin.py": long("e"), "pkg/run": "r\n",
		"pkg/blob": blob + "\x00more", "pkg/new.bin": "\x00\x01", "pkg/__init__.py": "",
	}, "pkg/moved ö.py", "pkg/run")
	dir := t.TempDir()
	git := func(args string) string {
		out, err := tool(t, dir, "", strings.Fields("git -c user.name=T -c user.email=t@registry.example "+args)...)
		must(t, err)
		return out
	}
	git("init")
	for _, tree := range []fstest.MapFS{before, after} {
		must(t, os.RemoveAll(filepath.Join(dir, "pkg")))
		writeTree(t, dir, tree)
		git("add -A")
		git("commit -m Größe")
	}
	for _, args := range []string{
		"diff --binary HEAD~", "diff --binary -C -U0 HEAD~", "diff --binary --no-prefix HEAD~", "diff --binary --no-renames HEAD~",
		"show --binary", "format-patch --stdout -1 -C", "format-patch --stdout -1 --attach", "format-patch --stdout -1 --cover-letter",
	} {
		t.Run(args, func(t *testing.T) {
			diff := git(args)
			checkDiff(t, diff, before, after)
			checkDiff(t, asWindows(diff), before, after)
			if subject := mustParse(t, diff).subject; strings.HasPrefix(args, "format-patch") && subject != "Größe" {
				t.Errorf("the subject is %q", subject)
			}
		})
	}
}

func checkDiff(t *testing.T, text string, before, after fstest.MapFS) {
	t.Helper()
	d := mustParse(t, text)
	got, result := actiontest.Run(t, d, before)
	if _, again := actiontest.Run(t, d, after); result.Outcome != action.Applied || again.Outcome != action.Already {
		t.Fatalf("%s %s, then %s %s", result.Outcome, result.Detail, again.Outcome, again.Detail)
	}
	actiontest.EqualTrees(t, got, after, nil)
	got, _ = actiontest.Run(t, d.Reverse(), after)
	actiontest.EqualTrees(t, got, before, nil)
}

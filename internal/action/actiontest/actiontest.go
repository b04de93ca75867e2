// Package actiontest runs actions on trees in memory.
package actiontest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
)

// Run returns the tree as the action leaves it.
func Run(tb testing.TB, a action.Action, tree fstest.MapFS) (fstest.MapFS, action.Result) {
	tb.Helper()
	result, err := a.Apply(tb.Context(), action.Target{Tree: tree, Modules: []string{"torch", "transformers"}})
	if err != nil {
		tb.Fatal(err)
	}
	if (result.Outcome == action.Applied) != (len(result.Edits) > 0) {
		tb.Fatalf("%s with %d edits", result.Outcome, len(result.Edits))
	}
	tree = maps.Clone(tree)
	for _, edit := range result.Edits {
		if edit.Kind == change.Removal {
			maps.DeleteFunc(tree, func(name string, _ *fstest.MapFile) bool { return strings.HasPrefix(name+"/", edit.Path+"/") })
			continue
		}
		data, err := edit.Content.ReadAll()
		if err != nil {
			tb.Fatal(err)
		}
		old := cmp.Or(tree[edit.Path], &fstest.MapFile{Mode: 0o644})
		tree[edit.Path] = &fstest.MapFile{Data: data, Mode: cmp.Or(edit.Mode, old.Mode)}
	}
	return tree, result
}

// EqualTrees compares names, modes and content. Where anyLineEnds says so, CRLF and a BOM make no difference.
func EqualTrees(tb testing.TB, got, want fstest.MapFS, anyLineEnds func(name string) bool) {
	tb.Helper()
	if got, want := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(got, want) {
		tb.Fatalf("got the files %q, want %q", got, want)
	}
	plain := strings.NewReplacer("\r\n", "\n", "\ufeff", "").Replace
	for name, file := range want {
		a, b := string(got[name].Data), string(file.Data)
		if got[name].Mode != file.Mode || a != b && (anyLineEnds == nil || !anyLineEnds(name) || plain(a) != plain(b)) {
			tb.Fatalf("%s:\ngot  %o %q\nwant %o %q", name, got[name].Mode, a, file.Mode, b)
		}
	}
}

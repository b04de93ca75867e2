package disk

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/change"
)

func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	fsys := os.DirFS(dir)
	err := fs.WalkDir(fsys, ".", func(name string, _ fs.DirEntry, err error) error {
		content, _ := fs.ReadFile(fsys, name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestAFailureLeavesEveryFileAsItWas(t *testing.T) {
	good := []change.Change{{Path: "a", Content: change.Bytes([]byte("new"))}, {Path: "b", Kind: change.Removal}, {Path: "new/dir/c", Content: change.Bytes([]byte("new"))}}
	for name, bad := range map[string]change.Change{
		"while staging":  {Path: "a/below", Content: change.Bytes([]byte("new"))},
		"while swapping": {Path: "a/below", Kind: change.Removal},
	} {
		host := t.TempDir()
		if err := os.CopyFS(host, fstest.MapFS{"a": {Data: []byte("old")}, "b": {Data: []byte("old")}}); err != nil {
			t.Fatal(err)
		}
		before := tree(t, host)
		dir, err := Open(host)
		if err != nil {
			t.Fatal(err)
		}
		var changes []change.Change
		for _, change := range append(good, bad) {
			change.Path = path.Join(dir.Top, change.Path)
			changes = append(changes, change)
		}
		if err := dir.Write(t.Context(), changes); err == nil || !maps.Equal(tree(t, host), before) {
			t.Errorf("%s: got %v and %q", name, err, tree(t, host))
		}

		want := map[string]string{".": "", "a": "new", "new": "", "new/dir": "", "new/dir/c": "new"}
		if err := dir.Write(t.Context(), changes[:len(good)]); err != nil || !maps.Equal(tree(t, host), want) {
			t.Errorf("%s, the next time: got %v and %q", name, err, tree(t, host))
		}
	}
}

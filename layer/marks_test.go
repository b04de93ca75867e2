package layer

import (
	"io/fs"
	"testing"
)

func TestAMarkStaysWithOneEntryOfOneLayer(t *testing.T) {
	cache, base := Cache{Dir: t.TempDir()}, gzipped(dir("d"), file("a", "1"), file("b", "2"), file("c", "3"), hardlink("same", "a"))
	at := func(fsys fs.FS, name string) info { return must(fs.Lstat(fsys, name)).(info) }
	first := open(t, cache, base)
	for _, name := range []string{"a", "c", "d"} {
		at(first, name).Mark("key")
	}
	first.Close()

	later := open(t, cache, base, gzipped(dir("d"), file("x", ""), file("y", ""), file("c", "3")))
	for name, want := range map[string]bool{"a": true, "same": true, "b": false, "c": false, "d": false, "x": false} {
		if got := at(later, name).Marked("key"); got != want {
			t.Errorf("%s is marked: %t", name, got)
		}
	}
	if at(later, "a").Marked("another key") || at(open(t, Cache{}, base), "a").Marked("key") {
		t.Error("a mark shows under another key, or without the cache")
	}
}

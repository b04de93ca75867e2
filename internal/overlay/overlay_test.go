package overlay_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/layer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// describe lists every path with its mode, and what reading it through any links gives.
func describe(fsys fs.FS) map[string]string {
	all := map[string]string{}
	must(0, fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		target, _ := fs.ReadLink(fsys, name)
		text, _ := fs.ReadFile(fsys, name)
		all[name] = fmt.Sprint(must(e.Info()).Mode(), target, " ", string(text))
		return err
	}))
	return all
}

// Whatever the overlay shows is what a container sees with the overlay's changes as a layer.
func TestTheOverlayShowsWhatItsChangesMake(t *testing.T) {
	lower := must(testimage.Image([]testimage.Entry{
		testimage.File("a/a", "1"), testimage.File("a/b/a", "2").With(0o755, 0, 0), testimage.Symlink("b", "a/b"), testimage.Symlink("a/c", "/a/a"), testimage.File("c", "3"),
	}).Layers())[0]
	scanner := layer.NewScanner(layer.Cache{}, 0)
	base := must(scanner.Open(t.Context(), lower))
	defer base.Close()
	name := rapid.StringMatching(`[abc](/[abc]){0,2}`)
	testtool.Property(t, func(rt *rapid.T) {
		files := overlay.New(base)
		for i := range rapid.IntRange(1, 8).Draw(rt, "changes") {
			c := change.Write(name.Draw(rt, "path"), fmt.Append(nil, "new ", i))
			switch c.Kind = change.Kind(rapid.IntRange(0, 3).Draw(rt, "kind")); c.Kind {
			case change.Link:
				c.Target = "/" + name.Draw(rt, "target")
			case change.File:
				c.Mode = rapid.SampledFrom([]fs.FileMode{0, 0, 0o600}).Draw(rt, "mode")
			default:
			}
			before := describe(files)
			if _, err := files.Apply(c); err != nil && !maps.Equal(before, describe(files)) {
				rt.Fatalf("%v, and yet the files have changed", err)
			}
		}
		top, err := base.Layer(t.Context(), files.Changes())
		if err != nil {
			rt.Fatal(err)
		}
		stacked := must(scanner.Open(t.Context(), lower, top))
		defer stacked.Close()
		if got, want := describe(files), describe(stacked); !maps.Equal(got, want) {
			rt.Fatalf("the overlay shows\n%q\nand its layer\n%q", got, want)
		}
	})
}

func TestANewFileIsNoDirectoryThoughAPathBelowItWasLookedFor(t *testing.T) {
	base := must(layer.NewScanner(layer.Cache{}, 0).Open(t.Context()))
	defer base.Close()
	files := overlay.New(base)
	must(files.Apply(change.Write("other", nil)))
	if _, err := files.Lstat("a/b"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	must(files.Apply(change.Write("a", nil)))
	if _, err := files.Apply(change.Write("a/b", nil)); !errors.Is(err, overlay.ErrNotDir) {
		t.Errorf("writing below a file: %v", err)
	}
}

func TestAPathPassesThroughAtMostFortyLinks(t *testing.T) {
	base := must(layer.NewScanner(layer.Cache{}, 0).Open(t.Context()))
	defer base.Close()
	files := overlay.New(base)
	must(files.Apply(change.Change{Path: "l", Kind: change.Link, Target: "."}))
	for links := range rootpath.MaxLinks + 2 {
		if _, err := files.Resolve(strings.Repeat("l/", links) + "file"); errors.Is(err, rootpath.ErrLoop) != (links > rootpath.MaxLinks) {
			t.Errorf("through %d links: %v", links, err)
		}
	}
}

func TestTheOverlayIsAFileSystem(t *testing.T) {
	files := overlay.Over(fstest.MapFS{"a/old": {}, "a/kept": {Data: []byte("x")}, "b/gone": {}})
	for _, c := range []change.Change{change.Remove("a/old"), change.Remove("b"), change.Write("b/new", []byte("y")), change.Write("c/d/e", nil)} {
		must(files.Apply(c))
	}
	if err := fstest.TestFS(files, "a/kept", "b/new", "c/d/e"); err != nil {
		t.Error(err)
	}
}

package patch_test

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

type entries = []testimage.Entry

var (
	file     = testimage.File
	symlink  = testimage.Symlink
	hardlink = testimage.Hardlink
)

const site = "opt/venv/lib/python3.12/site-packages"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func patcher(sets ...*rewrite.Set) *patch.Patcher { return must(patch.New(patch.Options{Sets: sets})) }

// diffs makes a set with a rule for each diff.
func diffs(texts ...string) *rewrite.Set {
	set := &rewrite.Set{}
	for i, text := range texts {
		set.Rules = append(set.Rules, rewrite.Rule{Name: string(rune('a' + i)), Action: must(rewrite.ParseDiff([]byte(text)))})
	}
	return set
}

// diffOf is the diff between two texts, where "" is no file.
func diffOf(name, before, after string) string {
	state := func(text string) *rewrite.File {
		if text == "" {
			return nil
		}
		return &rewrite.File{Content: []byte(text), Mode: 0o644}
	}
	return rewrite.FormatDiff(name, state(before), state(after))
}

// apply patches an image, and makes sure that a second run adds nothing.
func apply(t *testing.T, p *patch.Patcher, img v1.Image) (v1.Image, *patch.ImageReport) {
	t.Helper()
	patched, report, err := p.Image(t.Context(), img)
	if err != nil {
		t.Fatal(err)
	}
	again, _, err := p.Image(t.Context(), patched)
	if err != nil || must(again.Digest()) != must(patched.Digest()) {
		t.Fatalf("the second run did not leave the image alone: %v", err)
	}
	return patched, report.Images[0]
}

func files(t *testing.T, artifact patch.Artifact) fs.FS {
	t.Helper()
	fsys := must(patcher().Files(t.Context(), artifact))
	t.Cleanup(func() { fsys.Close() })
	return fsys
}

func read(t *testing.T, artifact patch.Artifact, name string) string {
	t.Helper()
	return string(must(fs.ReadFile(files(t, artifact), name)))
}

// changed lists the paths that changed in one way, without the leading slash.
func changed(report *patch.ImageReport, kind string) (paths []string) {
	for _, c := range report.Changes {
		if c.Kind == kind {
			paths = append(paths, c.Path[1:])
		}
	}
	return paths
}

func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n\t%s\nwant:\n\t%s", what, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

var recordRow = regexp.MustCompile(`(?m)^.*/\.layerpatch/.*\n`)

// withoutRecords drops from a RECORD the rows of layerpatch's own files.
func withoutRecords(text string) string { return recordRow.ReplaceAllString(text, "") }

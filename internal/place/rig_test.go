package place_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

type (
	entries = []testimage.Entry
	files   = map[string]string
)

const (
	site            = "opt/venv/lib/python3.12/site-packages"
	one, two, three = "n = 1\n", "n = 2\n", "n = 3\n"
	binary          = "\x00"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// installed is a distribution in a site, with a package of its own name.
func installed(site, name string, content files) entries {
	all := files{name + "/__init__.py": ""}
	for file, text := range content {
		all[name+"/"+file] = text
	}
	return testimage.Distribution(site, name, "1.0", all)
}

func loose(content files) (list entries) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		list = append(list, testimage.File(name, content[name]))
	}
	return list
}

// diffOf is the diff between two texts as git writes it, where "" is no file.
func diffOf(name, before, after string) string {
	state := func(text string) *rewrite.File {
		if text == "" {
			return nil
		}
		return &rewrite.File{Content: []byte(text), Mode: 0o644}
	}
	return rewrite.FormatDiff(name, state(before), state(after))
}

func each(before, after string, names []string) string {
	var diff strings.Builder
	for _, name := range names {
		diff.WriteString(diffOf(name, before, after))
	}
	return diff.String()
}

func edits(names ...string) string   { return each(one, two, names) }
func adds(names ...string) string    { return each("", one, names) }
func deletes(names ...string) string { return each(one, "", names) }

func renames(from, to string) string {
	return "diff --git a/" + from + " b/" + to + "\nsimilarity index 100%\nrename from " + from + "\nrename to " + to + "\n"
}

// A trial is a diff, the image that it is for, and what must come of it.
type trial struct {
	image   entries
	workDir string
	diff    string
	pkg     string
	jit     []string

	// In both lists, "~" stands for the site.
	want, skipped []string
	// If the diff is to be refused, err is the kind of error, and says has parts of its text.
	err  error
	says []string
}

func runAll(t *testing.T, image entries, trials map[string]trial) {
	t.Helper()
	for name, c := range trials {
		c.image = slices.Concat(image, c.image)
		t.Run(name, c.run)
	}
}

func (c trial) patch(t *testing.T, img v1.Image) (v1.Image, *patch.Report, error) {
	t.Helper()
	diff := must(must(rewrite.ParseDiff([]byte(c.diff))).WithJIT(c.jit...))
	set := &rewrite.Set{Rules: []rewrite.Rule{{Name: "fix", Package: c.pkg, Action: diff}}}
	return must(patch.New(patch.Options{Sets: []*rewrite.Set{set}})).Image(t.Context(), img)
}

func (c trial) run(t *testing.T) {
	img := must(mutate.Config(testimage.Image(c.image), v1.Config{WorkingDir: c.workDir}))
	patched, report, err := c.patch(t, img)
	if c.says != nil {
		if c.err == nil {
			c.err = patch.ErrConflict
		}
		if !errors.Is(err, c.err) || slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
			t.Fatalf("got %v, want %v with %q", err, c.err, c.says)
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	var changed, skipped []string
	for _, change := range report.Images[0].Changes {
		if change.Kind == "source" {
			changed = append(changed, strings.Replace(change.Path[1:], site, "~", 1))
		}
	}
	for _, outcome := range report.Images[0].Outcomes {
		skipped = append(skipped, outcome.Skipped...)
	}
	wantSame(t, "changed", changed, c.want)
	wantSame(t, "skipped", skipped, c.skipped)
	c.jit = nil // the record has it
	if again, _, err := c.patch(t, patched); err != nil || must(again.Digest()) != must(patched.Digest()) {
		t.Errorf("the second run did not leave the image alone: %v", err)
	}
}

func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func list(names ...string) []string { return names }

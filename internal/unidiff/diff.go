package unidiff

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/glob"
)

// A side is a state of the files: without a diff, or with it.
type side int

const (
	oldSide side = iota
	newSide
)

func (s side) other() side { return 1 - s }

// A Diff is a unified diff, or a series of them, as an [action.Action]. It is immutable.
type Diff struct {
	changes      []fileDiff // in the order of the series
	from         side       // newSide if reversed
	fuzz         int
	exclude      glob.Set
	subject      string
	seriesLength int
	fromRoot     bool
	// ofCopies says that the diff compares two directories, which its paths start with.
	ofCopies bool
}

// A DiffFile is a path that a diff reads or writes.
type DiffFile struct {
	Path    string // clean, with no leading slash, "a/" or "b/"
	Added   bool   // does not exist before the series
	Deleted bool   // does not exist after it
	InCopy  bool   // starts with the name of a copy of the tree, as in "diff -r old new"
}

// Files returns each path once, in the order of first mention.
func (d *Diff) Files() []DiffFile {
	var files []DiffFile
	index := map[string]int{}
	for _, c := range d.changes {
		for _, name := range c.name {
			if name == "" {
				continue
			}
			if _, ok := index[name]; !ok {
				index[name] = len(files)
				files = append(files, DiffFile{Path: name, Added: name != c.name[oldSide], InCopy: d.ofCopies})
			}
			files[index[name]].Deleted = name != c.name[newSide] && !c.copied
		}
	}
	if d.from == newSide {
		for i, f := range files {
			files[i].Added, files[i].Deleted = f.Deleted, f.Added
		}
	}
	return files
}

// Map returns a copy with each path moved into the target's tree, and without
// the files that are not kept. A rename with just one side kept becomes a
// conflict, as does a copy without its source: the diff lacks the content.
func (d *Diff) Map(move func(path string) (to string, keep bool)) *Diff {
	mapped := *d
	mapped.changes = nil
	for _, c := range d.changes {
		var kept [2]bool
		original := c.name
		for s, name := range original {
			if name == "" {
				continue
			}
			if to, keep := move(name); keep {
				kept[s], c.name[s] = true, to
				if !fs.ValidPath(to) {
					c.unsupported = "the path leaves the root"
				}
			}
		}
		if !kept[newSide] && (!kept[oldSide] || c.copied) {
			continue
		}
		if kept[oldSide] != kept[newSide] && !slices.Contains(original[:], "") {
			c.unsupported = fmt.Sprintf("the diff makes %s from %s, and only one of them is to be patched", original[newSide], original[oldSide])
			if kept[oldSide] {
				c.name[newSide] = ""
			} else {
				c.name[oldSide] = ""
			}
		}
		mapped.changes = append(mapped.changes, c)
	}
	return &mapped
}

// WithFuzz returns a copy whose hunks may ignore up to n lines at each end of
// their context, where they match in no other way. Some context must always match.
func (d *Diff) WithFuzz(n int) *Diff {
	fuzzy := *d
	fuzzy.fuzz = max(n, 0)
	return &fuzzy
}

// Excluding returns a copy with more patterns for [Diff.Excludes].
func (d *Diff) Excluding(patterns []string) (*Diff, error) {
	narrowed := *d
	var err error
	if narrowed.exclude, err = d.exclude.With(patterns...); err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	return &narrowed, nil
}

// Excludes reports whether the user left a path out. Apply does not ask: the caller
// drops such paths with [Diff.Map], and can then tell the user about them.
func (d *Diff) Excludes(name string) bool { return d.exclude.Match(name) }

// Reverse returns the *Diff that takes d back out.
func (d *Diff) Reverse() action.Action {
	reversed := *d
	reversed.from = d.from.other()
	return &reversed
}

// RootHeading is the first line of a diff of an image. Git and patch pass over it.
const RootHeading = "# The paths of this diff start at the root directory.\n"

// FromRoot reports whether the diff starts with [RootHeading].
func (d *Diff) FromRoot() bool { return d.fromRoot }

// SeriesLength returns the 7 of a first mail that is tagged [PATCH 2/7], or 0.
func (d *Diff) SeriesLength() int { return d.seriesLength }

// Subject returns the subject of the first mail in the diff, or "".
func (d *Diff) Subject() string { return d.subject }

// Omissions returns a conflict if the diff admits to leaving something out, as
// with "Only in new/serve: limits", and the user has not excluded it. Whether
// that matters cannot be told from an image, so it is asked before placing the diff.
func (d *Diff) Omissions() error {
	var failed failures
	for _, c := range d.changes {
		if c.omitted && !d.Excludes(c.stated) {
			failed = append(failed, &failure{file: c.stated, headline: c.unsupported, advice: "If the fix works without it, add " + excludeFlag(c.stated)})
		}
	}
	if failed == nil {
		return nil
	}
	return action.ConflictError(failed.Error())
}

// Fingerprint covers the changes and the excluded paths, but no dates, messages,
// headings or line ends. Nor does it cover what decides only whether a diff
// applies, and not what comes of it: the fuzz and the omissions.
//
// Images and mirrors store fingerprints. That is why a 0 stands in for the fuzz,
// and why the omission of a .py file counts all the same.
func (d *Diff) Fingerprint() string {
	parts := []any{"diff", d.from, 0, strings.Join(d.exclude, "\x00")}
	for _, c := range d.changes {
		if !c.omitted || path.Ext(c.stated) == ".py" {
			parts = append(parts, c.fingerprint())
		}
	}
	return action.Fingerprint(parts...)
}

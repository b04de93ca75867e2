package rewrite

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/place"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// A Diff is a unified diff, or a series of them, as an [Action]. It is immutable.
type Diff struct {
	diff  *unidiff.Diff
	hints place.Hints
}

// ParseDiff reads what "git diff", "diff -u" and "git format-patch" write, one
// patch or a series. Its errors match [ErrInvalid].
func ParseDiff(data []byte) (*Diff, error) {
	diff, err := unidiff.Parse(data)
	if err != nil {
		return nil, invalidError{err}
	}
	return &Diff{diff: diff}, nil
}

// Apply implements [Action]. In an image it first finds out where the diff's
// files are installed. In a tree of the caller's own, it takes the paths as they are.
func (d *Diff) Apply(ctx context.Context, target Target) (Result, error) {
	if err := d.diff.Omissions(); err != nil {
		return action.Failed(err)
	}
	if target.Survey == nil {
		return d.diff.Apply(ctx, target)
	}
	// What was applied with --fuzz is recognised without the flag.
	if fuzz, err := strconv.Atoi(target.Options["fuzz"]); err == nil {
		d = d.WithFuzz(fuzz)
	}
	return place.Diff(ctx, d.diff, d.hints, target)
}

// Fingerprint implements [Action].
func (d *Diff) Fingerprint() string { return d.diff.Fingerprint() }

// Reverse returns the *Diff that takes d back out.
func (d *Diff) Reverse() Action { return &Diff{d.diff.Reverse().(*unidiff.Diff), d.hints} }

// WithFuzz returns a copy whose hunks may ignore up to n lines at each end of
// their context, where they match in no other way. Some context must always match.
func (d *Diff) WithFuzz(n int) *Diff { return &Diff{d.diff.WithFuzz(n), d.hints} }

// WithJIT returns a copy that may change the installed C, C++ and CUDA sources
// that match a glob, such as "*.cu": the package compiles those at run time.
// Its errors match [ErrInvalid].
func (d *Diff) WithJIT(patterns ...string) (*Diff, error) {
	jit, err := d.hints.JIT.With(patterns...)
	if err != nil {
		return nil, invalidError{fmt.Errorf("jit: %w", err)}
	}
	return &Diff{d.diff, place.Hints{JIT: jit, Series: d.hints.Series}}, nil
}

func (d *Diff) excluding(patterns []string) (*Diff, error) {
	diff, err := d.diff.Excluding(patterns)
	return &Diff{diff, d.hints}, err
}

// joinSeries tells the patches that "git format-patch" has numbered as one series of each other's files.
func joinSeries(rules []Rule) {
	byLength := map[int][]*Diff{}
	for _, rule := range rules {
		d := rule.Action.(*Diff)
		byLength[d.diff.SeriesLength()] = append(byLength[d.diff.SeriesLength()], d)
	}
	for length, diffs := range byLength {
		if len(diffs) > length { // they have no numbers, or are several series
			continue
		}
		var paths []string
		for _, d := range diffs {
			for _, f := range d.diff.Files() {
				paths = append(paths, f.Path)
			}
		}
		slices.Sort(paths)
		paths = slices.Compact(paths)
		for _, d := range diffs {
			d.hints.Series = paths
		}
	}
}

// A File is the content and mode of a regular file. A nil *File is an absent one.
type File = action.File

// FormatDiff returns the change to one file as git would write it, which
// [ParseDiff], "git apply" and "patch -p1" accept, or "" if there is none.
// The path has no leading slash.
func FormatDiff(path string, before, after *File) string { return unidiff.Format(path, before, after) }

// Reverse returns the set that backs s out: its diffs and replacements, last first, each named NAME-reversed.
// Its errors match [ErrInvalid].
func (s *Set) Reverse() (*Set, error) {
	reversed := &Set{Name: s.Name}
	for _, rule := range slices.Backward(s.Rules) {
		switch forward := rule.Action.(type) {
		case *Diff, replaceText:
			rule.Name, rule.Action = rule.Name+"-reversed", forward.(Reversible).Reverse()
		default:
			return nil, invalidError{fmt.Errorf("rule %s cannot be reversed, since it does not say what was there before; to take a patch off, use revert", rule.Name)}
		}
		reversed.Rules = append(reversed.Rules, rule)
	}
	return reversed, nil
}

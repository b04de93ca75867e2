package rewrite

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/glob"
	"github.com/layerpatch/layerpatch/internal/place"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// A Diff is a unified diff, or a series of them, as an [Action]. It is immutable.
type Diff struct {
	diff *unidiff.Diff
	jit  glob.Set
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
	return place.Diff(ctx, d.diff, d.jit, target)
}

// Fingerprint implements [Action].
func (d *Diff) Fingerprint() string { return d.diff.Fingerprint() }

// Reverse returns the *Diff that takes d back out.
func (d *Diff) Reverse() Action { return &Diff{d.diff.Reverse().(*unidiff.Diff), d.jit} }

// WithFuzz returns a copy whose hunks may ignore up to n lines at each end of
// their context, where they match in no other way. Some context must always match.
func (d *Diff) WithFuzz(n int) *Diff { return &Diff{d.diff.WithFuzz(n), d.jit} }

// WithJIT returns a copy that may change the installed C, C++ and CUDA sources
// that match a glob, such as "*.cu": the package compiles those at run time.
// Its errors match [ErrInvalid].
func (d *Diff) WithJIT(patterns ...string) (*Diff, error) {
	jit, err := d.jit.With(patterns...)
	if err != nil {
		return nil, invalidError{fmt.Errorf("jit: %w", err)}
	}
	return &Diff{d.diff, jit}, nil
}

func (d *Diff) excluding(patterns []string) (*Diff, error) {
	diff, err := d.diff.Excluding(patterns)
	return &Diff{diff, d.jit}, err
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

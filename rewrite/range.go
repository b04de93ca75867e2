package rewrite

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// A Range is a set of releases, written as PEP 440 specifiers such as
// ">=2.4,<2.11". The zero Range holds every version.
//
// Unlike in PEP 440, a vendor, development or pre-release build counts as its
// release: 2.8.0a0+nv25.5 is 2.8.0, where PEP 440 has it neither below 2.8 nor
// at or above it. A post-release stays a release of its own.
type Range struct {
	text       string
	specifiers pyspec.Range
}

// releaseSpecifier leaves out what could never match a release, such as a specifier that names a pre-release.
var releaseSpecifier = regexp.MustCompile(`^(==|!=|~=|<=|>=|<|>)?\s*(v?(?:\d+!)?\d+(?:\.\d+)*(?:\.\*|\.post\d+)?)$`)

// ParseRange reads specifiers that are separated by commas. A bare version
// means "==", and the empty string every version.
func ParseRange(text string) (Range, error) {
	if strings.TrimSpace(text) == "" {
		return Range{}, nil
	}
	var clauses []string
	for clause := range strings.SplitSeq(text, ",") {
		m := releaseSpecifier.FindStringSubmatch(strings.ToLower(strings.TrimSpace(clause)))
		if m == nil {
			return Range{}, fmt.Errorf("version range %q: %q is not a comparison with a release; write it like \">=2.4,<2.11\"", text, clause)
		}
		if m[1] == "" {
			m[1] = "=="
		}
		clauses = append(clauses, m[1]+strings.TrimPrefix(m[2], "v"))
	}
	canonical := strings.Join(clauses, ",")
	specifiers, err := pyspec.ParseRange(canonical)
	if err != nil {
		return Range{}, fmt.Errorf("version range %q: %w", text, err)
	}
	return Range{canonical, specifiers}, nil
}

// Contains reports whether version's release is in r. The version may be an
// image tag with a suffix, such as "2.10.0-cuda12.8-runtime". Only the zero
// Range contains text that is no version at all.
func (r Range) Contains(version string) bool {
	if r.text == "" {
		return true
	}
	v, err := pyspec.ParseVersion(version)
	if i := strings.IndexAny(version, "-_+"); err != nil && i > 0 {
		v, err = pyspec.ParseVersion(version[:i])
	}
	return err == nil && r.specifiers.Contains(v.Release())
}

// String returns the specifiers without spaces, and "" for the zero Range.
func (r Range) String() string { return r.text }

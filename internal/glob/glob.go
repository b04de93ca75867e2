// Package glob matches paths against the patterns that users give, as in --exclude.
package glob

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Set is a sorted list of valid patterns. The zero value matches nothing.
type Set []string

// With returns a copy that has more patterns.
func (s Set) With(patterns ...string) (Set, error) {
	s = slices.Clone(s)
	for _, pattern := range patterns {
		if pattern == "" || !doublestar.ValidatePattern(pattern) {
			return nil, fmt.Errorf("%q is not a valid glob", pattern)
		}
		if !strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
			pattern = "**/" + pattern
		}
		s = append(s, strings.TrimPrefix(path.Clean(pattern), "/"))
	}
	slices.Sort(s)
	return slices.Compact(s), nil
}

// Match reports whether a pattern covers name. As in .gitignore, one with no
// slash inside matches at any depth, and one that matches a directory covers all below it.
func (s Set) Match(name string) bool {
	for ; len(s) > 0 && name != "." && name != "/"; name = path.Dir(name) {
		if slices.ContainsFunc(s, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) }) {
			return true
		}
	}
	return false
}

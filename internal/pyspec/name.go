// Package pyspec is the language that Python's packaging tools share: names
// (PEP 503), versions and their ranges (PEP 440), and requirements with their
// markers (PEP 508). It knows neither files nor indexes.
//
// Where the specs leave room, it answers as Python's packaging library does.
package pyspec

import (
	"regexp"
	"strings"
)

const namePattern = `[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?`

var (
	wholeName  = regexp.MustCompile(`^` + namePattern + `$`)
	separators = regexp.MustCompile(`[-_.]+`)
)

// ValidName reports whether a distribution or an extra may have this name.
func ValidName(name string) bool { return wholeName.MatchString(name) }

// Normalize spells a name as PEP 503 compares it: "Zope_Interface" is "zope-interface".
func Normalize(name string) string {
	return separators.ReplaceAllString(strings.ToLower(name), "-")
}

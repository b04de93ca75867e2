package pyspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Requirement is what a user or a distribution asks for:
// `requests[socks]>=2.32; python_version >= "3.9"`, or `name @ URL`.
type Requirement struct {
	Name   string   // normalised
	Extras []string // normalised and sorted
	Range  Range
	URL    string
	Marker Marker
}

var (
	requirementStart = regexp.MustCompile(`^\s*(` + namePattern + `)\s*(?:\[([^\]]*)\])?\s*`)
	// A URL may hold a semicolon, so a space must come before that of its marker.
	urlAndMarker = regexp.MustCompile(`^@\s*(\S+)(?:\s+(;.*))?$`)
)

// ParseRequirement reads a requirement. Its errors do not repeat a URL, which may hold a password.
func ParseRequirement(text string) (Requirement, error) {
	m := requirementStart.FindStringSubmatch(text)
	if m == nil {
		return Requirement{}, errors.New("a requirement starts with the name of a package")
	}
	r := Requirement{Name: Normalize(m[1])}
	for extra := range strings.SplitSeq(m[2], ",") {
		if extra = strings.TrimSpace(extra); ValidName(extra) {
			r.Extras = append(r.Extras, Normalize(extra))
		} else if strings.TrimSpace(m[2]) != "" {
			return r, fmt.Errorf("%s: %q is not the name of an extra", m[1], extra)
		}
	}
	slices.Sort(r.Extras)
	r.Extras = slices.Compact(r.Extras)

	rest := strings.TrimSpace(text[len(m[0]):])
	if url := urlAndMarker.FindStringSubmatch(rest); url != nil {
		r.URL, rest = url[1], url[2]
	}
	versions, marker, hasMarker := strings.Cut(rest, ";")
	if strings.Contains(versions, "@") || strings.Contains(versions, "://") {
		return r, fmt.Errorf(`%s: write "name @ URL", with a space before the ";" of any marker`, m[1])
	}
	if versions = strings.TrimSpace(versions); strings.HasPrefix(versions, "(") && strings.HasSuffix(versions, ")") {
		versions = versions[1 : len(versions)-1]
	}
	var err error
	if r.Range, err = ParseRange(versions); err == nil && hasMarker {
		r.Marker, err = ParseMarker(marker)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", m[1], err)
	}
	return r, nil
}

// String returns the name, extras and range: "requests[socks]>=2.32". It leaves out the URL and the marker.
func (r Requirement) String() string {
	if len(r.Extras) == 0 {
		return r.Name + r.Range.String()
	}
	return r.Name + "[" + strings.Join(r.Extras, ",") + "]" + r.Range.String()
}

package pyspec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Range is a list of version specifiers that must all hold, such as ">=1.26,!=2.0.*".
// The empty Range holds every version.
type Range []specifier

type specifier struct {
	op, text string
	version  Version // zero for "==="
	prefix   bool    // the text ends in ".*"
}

var specifierPattern = regexp.MustCompile(`^\s*(===|==|!=|~=|<=|>=|<|>)\s*([^\s,;()]+)\s*$`)

// ParseRange reads specifiers with commas between them.
func ParseRange(text string) (Range, error) {
	var r Range
	for part := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		s, ok := parseSpecifier(part)
		if !ok {
			return nil, fmt.Errorf("%q is not a version specifier such as ==1.2.3 or >=1.2", strings.TrimSpace(part))
		}
		r = append(r, s)
	}
	return r, nil
}

func parseSpecifier(text string) (specifier, bool) {
	m := specifierPattern.FindStringSubmatch(text)
	if m == nil {
		return specifier{}, false
	}
	s := specifier{op: m[1], text: m[2]}
	if s.op == "===" {
		return s, true
	}
	text, s.prefix = strings.CutSuffix(s.text, ".*")
	v, err := ParseVersion(text)
	s.version = v
	switch equality := s.op == "==" || s.op == "!="; {
	case err != nil:
		return s, false
	case s.prefix:
		return s, equality && !v.IsPrerelease() && v.post == absent && !v.IsLocal()
	default:
		return s, equality || !v.IsLocal() && (s.op != "~=" || len(v.release) > 1)
	}
}

// Exactly returns the range "==v".
func Exactly(v Version) Range { return Range{{op: "==", text: v.String(), version: v}} }

func (r Range) String() string {
	parts := make([]string, len(r))
	for i, s := range r {
		parts[i] = s.op + s.text
	}
	return strings.Join(parts, ",")
}

// IsPin reports whether the range names one release, as "==2.5.0" does and "==2.*" does not.
func (r Range) IsPin() bool {
	return slices.ContainsFunc(r, func(s specifier) bool { return s.op == "===" || s.op == "==" && !s.prefix })
}

// Contains reports whether v is in the range. Prereleases count, as they do for pip once installed.
func (r Range) Contains(v Version) bool {
	return !slices.ContainsFunc(r, func(s specifier) bool { return v.IsZero() || !s.contains(v) })
}

func (s specifier) contains(v Version) bool {
	bound := s.version
	order := v.comparePublic(bound)
	switch s.op {
	case "===":
		return strings.EqualFold(v.String(), s.text)
	case "==":
		return s.equals(v)
	case "!=":
		return !s.equals(v)
	case "~=":
		return order >= 0 && v.compareRelease(bound, len(bound.release)-1) == 0
	case "<=":
		return order <= 0
	case ">=":
		return order >= 0
	case "<":
		if !bound.IsPrerelease() { // "<2.8" excludes 2.8a0
			bound.dev = 0
		}
		return v.comparePublic(bound) < 0
	default:
		if bound.post == absent && bound.dev == absent && v.post != absent { // ">2.8" excludes 2.8.post1
			v.post, v.dev = absent, absent
		}
		return v.comparePublic(bound) > 0
	}
}

func (s specifier) equals(v Version) bool {
	switch {
	case s.prefix:
		return v.compareRelease(s.version, len(s.version.release)) == 0
	case s.version.IsLocal():
		return v.Compare(s.version) == 0
	default:
		return v.comparePublic(s.version) == 0
	}
}

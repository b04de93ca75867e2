package mirror

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fvbommel/sortorder"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/strictyaml"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A selection is the tags of List, and those that pass all of the filters. The zero value is every tag.
type selection struct {
	strictyaml.Position
	List     []tagName        `yaml:"list"`
	Include  []*regexp.Regexp `yaml:"include"`
	Exclude  []*regexp.Regexp `yaml:"exclude"`
	Versions string           `yaml:"versions"`
	Newest   int              `yaml:"newest"`

	versions rewrite.Range
}

func (s *selection) validate() (err error) {
	// An empty key is refused: with all of its items commented out, it would select every tag.
	const empty = "%q is empty; fill it in, or leave the key out"
	switch {
	case s.Has("list") && len(s.List) == 0:
		return s.Errorf("list", empty, "list")
	case s.Has("include") && len(s.Include) == 0:
		return s.Errorf("include", empty, "include")
	case s.Has("versions") && strings.TrimSpace(s.Versions) == "":
		return s.Errorf("versions", empty, "versions")
	case s.Has("newest") && s.Newest < 1:
		return s.Errorf("newest", `"newest" is a number of tags, at least 1`)
	case !s.searches() && len(s.Exclude) > 0:
		return s.Errorf("exclude", `"exclude" does not apply to "list"; take the tags out of the list`)
	}
	if s.versions, err = rewrite.ParseRange(s.Versions); err != nil {
		return s.Errorf("versions", "%w", err)
	}
	return nil
}

// searches reports whether the selection needs the repository's tags.
func (s *selection) searches() bool {
	return len(s.List) == 0 || len(s.Include) > 0 || s.Versions != "" || s.Newest > 0
}

// attachment matches the tags of signatures, lists of referrers and the mirror's records, such as sha256-HEX.sig.
var attachment = regexp.MustCompile(`^sha(256|512)-[0-9a-f]{64}(\..+)?$`)

// passes applies the filters that need no other tag.
func (s *selection) passes(tag string) bool {
	matches := func(re *regexp.Regexp) bool { return re.MatchString(tag) }
	return s.searches() && !attachment.MatchString(tag) &&
		(len(s.Include) == 0 || slices.ContainsFunc(s.Include, matches)) &&
		!slices.ContainsFunc(s.Exclude, matches) && s.versions.Contains(tag)
}

// filter returns the tags that pass all of the filters.
func (s *selection) filter(tags []string) []string {
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !s.passes(tag) })
	if s.Newest > 0 {
		return newest(tags, s.Newest)
	}
	return tags
}

// dotted matches a tag that starts with a version which cannot be a date, a build number or a git hash.
var dotted = regexp.MustCompile(`^[vV]?\d+\.\d`)

// newest returns the n tags with the highest versions. A tag without a version is never
// among them, and a number without a dot counts as one only if no tag has a better one.
func newest(tags []string, n int) []string {
	versions := map[string]pyspec.Version{}
	var ranked []string
	for _, tag := range tags {
		if version, ok := versionOf(tag); ok {
			versions[tag], ranked = version, append(ranked, tag)
		}
	}
	if slices.ContainsFunc(ranked, dotted.MatchString) {
		ranked = slices.DeleteFunc(ranked, func(tag string) bool { return !dotted.MatchString(tag) })
	}
	slices.SortFunc(ranked, func(a, b string) int { return cmp.Or(versions[b].Compare(versions[a]), sortorder.NaturalCompare(b, a)) })
	return ranked[:min(n, len(ranked))]
}

// versionOf reads the longest start of a tag that is a version: 2.10.0-rc1 of 2.10.0-rc1-cuda12.8.
func versionOf(tag string) (pyspec.Version, bool) {
	for end := len(tag); end > 0; end = strings.LastIndexAny(tag[:end], "-_") {
		if version, err := pyspec.ParseVersion(tag[:end]); err == nil {
			return version, true
		}
	}
	return pyspec.Version{}, false
}

package wheel

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// Metadata is what a METADATA or PKG-INFO file says about installing a distribution.
type Metadata struct {
	Name     string // normalised
	Version  pyspec.Version
	Python   pyspec.Range
	Requires []pyspec.Requirement
	Extras   []string // normalised
}

// ParseMetadata returns every field that it can read, and an error for the first that it cannot.
func ParseMetadata(text []byte) (Metadata, error) {
	h := parseHeader(text)
	m := Metadata{Name: pyspec.Normalize(h.first("name"))}
	var err error
	if m.Version, err = pyspec.ParseVersion(h.first("version")); m.Name == "" {
		err = errors.New("it has no Name")
	}
	m.Python, _ = pyspec.ParseRange(h.first("requires-python")) // pip ignores one such as ">=3.6.*" too
	for _, line := range h["requires-dist"] {
		r, invalid := pyspec.ParseRequirement(line)
		if err = cmp.Or(err, invalid); invalid == nil {
			m.Requires = append(m.Requires, r)
		}
	}
	for _, extra := range h["provides-extra"] {
		m.Extras = append(m.Extras, pyspec.Normalize(extra))
	}
	return m, err
}

// A header is the fields before the first empty line, by their names in lower case.
// net/mail would refuse the control characters that real licence fields hold.
type header map[string][]string

func parseHeader(text []byte) header {
	h := header{}
	var key string
	var value strings.Builder
	flush := func() {
		h[key] = append(h[key], strings.TrimSpace(value.String()))
		value.Reset()
	}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			break
		}
		if line[0] != ' ' && line[0] != '\t' {
			flush()
			key, line, _ = strings.Cut(line, ":")
			key = strings.ToLower(key)
		}
		value.WriteString(line)
	}
	flush()
	return h
}

func (h header) first(key string) string {
	if len(h[key]) == 0 {
		return ""
	}
	return h[key][0]
}

func checkFormat(wheelFile header) error {
	if version := wheelFile.first("wheel-version"); version != "1" && !strings.HasPrefix(version, "1.") {
		return fmt.Errorf("its Wheel-Version is %q, and only 1.x can be installed", version)
	}
	return nil
}

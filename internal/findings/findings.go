// Package findings reads what Trivy and Grype report of Python packages, and
// tells which versions have a finding's fix. It knows neither images nor indexes.
package findings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/usertext"
)

// MaxSize bounds a report.
const MaxSize = 256 << 20

// A Finding is one vulnerability of one copy of a package.
type Finding struct {
	ID      string
	Package string         // normalised
	Version pyspec.Version // zero if the report's is not valid
	// Site is the directory that the package's metadata is in, without a
	// leading slash. It is empty if the report does not say.
	Site string
	// Fixes are the first fixed versions above Version, one for each branch, lowest first.
	Fixes []pyspec.Version
}

// FixedIn reports whether a version has the fix. With fixes in 1.26.19 and
// 2.2.2, that is so for 1.26.20 and 3.0, but not for 2.0.
func (f Finding) FixedIn(v pyspec.Version) bool {
	for i, fix := range f.Fixes {
		if v.Compare(fix) >= 0 && (i == len(f.Fixes)-1 || onBranch(v, fix, f.Fixes[i+1])) {
			return true
		}
	}
	return false
}

// onBranch reports whether v has fix's numbers, up to the first that sets fix apart from next.
func onBranch(v, fix, next pyspec.Version) bool {
	const longest = 4
	for i := 0; i < longest && v.Part(i) == fix.Part(i); i++ {
		if fix.Part(i) != next.Part(i) {
			return true
		}
	}
	return v.Compare(fix) == 0
}

// trivyTypes are those of installed packages, and of the files that `trivy fs` reads.
var trivyTypes = []string{"python-pkg", "pip", "pipenv", "poetry", "uv"}

// A report has the fields of both scanners. Trivy's are capitalised.
type report struct {
	SchemaVersion int
	Results       []struct {
		Type            string
		Vulnerabilities []struct{ VulnerabilityID, PkgName, PkgPath, InstalledVersion, FixedVersion string }
	}
	Matches []struct {
		Vulnerability struct {
			ID  string
			Fix struct{ Versions []string }
		}
		Artifact struct {
			Name, Version, Type string
			Locations           []struct{ Path string }
		}
	}
}

// Read returns the findings in Python packages, sorted, of a report in either scanner's JSON format.
func Read(name string) ([]Finding, error) {
	text, err := usertext.ReadFile(name, MaxSize)
	if err != nil {
		return nil, err
	}
	found, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s is no report of `trivy image --format json` or `grype -o json`: %w", name, err)
	}
	return found, nil
}

func parse(text []byte) ([]Finding, error) {
	var r report
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, err
	} else if r.SchemaVersion == 0 && r.Matches == nil {
		return nil, errors.New(`it has neither "SchemaVersion" nor "matches"`)
	}
	var found []Finding
	for _, result := range r.Results {
		for _, v := range result.Vulnerabilities {
			if slices.Contains(trivyTypes, result.Type) {
				found = append(found, newFinding(v.VulnerabilityID, v.PkgName, v.InstalledVersion, v.PkgPath, strings.Split(v.FixedVersion, ",")))
			}
		}
	}
	for _, m := range r.Matches {
		if a := m.Artifact; a.Type == "python" {
			file := ""
			if len(a.Locations) > 0 {
				file = a.Locations[0].Path
			}
			found = append(found, newFinding(m.Vulnerability.ID, a.Name, a.Version, file, m.Vulnerability.Fix.Versions))
		}
	}
	order := func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Package, b.Package), cmp.Compare(a.ID, b.ID), a.Version.Compare(b.Version), cmp.Compare(a.Site, b.Site))
	}
	slices.SortStableFunc(found, order)
	if i := slices.IndexFunc(found, func(f Finding) bool { return !pyspec.ValidName(f.Package) }); i >= 0 {
		return nil, fmt.Errorf("%q is not the name of a package", found[i].Package)
	}
	return slices.CompactFunc(found, func(a, b Finding) bool { return order(a, b) == 0 }), nil
}

func newFinding(id, name, version, file string, fixes []string) Finding {
	f := Finding{ID: id, Package: pyspec.Normalize(name)}
	f.Version, _ = pyspec.ParseVersion(version)
	if file != "" {
		if f.Site = path.Dir(strings.TrimPrefix(file, "/")); strings.HasSuffix(f.Site, "-info") {
			f.Site = path.Dir(f.Site)
		}
	}
	for _, text := range fixes {
		// What is no version, such as the hash of a commit, cannot be installed.
		if fix, err := pyspec.ParseVersion(strings.TrimLeft(text, " >=")); err == nil && fix.Compare(f.Version) > 0 {
			f.Fixes = append(f.Fixes, fix)
		}
	}
	slices.SortFunc(f.Fixes, pyspec.Version.Compare)
	return f
}

// Package compare finds the packages, files and settings that differ between
// two images or directories. Unless it is told to, it reads no file that would
// take another pass over a layer.
package compare

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Result is all that differs between A and B.
type Result struct {
	Packages []Package `json:"packages,omitempty"`
	Files    []File    `json:"files,omitempty"`
	Config   []Setting `json:"config,omitempty"`
	// Uncompared lists the binary files that have the same size in both, and come from different layers.
	Uncompared []string `json:"uncompared,omitempty"`

	sides  [2]plan.Subject
	binary bool
}

// A Package is a distribution whose version differs. A or B is empty where it is not installed.
type Package struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	A        string `json:"a,omitempty"`
	B        string `json:"b,omitempty"`
}

// A Setting is a field of the config, such as "Env.PATH", with its two values as JSON.
// A value that looks like a credential is "(secret)", without the quotes.
type Setting struct {
	Name string `json:"name"`
	A    string `json:"a,omitempty"`
	B    string `json:"b,omitempty"`
}

// Subjects compares two images or directories. With binary it reads whatever it needs to.
func Subjects(ctx context.Context, a, b plan.Subject, binary bool) (*Result, error) {
	r := &Result{sides: [2]plan.Subject{a, b}, binary: binary}
	if err := r.compareFiles(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(r.Files, File.tellsOfPackages) {
		if err := r.comparePackages(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (f File) tellsOfPackages() bool {
	dir, base := path.Split(f.Path)
	return f.Kind == "source" && (f.Action != "modify" || strings.HasSuffix(dir, "-info/") || strings.HasSuffix(base, "version.py") || base == "__init__.py")
}

func (r *Result) comparePackages(ctx context.Context) error {
	var installed [2][]*python.Installation
	group, ctx := errgroup.WithContext(ctx)
	for i, side := range r.sides {
		group.Go(func() error {
			survey, err := side.Survey(ctx)
			if err == nil {
				installed[i], err = survey.All()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	versions := map[Package][2]string{}
	for i, side := range r.sides {
		for _, in := range installed[i] {
			location, _ := rootpath.Below(side.Top, in.Root()+"/")
			key := Package{Name: in.Name, Location: rootpath.Absolute(location)}
			both := versions[key]
			both[i] = cmp.Or(in.Version, "unknown")
			versions[key] = both
		}
	}
	for p, both := range versions {
		if p.A, p.B = both[0], both[1]; p.A != p.B {
			r.Packages = append(r.Packages, p)
		}
	}
	slices.SortFunc(r.Packages, func(a, b Package) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Location, b.Location))
	})
	return nil
}

// Configs compares the platforms and run-time settings of two raw configs.
func Configs(a, b []byte) []Setting {
	x, y := manifest.Fields(a), manifest.Fields(b)
	var settings []Setting
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(x)), maps.Keys(y))))) {
		if x[name] != y[name] {
			settings = append(settings, Setting{name, masked(name, x[name]), masked(name, y[name])})
		}
	}
	return settings
}

func masked(name, value string) string {
	if field, key, _ := strings.Cut(name, "."); value != `""` && record.IsSecret(manifest.Setting{Field: field, Key: key}, value) {
		return "(secret)"
	}
	return value
}

package patch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/layerpatch/layerpatch/internal/python"
)

// inventory lists every installation, by environment.
func inventory(survey *python.Survey) ([]Environment, error) {
	all, err := survey.All()
	if err != nil {
		return nil, err
	}
	packages := map[python.Environment][]Package{}
	for _, in := range all {
		env := survey.Environment(in)
		packages[env] = append(packages[env], Package{Name: in.Name, Version: in.Version, Location: absolute(in.Root()), Editable: in.Editable})
	}
	var environments []Environment
	for _, env := range slices.SortedFunc(maps.Keys(packages), func(a, b python.Environment) int {
		return cmp.Or(cmp.Compare(a.Prefix, b.Prefix), cmp.Compare(a.Python, b.Python), cmp.Compare(a.Kind, b.Kind))
	}) {
		environments = append(environments, Environment{Prefix: absolute(env.Prefix), Kind: env.Kind, Python: env.Python, Packages: packages[env]})
	}
	return environments, nil
}

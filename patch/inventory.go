package patch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// inventory puts in the report every installation, by environment, and every earlier patch.
func inventory(survey *python.Survey, config manifest.Runtime, report *ImageReport) error {
	all, err := survey.All()
	if err != nil {
		return err
	}
	packages := map[python.Environment][]Package{}
	for _, in := range all {
		env := survey.Environment(in)
		packages[env] = append(packages[env], Package{Name: in.Name, Version: in.Version, Location: rootpath.Absolute(in.Root()), Editable: in.Editable})
	}
	for _, env := range slices.SortedFunc(maps.Keys(packages), func(a, b python.Environment) int {
		return cmp.Or(cmp.Compare(a.Prefix, b.Prefix), cmp.Compare(a.Python, b.Python), cmp.Compare(a.Kind, b.Kind))
	}) {
		report.Environments = append(report.Environments, Environment{Prefix: rootpath.Absolute(env.Prefix), Kind: env.Kind, Python: env.Python, Packages: packages[env]})
	}
	ledger, err := record.Load(survey, config)
	if err != nil {
		return err
	}
	for _, r := range ledger.Records {
		patch, err := describe(r, ledger)
		if err != nil {
			return err
		}
		report.Patches = append(report.Patches, patch)
	}
	return nil
}

func describe(r *record.Record, ledger *record.Ledger) (Patch, error) {
	patch := Patch{Rule: r.Rule, Reason: r.Reason, Link: r.Link, Package: r.Package, Options: r.Options}
	if r.Path != "" {
		patch.Location = rootpath.Absolute(r.Site())
	}
	if err := ledger.Prefetch(r); err != nil {
		return patch, err
	}
	for _, item := range r.Items() {
		holds, later, err := ledger.Trace(r, item)
		if err != nil {
			return patch, err
		}
		file := PatchedFile{Path: item.String(), Action: "modify", State: Intact}
		switch {
		case item.Before == record.Absent:
			file.Action = "add"
		case item.After == record.Absent:
			file.Action = "delete"
		}
		switch {
		case !holds:
			file.State = Altered
		case len(later) > 0:
			file.State, file.By = Repatched, later[0].Rule
		}
		patch.Files = append(patch.Files, file)
	}
	return patch, nil
}

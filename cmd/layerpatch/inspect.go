package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/console"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

func (a *app) inspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect SRC",
		Short: "List Python environments, packages, outcomes and earlier patches",
		Example: `  layerpatch inspect registry.example/app:1
  layerpatch inspect -p fix.diff dir:/opt/venv
  layerpatch inspect --json registry.example/app:1 | jq '.images[].environments'`,
		Long: "Changes nothing, and exits 0 whatever the outcomes are.",
		Args: argCount(1, 1),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if asJSON {
				a.output.report = store.Pipe
			}
			err := a.survey(cmd.Context(), args[0], true)
			if isOutcome := errors.Is(err, patch.ErrConflict) || errors.Is(err, patch.ErrMissing); err != nil && (!isOutcome || a.report.Images == nil) {
				return err
			}
			var sections []string
			for _, image := range a.report.Images {
				sections = append(sections, a.describe(image)...)
			}
			return a.print(strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n"))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the JSON report, as --report - does")
	a.patches.register(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	cmd.MarkFlagsMutuallyExclusive("json", "report")
	return cmd
}

// describe returns the sections about one image.
func (a *app) describe(image *patch.ImageReport) []string {
	var sections []string
	if image.Digest != "" {
		sections = append(sections, console.Line(strings.TrimSpace(image.Platform+" "+image.Digest))+"\n")
	}
	for _, env := range image.Environments {
		var rows [][]string
		for _, p := range env.Packages {
			checkout := ""
			if p.Editable {
				checkout = p.Location
			}
			rows = append(rows, []string{p.Name, cmp.Or(p.Version, "-"), checkout})
		}
		title := fmt.Sprintf("%s (%s", env.Prefix, env.Kind)
		if env.Python != "" {
			title += ", Python " + env.Python
		}
		sections = append(sections, console.Line(title)+")\n"+a.console.Table([]string{"PACKAGE", "VERSION", "EDITABLE AT"}, rows))
	}
	var earlier [][]string
	for _, record := range image.Earlier {
		earlier = append(earlier, []string{strings.Join(record.Rules, ", "), record.Source})
	}
	return append(sections, a.outcomeTable([]*patch.ImageReport{image}), a.console.Table([]string{"EARLIER PATCH", "APPLIED TO"}, earlier))
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
				// Nobody asked for the torch rules, so an image without torch does not miss them.
				if a.patches.isDefault && len(image.Missing) > 0 {
					if image.Missing = nil; image.Status == patch.Carried {
						image.Status, image.Reason = patch.Unchanged, ""
					}
				}
				sections = append(sections, a.describe(image)...)
			}
			return a.print(paragraphs(sections...))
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
	sections = append(sections, a.outcomeTable(a.outcomeRows("", []*patch.ImageReport{image})))
	recorded := map[string]bool{}
	for _, p := range image.Patches {
		sections, recorded[p.Rule] = append(sections, a.describePatch(p)), true
	}
	var earlier [][]string
	for _, run := range image.Earlier {
		note := ""
		if slices.ContainsFunc(run.Rules, func(rule string) bool { return !recorded[rule] }) {
			note = "the image has no record of its files"
		}
		earlier = append(earlier, []string{strings.Join(run.Rules, ", "), run.Source, note})
	}
	return append(sections, a.console.Table([]string{"EARLIER PATCH", "APPLIED TO", "NOTE"}, earlier))
}

// describePatch shows an earlier patch, and whether its files are as it left them.
func (a *app) describePatch(p patch.Patch) string {
	const filesShown = 20
	title := "Patch " + p.Rule
	if where := strings.TrimSpace(p.Package + " in " + p.Location); p.Location != "" {
		title += ", " + where
	}
	var text strings.Builder
	text.WriteString(console.Line(title) + "\n")
	lines := []string{p.Reason, p.Link}
	for _, key := range slices.Sorted(maps.Keys(p.Options)) {
		lines = append(lines, "Applied with "+key+" "+p.Options[key])
	}
	for _, line := range lines {
		if line != "" {
			text.WriteString(a.console.Wrap("  ", console.Line(strings.Join(strings.Fields(line), " "))))
		}
	}
	var rows [][]string
	hidden := 0
	for _, f := range p.Files {
		state := map[patch.FileState]string{patch.Intact: "intact", patch.Altered: "changed since", patch.Repatched: "patched again by " + f.By}[f.State]
		if f.State == patch.Intact && len(rows) >= filesShown && !a.log.verbose {
			hidden++
			continue
		}
		rows = append(rows, []string{f.Action, state, strings.TrimPrefix(f.Path, strings.TrimSuffix(p.Location, "/")+"/")})
	}
	text.WriteString(a.console.List([]string{"CHANGE", "STATE", "FILE"}, rows))
	if hidden > 0 {
		fmt.Fprintf(&text, "and %d more that are intact; -v lists them\n", hidden)
	}
	return text.String()
}

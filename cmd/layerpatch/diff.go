package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/compare"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

func (a *app) diffCommand() *cobra.Command {
	var unified, binary bool
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show the packages, files and config that differ",
		Example: `  layerpatch diff registry.example/app:1 registry.example/app:2

  # Carry an image's patches to a new base, when their files are lost
  layerpatch diff --unified registry.example/app:1 registry.example/app:1b |
    layerpatch apply -p - registry.example/app:2 registry.example/app:2b`,
		Long: `A and B are images or directories. A layer that the cache knows is not read,
so binary files of equal size are only counted, unless --binary is given.
Exits 0 whether or not the two differ.`,
		Args: argCount(2, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			return a.diff(cmd.Context(), args, unified, binary)
		}),
	}
	cmd.Flags().BoolVarP(&unified, "unified", "u", false, "print the files' changes as a diff that -p takes")
	cmd.Flags().BoolVar(&binary, "binary", false, "also read binary files, which takes another pass over their layers")
	a.patches.registerPlatform(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

func (a *app) diff(ctx context.Context, args []string, unified, binary bool) error {
	patcher, err := a.patcher(ctx, func(*patch.Options) {})
	if err != nil {
		return err
	}
	runs, err := a.fork(args)
	if err != nil {
		return err
	}
	var subjects [2]*subject
	var views [2]*view
	var group errgroup.Group
	for i, run := range runs {
		group.Go(func() (err error) {
			if subjects[i], err = run.open(ctx, args[i], ""); err == nil {
				views[i], err = subjects[i].view(ctx, patcher)
			}
			return err
		})
	}
	err = group.Wait()
	for i, s := range subjects {
		if s != nil {
			defer s.close()
		}
		a.report.Sources = append(a.report.Sources, sourceReport{Source: runs[i].report.Source})
	}
	if err != nil {
		return err
	}
	result, err := compare.Subjects(ctx, views[0].Subject, views[1].Subject, binary)
	if err != nil {
		return err
	}
	if views[0].config != nil && views[1].config != nil {
		result.Config = compare.Configs(views[0].config, views[1].config)
	}
	a.report.Differences, a.report.Changed = result, len(result.Files)+len(result.Config) > 0
	if n := len(result.Uncompared); n > 0 {
		a.console.Log.Warn().Int("files", n).Str("first", result.Uncompared[0]).Msg("binary files of equal size were not compared; --binary reads them")
	}
	if unified {
		return a.printUnified(result)
	}
	return a.print(a.differences(result))
}

func (a *app) printUnified(result *compare.Result) error {
	for _, s := range result.Config {
		if !strings.HasPrefix(s.Name, "Labels.layerpatch.") {
			a.console.Log.Warn().Str("setting", s.Name).Msg("the config differs too, which a diff cannot say")
		}
	}
	if a.output.report == store.Pipe {
		return nil
	}
	r, w := io.Pipe()
	var group errgroup.Group
	group.Go(func() error { return w.CloseWithError(result.Unified(w)) })
	err := a.console.Output(r)
	r.Close()
	return cmp.Or(err, group.Wait())
}

func (a *app) differences(result *compare.Result) string {
	var packages, files, settings [][]string
	for _, p := range result.Packages {
		packages = append(packages, []string{p.Name, cmp.Or(p.A, "-"), cmp.Or(p.B, "-"), p.Location})
	}
	followers := map[string]int{}
	for _, f := range result.Files {
		if f.Kind == "source" || a.log.verbose {
			files = append(files, []string{f.Action, f.Path, f.Detail})
		} else {
			followers[f.Kind]++
		}
	}
	for _, s := range result.Config {
		if strings.HasPrefix(s.Name, "Labels.layerpatch.") && !a.log.verbose {
			followers["record"]++
		} else {
			settings = append(settings, []string{s.Name, cmp.Or(s.A, "-"), cmp.Or(s.B, "-")})
		}
	}
	var counts []string
	if n := followers["bytecode"]; n > 0 {
		counts = append(counts, english.Plural(n, "bytecode file", ""))
	}
	if n := followers["record"]; n > 0 {
		counts = append(counts, english.Plural(n, "record", ""))
	}
	rest := ""
	if counts != nil {
		rest = fmt.Sprintf("Not listed without -v: %s.\n", strings.Join(counts, " and "))
	}
	return paragraphs(
		a.console.Table([]string{"PACKAGE", "A", "B", "LOCATION"}, packages),
		a.console.List([]string{"CHANGE", "FILE", "NOTE"}, files),
		a.console.Table([]string{"CONFIG", "A", "B"}, settings),
		rest,
	)
}

// paragraphs puts a blank line between those texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), "\n")
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/patch"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SRC...",
		Short: "Exit 1 if apply would change anything",
		Example: `  # Fail a pipeline whose image lacks the torch fixes
  layerpatch check registry.example/app:1

  # Which of our patches does the new base image still need?
  layerpatch check -p patches.yaml vllm/vllm-openai:latest

  # Which tags still need this one?
  layerpatch check -p fix.diff registry.example/app:1 registry.example/app:2`,
		Long: `Lists each rule's outcome in each installation, and says when a rule is no
longer needed. Exits 0 if all is patched, 1 if not, and 3 on a conflict or if
the package is nowhere in a SRC.`,
		Args: argCount(1, math.MaxInt),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return a.checkMany(cmd.Context(), args)
			}
			err := a.survey(cmd.Context(), args[0], false)
			if err == nil && a.report.Changed {
				err = fmt.Errorf("%s is %w", a.report.Source.Name, errUnpatched)
			}
			return errors.Join(err, a.print(a.outcomeTable(a.outcomeRows("", a.report.Images))))
		}),
	}
	a.patches.register(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

// checkMany goes on past an image that fails, so that the table is whole.
func (a *app) checkMany(ctx context.Context, sources []string) error {
	const atOnce = 4
	a.report.DryRun = true
	patcher, err := a.patcher(ctx, func(opts *patch.Options) { opts.DryRun = true })
	if err != nil {
		return err
	}
	runs, err := a.fork(sources)
	if err != nil {
		return err
	}
	errs := make([]error, len(runs))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, run := range runs {
		group.Go(func() error {
			errs[i] = run.surveyWith(ctx, patcher, sources[i])
			return nil
		})
	}
	_ = group.Wait() // each error is in errs
	var rows [][]string
	unpatched := 0
	for i, run := range runs {
		r := sourceReport{Source: run.report.Source, Report: &run.report.Report}
		rows = append(rows, a.outcomeRows(r.Source.Name, r.Images)...)
		switch {
		case errs[i] != nil && r.Images == nil:
			r.Error, r.Images = errs[i].Error(), []*patch.ImageReport{}
			rows = append(rows, []string{r.Source.Name, "", "-", "error", "", "", "it could not be read"})
		case errs[i] != nil:
			r.Error, errs[i] = errs[i].Error(), fmt.Errorf("%s: %w", r.Source.Name, errs[i])
		case r.Changed:
			unpatched, a.report.Changed = unpatched+1, true
		}
		a.report.Sources = append(a.report.Sources, r)
	}
	if err = errors.Join(errs...); err == nil && unpatched > 0 {
		err = fmt.Errorf("%w: %d of %d images", errUnpatched, unpatched, len(sources))
	}
	return errors.Join(err, a.print(a.outcomeTable(rows)))
}

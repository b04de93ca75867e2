package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/mirror"
)

func (a *app) mirrorCommand() *cobra.Command {
	var opts mirror.Options
	var shard string
	cmd := &cobra.Command{
		Use:   "mirror CONFIG",
		Short: "Patch many tags from one registry into another",
		Example: `  # Bring every tag up to date
  layerpatch mirror mirror.yaml

  # See which tags have work left, and write nothing
  layerpatch mirror --dry-run mirror.yaml

  # Be the first of four machines
  layerpatch mirror --shard 0/4 mirror.yaml`,
		Long: `CONFIG is a YAML file such as:

  version: 1
  mirrors:
    - from: docker.io/pytorch/pytorch
      to: registry.example/ml/pytorch
      patches: [torch]
      tags:
        include: ['-runtime$']

A tag is redone only if its source has moved or its patches have changed. One
that fails does not stop the others. Nothing is deleted, and a tag that the
mirror did not write is left alone. docs/mirroring.md lists every key.`,
		Args:              argCount(1, 1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: a.action(func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("shard") {
				if opts.Shard, err = mirror.ParseShard(shard, os.Getenv(mirror.IndexVariable)); err != nil {
					return usagef("--shard: %w", err)
				}
			}
			if keepGoing, _ := cmd.Flags().GetBool("keep-going"); !keepGoing {
				return usagef("mirror always goes on after a tag has failed")
			}
			return a.mirror(cmd.Context(), args[0], opts)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.DryRun, "dry-run", false, "list the tags that have work left; read no layer and write nothing")
	flags.StringVar(&shard, "shard", "", "do part `I/N` of the work, where I counts from 0; with N alone, I is $"+mirror.IndexVariable)
	flags.Bool("keep-going", true, "go on after a tag has failed")
	a.patches.packages.registerIndex(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, true)
	flags.Lookup("jobs").Usage = "work on up to `N` images, and N layers, at once (default 4 to 8)"
	return cmd
}

func (a *app) mirror(ctx context.Context, path string, opts mirror.Options) error {
	if err := a.connectIndex(); err != nil {
		return err
	}
	config, err := mirror.Load(path, a.patches.packages.Index)
	if err != nil {
		return err
	}
	if opts.Cache, err = a.cache.cache(); err != nil {
		return err
	}
	if opts.Source, opts.Destination, err = a.clients(); err != nil {
		return err
	}
	from, to := config.Registries()
	if err := errors.Join(forOneHost(a.registry.src, "source", from), forOneHost(a.registry.dest, "destination", to)); err != nil {
		return err
	}
	a.report.DryRun = opts.DryRun
	opts.Jobs, opts.Reports = a.registry.jobs, a.output.report != ""
	tags, err := config.Run(ctx, opts)
	a.reportTags(tags)
	if err != nil {
		return err
	}
	return errors.Join(tagsError(tags), a.print(a.tagTable(tags)))
}

// forOneHost keeps one registry's password from being sent to another.
func forOneHost(as account, side string, hosts []string) error {
	if as.creds != "" && len(hosts) > 1 {
		return usagef("one %s password cannot be for all of %s; put a login for each into an auth file", side, strings.Join(hosts, ", "))
	}
	return nil
}

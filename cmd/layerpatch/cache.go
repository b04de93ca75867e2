package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/pyindex"
)

func (a *app) cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show or prune the cache of layer scans and wheels",
		Example: `  layerpatch cache info
  layerpatch cache prune --keep 1GB`,
		Long: `The cache holds each scanned layer's file list and text files, so that a known
layer is never read again, and the wheels that were downloaded. Each of the two
stays under the limit. It is safe to delete at any time.`,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q; did you mean %s?", args[0], near[0])
			}
			return usagef("unknown command %q; cache has info and prune", args[0])
		},
	}
	cmd.AddCommand(a.cacheInfoCommand(), a.cachePruneCommand())
	return cmd
}

func (a *app) cacheInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "info",
		Short:   "Show where the cache is, and how large",
		Example: "  layerpatch cache info",
		Args:    argCount(0, 0),
		RunE: a.action(func(*cobra.Command, []string) error {
			cache, err := a.cache.cache()
			if err != nil {
				return err
			}
			usage, err := cache.Usage()
			if err != nil {
				return err
			}
			wheels, err := pyindex.Cache{Dir: cache.Dir}.Usage()
			if err != nil {
				return err
			}
			return a.print(fmt.Sprintf("directory  %s\nlayers     %d\nsize       %s\nlimit      %s\nwheels     %d, %s\n",
				cache.Dir, usage.Scans, humanize.IBytes(uint64(usage.Size)), humanize.IBytes(uint64(cache.MaxSize)), wheels.Wheels, humanize.IBytes(uint64(wheels.Size))))
		}),
	}
}

func (a *app) cachePruneCommand() *cobra.Command {
	var keep string
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Empty the cache, or shrink it",
		Example: `  layerpatch cache prune
  layerpatch cache prune --keep 1GB`,
		Args: argCount(0, 0),
		RunE: a.action(func(*cobra.Command, []string) error {
			cache, err := a.cache.cache()
			if err != nil {
				return err
			}
			size, err := parseSize("--keep", keep)
			if err != nil {
				return err
			}
			removed, err := cache.Prune(size)
			if err != nil {
				return err
			}
			wheels, err := pyindex.Cache{Dir: cache.Dir}.Prune(size)
			if err != nil {
				return err
			}
			return a.print(fmt.Sprintf("removed %d layers, %d wheels, %s\n", removed.Scans, wheels.Wheels, humanize.IBytes(uint64(removed.Size+wheels.Size))))
		}),
	}
	cmd.Flags().StringVar(&keep, "keep", "0", "keep up to `SIZE` of the scans, and of the wheels, that were used last")
	return cmd
}

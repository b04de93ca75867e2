package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/rewrite"
)

// syncFlags name the checkouts whose sources go into the image.
type syncFlags struct {
	dirs         []string
	keepBinaries bool
}

func (f *syncFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.dirs, "sync", nil, "make the installed packages' sources those of the git checkout `DIR`, before any -p; repeatable")
	cmd.Flags().BoolVar(&f.keepBinaries, "keep-binaries", false, "sync a checkout even though its C, C++ or CUDA sources differ from the installed version's")
	complete(cmd, "sync", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

// sets returns a set for each checkout.
func (f *syncFlags) sets(ctx context.Context, exclude, jit []string) (sets []*rewrite.Set, _ error) {
	for _, dir := range f.dirs {
		if dir == "" {
			return nil, usagef("--sync takes the directory of a checkout")
		}
		rule, err := rewrite.Sync(ctx, dir, rewrite.SyncOptions{Exclude: exclude, JIT: jit, KeepBinaries: f.keepBinaries})
		if err != nil {
			return nil, usagef("--sync: %w", err)
		}
		sets = append(sets, &rewrite.Set{Name: rule.Name, Rules: []rewrite.Rule{rule}})
	}
	return sets, nil
}

package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/interruptible"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

// patchFlags say what to patch.
type patchFlags struct {
	sources, skip, exclude, jit, platforms []string
	fuzz                                   int
	sync                                   syncFlags
	replace, reverse                       bool
	config                                 configFlags
	isDefault                              bool // no flag names a rule, so the torch set applies
	packages                               packageFlags
}

func (f *patchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.sources, "patch", "p", nil, "apply `SET`: torch, a diff, - for one on stdin, a directory of diffs, a YAML patch set, a wheel, a requirements or lock file, or a scanner's report; repeatable (default torch)")
	flags.StringSliceVar(&f.skip, "skip", nil, "turn off `RULE`; repeatable")
	flags.StringArrayVar(&f.exclude, "exclude", nil, "leave the files that match `GLOB` out of diffs and checkouts; repeatable")
	flags.StringArrayVar(&f.jit, "jit", nil, "patch the installed kernel sources that match `GLOB`, since they are compiled at run time; repeatable")
	flags.IntVar(&f.fuzz, "fuzz", 0, "let a hunk match without `N` of its outer context lines")
	f.sync.register(cmd)
	flags.BoolVar(&f.reverse, "reverse", false, "back the diffs of -p out, last first")
	f.config.register(cmd)
	f.packages.register(cmd)
	f.registerPlatform(cmd)
	complete(cmd, "skip", func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		sets, _ := f.sets(cmd.Context(), strings.NewReader("")) // what does not load offers nothing
		for _, set := range sets {
			for _, rule := range set.Rules {
				names = append(names, rule.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

func (f *patchFlags) registerPlatform(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.platforms, "platform", nil, "of an index, take only `OS/ARCH[/VARIANT]`; repeatable")
	complete(cmd, "platform", cobra.FixedCompletions([]string{"linux/amd64", "linux/arm64", "all"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *patchFlags) sets(ctx context.Context, stdin io.Reader) ([]*rewrite.Set, error) {
	if f.fuzz < 0 {
		return nil, usagef("--fuzz is a number of lines, not %d", f.fuzz)
	}
	for _, glob := range f.exclude {
		if !doublestar.ValidatePattern(glob) {
			return nil, usagef("--exclude %q is not a valid pattern", glob)
		}
	}
	packages, at, sources, err := f.packages.gather(f.sources)
	if err != nil {
		return nil, usageError{err}
	} else if packages != nil && f.reverse {
		return nil, usagef("--reverse backs out only diffs; to take packages off again, use layerpatch revert")
	}
	var sets []*rewrite.Set
	for _, source := range sources {
		set, err := rewrite.Load(source, rewrite.LoadOptions{
			Stdin: stdin, Fuzz: f.fuzz, Exclude: f.exclude, JIT: f.jit, KeepBinaries: f.sync.keepBinaries, Packages: f.packages.PackageOptions,
		})
		if err == nil && f.reverse {
			set, err = set.Reverse()
		}
		if err != nil {
			return nil, usageError{err}
		}
		sets = append(sets, set)
	}
	if f.reverse {
		if slices.Reverse(sets); len(sets) == 0 {
			return nil, usagef("--reverse needs a diff to back out: name one with -p")
		}
	}
	synced, err := f.sync.sets(ctx, f.exclude, f.jit)
	if err != nil {
		return nil, err
	}
	sets = append(synced, sets...)
	if at > 0 { // otherwise the packages come before the checkouts too
		at += len(synced)
	}
	if packages != nil {
		sets = slices.Insert(sets, at, packages)
	}
	// The config comes first, since PYTHONPATH and PATH decide where the other rules go.
	config, err := f.config.set()
	if err != nil {
		return nil, err
	}
	if config != nil {
		sets = slices.Insert(sets, 0, config)
	}
	if f.isDefault = len(sets) == 0; f.isDefault {
		sets = []*rewrite.Set{rewrite.Torch()}
	}
	return sets, nil
}

// scanner returns the run's one Scanner, which the patcher shares with a source in a Docker engine.
func (a *app) scanner() (*layer.Scanner, error) {
	cache, err := a.cache.cache()
	if a.sharedScanner == nil && err == nil {
		a.sharedScanner = layer.NewScanner(cache, a.registry.jobs)
	}
	return a.sharedScanner, err
}

// options returns what the flags and the environment say about patching.
func (a *app) options(ctx context.Context) (patch.Options, error) {
	scanner, err := a.scanner()
	if err != nil {
		return patch.Options{}, err
	}
	opts := patch.Options{Skip: a.patches.skip, Replace: a.patches.replace, Scanner: scanner}
	for _, text := range a.patches.platforms {
		if text == "all" {
			opts.Platforms = nil
			break
		}
		platform, err := manifest.ParsePlatform(text)
		if err != nil {
			return opts, usagef("--platform: %w", err)
		}
		opts.Platforms = append(opts.Platforms, platform)
	}
	if text := os.Getenv("SOURCE_DATE_EPOCH"); text != "" {
		const lastSecond = 253402300799 // of the year 9999, where RFC 3339 ends
		seconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil || seconds < 0 || seconds > lastSecond {
			return opts, usagef("SOURCE_DATE_EPOCH is a number of seconds since 1970, not %q", text)
		}
		opts.Created = time.Unix(seconds, 0)
	}
	if err := a.connectIndex(); err != nil {
		return opts, err
	}
	// A diff may come from a pipe, and nothing interrupts a read of one.
	opts.Sets, err = interruptible.Call(ctx, func() ([]*rewrite.Set, error) { return a.patches.sets(ctx, a.stdin) })
	return opts, err
}

// patcher returns the Patcher that the flags describe, as adjusted by a command.
func (a *app) patcher(ctx context.Context, adjust func(*patch.Options)) (*patch.Patcher, error) {
	opts, err := a.options(ctx)
	if err != nil {
		return nil, err
	}
	adjust(&opts)
	patcher, err := patch.New(opts)
	if err != nil {
		return nil, usageError{err}
	}
	return patcher, nil
}

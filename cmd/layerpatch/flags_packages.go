package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/rewrite"
)

// packageFlags say which packages to install or remove, and where wheels come from.
type packageFlags struct {
	rewrite.Packages
	index    rewrite.IndexOptions
	lockFile string
}

func (f *packageFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.Install, "install", nil, "install or upgrade `PACKAGE`: a requirement such as 'urllib3==2.5.0', or a wheel's path or URL; repeatable")
	flags.StringSliceVar(&f.Uninstall, "uninstall", nil, "remove `PACKAGE`; repeatable")
	flags.StringArrayVar(&f.Pythons, "python", nil, "change the packages of only the Python or environment at `PATH` in the image; repeatable")
	flags.BoolVar(&f.NoDeps, "no-deps", false, "add no dependencies, and accept requirements that would not hold")
	flags.StringVar(&f.lockFile, "lock", "", "write the chosen wheels to `FILE` as a pylock.toml")
	f.registerIndex(cmd)
}

func (f *packageFlags) registerIndex(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.index.IndexURL, "index-url", "", "look for wheels at `URL` (default $PIP_INDEX_URL, pip.conf's, or PyPI)")
	flags.StringArrayVar(&f.index.ExtraIndexURLs, "extra-index-url", nil, "also look for wheels at `URL`; repeatable")
	flags.StringArrayVar(&f.index.FindLinks, "find-links", nil, "also look for wheels in `DIR`, or on a page of links; repeatable")
	flags.BoolVar(&f.index.NoIndex, "no-index", false, "look for wheels only where --find-links says")
	flags.StringArrayVar(&f.index.TrustedHosts, "trusted-host", nil, "allow plain HTTP and unverified TLS for wheels from `HOST`; repeatable")
}

// connectIndex completes the package options with what other flags say about caches and connections.
func (a *app) connectIndex() error {
	cache, err := a.cache.cache()
	f := &a.patches.packages
	f.index.CacheDir, f.index.CacheSize = cache.Dir, cache.MaxSize
	f.index.CAFile, f.index.StallTimeout = a.registry.common.CAFile, a.registry.common.StallTimeout
	f.index.UserAgent, f.index.Watch = "layerpatch/"+version(), a.console.WatchFile
	if f.Index = rewrite.NewIndex(f.index); f.lockFile != "" {
		f.Lock = new(rewrite.Lock)
	}
	return err
}

// gather makes one rule of the flags and of all sources that name packages, so that they are checked together.
// It returns the other sources, and the place of that rule among them: where the first of its own stood.
func (f *packageFlags) gather(sources []string) (set *rewrite.Set, at int, others []string, err error) {
	if err := f.checkLock(sources); err != nil {
		return nil, 0, nil, fmt.Errorf("--lock: %w", err)
	}
	p := f.Packages
	p.Install = nil
	for _, source := range sources {
		if !rewrite.NamesPackages(source) {
			others = append(others, source)
		} else if p.Install = append(p.Install, source); len(p.Install) == 1 {
			at = len(others)
		}
	}
	if len(f.Install)+len(f.Uninstall) == 0 && len(p.Install) < 2 {
		if p.Install != nil { // alone, a file gives the rule its name
			set, err = rewrite.Load(p.Install[0], rewrite.LoadOptions{Packages: p.PackageOptions})
		}
		return set, at, others, err
	}
	p.Install = append(p.Install, f.Install...)
	rule, err := p.Rule("packages")
	return &rewrite.Set{Name: rule.Name, Rules: []rewrite.Rule{rule}}, at, others, err
}

// checkLock finds a mistake now, and not after a dir: has been changed.
func (f *packageFlags) checkLock(sources []string) error {
	if lock, err := os.Stat(f.lockFile); err == nil {
		for _, source := range slices.Concat(sources, f.Install) {
			if input, err := os.Stat(source); err == nil && os.SameFile(lock, input) {
				return fmt.Errorf("%s is also an input, and would lose the packages that the image has already", f.lockFile)
			}
		}
	}
	return checkWritable(f.lockFile)
}

// writeLock saves what the rules have chosen, if --lock asks for it.
func (f *packageFlags) writeLock() error {
	if f.Lock == nil {
		return nil
	}
	text, err := f.Lock.Format(filepath.Dir(f.lockFile))
	if err != nil {
		return err
	}
	return os.WriteFile(f.lockFile, text, 0o666)
}

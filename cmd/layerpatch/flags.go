package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/console"
	"github.com/layerpatch/layerpatch/layer"
)

// The flags that every command has.

type logFlags struct {
	format         string
	verbose, quiet bool
}

func (f *logFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.format, "log-format", "text", "write logs as `text` or json")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log every layer and every changed file")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "log only warnings and errors")
	complete(root, "log-format", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *logFlags) console(a *app) (*console.Console, error) {
	if f.format != "text" && f.format != "json" {
		return a.console, usagef("--log-format is text or json, not %q", f.format)
	}
	opts := console.Options{JSON: f.format == "json", Level: zerolog.InfoLevel}
	switch {
	case f.verbose:
		opts.Level = zerolog.DebugLevel
	case f.quiet:
		opts.Level = zerolog.WarnLevel
	}
	return console.New(a.stdout, a.stderr, opts), nil
}

type cacheFlags struct {
	dir, size string
	off       bool
}

func (f *cacheFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.dir, "cache-dir", "", "keep layer scans in `DIR` (default $LAYERPATCH_CACHE_DIR, or the user's cache directory)")
	flags.StringVar(&f.size, "cache-size", "", "bound the cache to `SIZE` (default $LAYERPATCH_CACHE_SIZE, or "+humanize.IBytes(layer.DefaultCacheSize)+")")
	flags.BoolVar(&f.off, "no-cache", false, "neither read nor write the cache")
}

func (f *cacheFlags) cache() (layer.Cache, error) {
	cache := layer.Cache{Dir: cmp.Or(f.dir, os.Getenv("LAYERPATCH_CACHE_DIR"))}
	if home, err := os.UserCacheDir(); cache.Dir == "" && err == nil {
		cache.Dir = filepath.Join(home, "layerpatch")
	}
	if f.off {
		cache.Dir = ""
	}
	var err error
	cache.MaxSize, err = parseSize("--cache-size", cmp.Or(f.size, os.Getenv("LAYERPATCH_CACHE_SIZE"), humanize.IBytes(layer.DefaultCacheSize)))
	if err == nil && cache.MaxSize == 0 {
		err = usageError{errors.New("--cache-size is 0; for no cache use --no-cache")}
	}
	return cache, err
}

func parseSize(flag, text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || int64(size) < 0 {
		return 0, usagef("%s is a size such as 500MB or 10GiB, not %q", flag, text)
	}
	return int64(size), nil
}

func complete(cmd *cobra.Command, flag string, f cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, f); err != nil {
		panic(err) // the flag's name is misspelt in this program
	}
}

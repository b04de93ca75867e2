package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/layerpatch/layerpatch/store"
)

// outputFlags say where the results go.
type outputFlags struct {
	report, digestFile, imageRefs, format string
	create                                store.CreateOptions
}

func (f *outputFlags) registerReport(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.report, "report", "", "write a JSON report to `FILE`, or with - to stdout in place of the usual output")
}

func (f *outputFlags) registerPush(cmd *cobra.Command) {
	f.registerReport(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.create.Tags, "tag", "t", nil, "also give the result `TAG`; repeatable")
	flags.BoolVarP(&f.create.NoClobber, "no-clobber", "n", false, "refuse to overwrite a tag")
	flags.StringVar(&f.format, "format", "", "with `oci`, give the result OCI media types in place of Docker's (default: keep them)")
	complete(cmd, "format", cobra.FixedCompletions([]string{"oci"}, cobra.ShellCompDirectiveNoFileComp))
	flags.StringVar(&f.digestFile, "digestfile", "", "write the result's digest to `FILE`")
	flags.StringVar(&f.imageRefs, "image-refs", "", "write the result's names to `FILE`, one a line")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "tags" { // as ko spells it
			return "tag"
		}
		return pflag.NormalizedName(name)
	})
}

// check finds a mistyped path now, and not after the tag has moved.
func (f *outputFlags) check() error {
	if f.format != "" && !strings.EqualFold(f.format, "oci") {
		return usagef("--format can only be oci, not %q; without it an image keeps its media types", f.format)
	}
	return errors.Join(checkWritable(f.report), checkWritable(f.digestFile), checkWritable(f.imageRefs))
}

// namesAnImage reports whether a flag was given that makes no sense for a directory.
func (f *outputFlags) namesAnImage() bool {
	return f.digestFile != "" || f.imageRefs != "" || f.format != "" || f.create.NoClobber || len(f.create.Tags) > 0
}

func checkWritable(file string) error {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		return usagef("cannot write %s: it is a directory", file)
	}
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return usagef("cannot write %s: %w", file, err)
	}
	return nil
}

// print writes a command's usual output, unless the report takes its place.
func (a *app) print(s string) error {
	if a.output.report == store.Pipe {
		return nil
	}
	return a.console.Print(s)
}

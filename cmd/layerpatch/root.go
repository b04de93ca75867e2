package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/layerpatch/layerpatch/internal/suggest"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "layerpatch",
		Short: "Patch Python code inside container images: no daemon, no root, no rebuild",
		Example: `  layerpatch apply pytorch/pytorch:latest registry.example/pytorch:fixed
  layerpatch apply -p fix.diff registry.example/app:1 registry.example/app:1b
  layerpatch check registry.example/pytorch:fixed`,
		Long: `An image is REGISTRY/NAME:TAG or @DIGEST, docker-daemon:NAME[:TAG],
oci:DIR[:TAG], oci-archive:FILE[:TAG] or docker-archive:FILE[:NAME], where FILE
may be - for a pipe. dir:PATH is a root file system, a venv or a conda
environment on disk.

Exit codes: 0 done, 1 check found something unpatched, 2 wrong usage,
3 a conflict or nothing to patch, 4 the image could not be read or written.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetHelpFunc(help)
	root.SetFlagErrorFunc(explainFlagError)
	a.log.register(root)
	a.cache.register(root)
	root.AddCommand(
		a.applyCommand(), a.revertCommand(), a.checkCommand(), a.inspectCommand(), a.diffCommand(), a.lsCommand(), a.catCommand(),
		a.editCommand(), a.mirrorCommand(), a.cacheCommand(), a.versionCommand(),
	)
	return root
}

// action adapts a command's work to cobra, with what all commands do first.
func (a *app) action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if a.console, err = a.log.console(a); err != nil {
			return err
		}
		if err := a.output.check(); err != nil {
			return err
		}
		a.report.Command, a.patches.config.flags = cmd.Name(), cmd.Flags()
		cmd.SetContext(a.console.Log.WithContext(cmd.Context()))
		return work(cmd, args)
	}
}

// argCount checks the number of arguments, and shows how the command is used if it is wrong.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return wrongArguments(cmd)
		}
		return nil
	}
}

func wrongArguments(cmd *cobra.Command) error {
	return usagef("usage: %s; see '%s --help'", cmd.UseLine(), cmd.CommandPath())
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		if near := suggest.Nearest(unknown.GetSpecifiedName(), flagNames(cmd.Flags())); near != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	}
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

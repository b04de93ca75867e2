package main

import (
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/patch"
)

func (a *app) revertCommand() *cobra.Command {
	var revert patch.Revert
	cmd := &cobra.Command{
		Use:   "revert SRC DST",
		Short: "Take layerpatch's patches off an image",
		Example: `  # Back to the image that was patched, with its very digest
  layerpatch revert registry.example/app:1b registry.example/app:1c

  # Take one rule off, and keep the others
  layerpatch revert --rule retries oci:app:1b oci:app:1c`,
		Long: `Drops layerpatch's layers if they are on top. Under later layers it restores
the files from below, unless one has changed since. 'inspect' lists the rules.
A dir:PATH takes no DST. It keeps no old content, so only added files come off.`,
		Args: argCount(1, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			src, dst, err := sourceAndDestination(cmd, args)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), src, dst, func(opts *patch.Options) { opts.Revert = &revert })
		}),
	}
	cmd.Flags().StringArrayVar(&revert.Rules, "rule", nil, "take off only `RULE`; repeatable")
	a.patches.registerPlatform(cmd)
	a.output.registerPush(cmd)
	a.registry.register(cmd, true)
	return cmd
}

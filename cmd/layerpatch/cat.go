package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/store"
)

func (a *app) catCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat SRC PATH",
		Short: "Print one file, as a container would see it",
		Example: `  layerpatch cat registry.example/app:1 /etc/os-release
  layerpatch cat registry.example/app:1 requests/utils.py
  layerpatch cat --platform linux/arm64 registry.example/app:1 /app/serve.py`,
		Long: `A PATH without a leading slash may start wherever Python imports from. Links are
followed inside the image. Of an index it takes linux/amd64, or else the first
Linux image. On a terminal, control characters are made visible.`,
		Args: argCount(2, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if a.output.report == store.Pipe {
				return usagef("the file and the report cannot both go to stdout")
			}
			return a.look(cmd.Context(), args[0], func(v *view) error {
				name, err := v.find(cmd.Context(), args[1])
				if err != nil {
					return err
				}
				file, err := v.FS.Open(name)
				if err != nil {
					return fmt.Errorf("%s: %w", v.name, err)
				}
				defer file.Close()
				return a.console.Output(file)
			})
		}),
	}
	a.patches.registerPlatform(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

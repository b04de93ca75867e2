package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SRC",
		Short: "Exit 1 if apply would change anything",
		Example: `  # Fail a pipeline whose image lacks the torch fixes
  layerpatch check registry.example/app:1

  # Which of our patches does the new base image still need?
  layerpatch check -p patches.yaml vllm/vllm-openai:latest`,
		Long: `Lists each rule's outcome in each installation, and says when a rule is no
longer needed. Exits 0 if all is patched, 1 if not, and 3 on a conflict or if
the package is nowhere in SRC.`,
		Args: argCount(1, 1),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			err := a.survey(cmd.Context(), args[0], false)
			if err == nil && a.report.Changed {
				err = fmt.Errorf("%s is %w", a.report.Source.Name, errUnpatched)
			}
			return errors.Join(err, a.print(a.outcomeTable(a.report.Images)))
		}),
	}
	a.patches.register(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

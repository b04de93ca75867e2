package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

func (a *app) catCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat SRC PATH",
		Short: "Print one file, as a container would see it",
		Example: `  layerpatch cat registry.example/app:1 /etc/os-release
  layerpatch cat --platform linux/arm64 registry.example/app:1 /app/serve.py`,
		Long: `Follows links inside the image. Of an index it takes linux/amd64, or else the
first Linux image. On a terminal, control characters are made visible.`,
		Args: argCount(2, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if a.output.report == store.Pipe {
				return usagef("the file and the report cannot both go to stdout")
			}
			patcher, err := a.patcher(cmd.Context(), func(*patch.Options) {})
			if err != nil {
				return err
			}
			s, err := a.open(cmd.Context(), args[0], "")
			if err != nil {
				return err
			}
			defer s.close()
			fsys, top, release, err := s.files(cmd.Context(), patcher)
			if err != nil {
				return err
			}
			defer release() //nolint:errcheck // it was only read
			file, err := fsys.Open(pathIn(top, args[1]))
			if err != nil {
				return fmt.Errorf("%s: %w", a.report.Source.Name, err)
			}
			defer file.Close()
			return a.console.Output(file)
		}),
	}
	a.patches.registerPlatform(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

// pathIn returns the file that a user's path means. It starts at top, unless it spells top out.
func pathIn(top, typed string) string {
	name := rootpath.Clean(typed)
	if _, spelledOut := rootpath.Below(top, name); spelledOut {
		return name
	}
	return rootpath.Join(top, name)
}

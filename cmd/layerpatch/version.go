package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in packaged builds.
var release string

// version is the release, or else what the go command recorded: a tag, or a commit as a pseudo-version.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  layerpatch version",
		Args:    argCount(0, 0),
		RunE: a.action(func(*cobra.Command, []string) error {
			return a.print(fmt.Sprintf("layerpatch %s %s/%s %s\n", version(), runtime.GOOS, runtime.GOARCH, runtime.Version()))
		}),
	}
}

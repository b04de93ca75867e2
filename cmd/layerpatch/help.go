package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/layerpatch/layerpatch/internal/console"
)

// flagGroups orders the flags in the help. One that is in no group is the command's own, and follows the first.
var flagGroups = []struct{ title, flags string }{
	{"What to change", "patch sync replace reverse skip exclude fuzz jit keep-binaries"},
	{"Packages", "install uninstall python no-deps lock index-url extra-index-url find-links no-index trusted-host"},
	{"The image's config", "env label entrypoint cmd user workdir"},
	{"Results", "tag no-clobber format digestfile image-refs report json"},
	{"Registries", "jobs insecure authfile src-authfile dest-authfile src-creds dest-creds ca-file client-cert client-key cert-dir stall-timeout"},
}

// help leads with examples, which is what most readers came for.
func help(cmd *cobra.Command, _ []string) {
	out := cmd.OutOrStdout()
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(out, "\n%s%s\n", title, strings.TrimRight(body, "\n"))
		}
	}
	fmt.Fprintln(out, cmd.Short)
	section("Examples:\n", cmd.Example)
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	section("Usage:\n  ", usage)
	section("", cmd.Long)
	var commands strings.Builder
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&commands, "  %-12s%s\n", sub.Name(), sub.Short)
		}
	}
	section("Commands:\n", commands.String())

	var grouped []string
	for _, group := range flagGroups {
		grouped = append(grouped, strings.Fields(group.flags)...)
	}
	for i, group := range flagGroups {
		section(group.title+":\n", flagHelp(cmd.LocalFlags(), strings.Fields(group.flags), console.Width(out)))
		if i == 0 {
			own := slices.DeleteFunc(flagNames(cmd.LocalFlags()), func(name string) bool { return slices.Contains(grouped, name) })
			section("Flags:\n", flagHelp(cmd.LocalFlags(), own, console.Width(out)))
		}
	}
	section("Global flags:\n", flagHelp(cmd.InheritedFlags(), flagNames(cmd.InheritedFlags()), console.Width(out)))
}

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// flagHelp lists those of the named flags that a command has, and switches without the values that nobody types.
func flagHelp(flags *pflag.FlagSet, names []string, width int) string {
	const values = "[=true|false]"
	group := &pflag.FlagSet{}
	for _, name := range names {
		if flag := flags.Lookup(name); flag != nil {
			group.AddFlag(flag)
		}
	}
	return strings.ReplaceAll(group.FlagUsagesWrapped(width), values, strings.Repeat(" ", len(values)))
}

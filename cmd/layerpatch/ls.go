package main

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/console"
)

func (a *app) lsCommand() *cobra.Command {
	var long bool
	cmd := &cobra.Command{
		Use:   "ls SRC [PATH]",
		Short: "List a directory, as a container would see it",
		Example: `  layerpatch ls registry.example/app:1 /opt

  # A package, wherever it is installed
  layerpatch ls -l registry.example/app:1 requests`,
		Long: "A directory's name ends in a slash. PATH and indexes are taken as by cat.",
		Args: argCount(1, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			return a.look(cmd.Context(), args[0], func(v *view) error {
				name, err := v.find(cmd.Context(), strings.Join(args[1:], ""))
				if err != nil {
					return err
				}
				text, err := a.list(v, name, long)
				if err != nil {
					return fmt.Errorf("%s: %w", v.name, err)
				}
				return a.print(text)
			})
		}),
	}
	cmd.Flags().BoolVarP(&long, "long", "l", false, "show modes, owners, sizes, times and links")
	a.patches.registerPlatform(cmd)
	a.output.registerReport(cmd)
	a.registry.register(cmd, false)
	return cmd
}

func (a *app) list(v *view, dir string, long bool) (string, error) {
	info, err := fs.Stat(v.FS, dir)
	if err != nil {
		return "", err
	}
	entries := []fs.DirEntry{fs.FileInfoToDirEntry(info)}
	if !info.IsDir() {
		dir = path.Dir(dir)
	} else if entries, err = v.FS.ReadDir(dir); err != nil {
		return "", err
	}
	var names strings.Builder
	var rows [][]string
	for _, e := range entries {
		name := e.Name()
		if e.IsDir() {
			name += "/"
		}
		if !long {
			names.WriteString(console.Line(name) + "\n")
			continue
		}
		if info, err = e.Info(); err != nil {
			return "", err
		}
		if target, err := v.FS.ReadLink(path.Join(dir, e.Name())); err == nil {
			name += " -> " + target
		}
		owner, size := "", ""
		if header, err := tar.FileInfoHeader(info, ""); err == nil {
			owner = fmt.Sprint(header.Uid, ":", header.Gid)
		}
		if info.Mode().IsRegular() {
			size = strconv.FormatInt(info.Size(), 10)
		}
		rows = append(rows, []string{info.Mode().String(), owner, size, info.ModTime().UTC().Format(time.DateOnly), name})
	}
	return names.String() + a.console.List([]string{"MODE", "OWNER", "SIZE", "DATE", "NAME"}, rows), nil
}

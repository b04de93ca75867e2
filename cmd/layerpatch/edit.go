package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/editor"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/unidiff"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

func (a *app) editCommand() *cobra.Command {
	var save string
	cmd := &cobra.Command{
		Use:   "edit SRC DST PATH...",
		Short: "Edit files in an image, push the result and keep the diff",
		Example: `  layerpatch edit registry.example/app:1 registry.example/app:1b /app/serve.py

  # Keep the diff under a name, and use it on the next release
  layerpatch edit --save fix.diff oci:app:1 oci:app:1b /app/serve.py
  layerpatch apply -p fix.diff oci:app:2 oci:app:2b

  layerpatch edit dir:/opt/venv vllm/config.py`,
		Long: `Opens the files in $VISUAL or $EDITOR. The diff is saved before anything is
pushed, so an edit is never lost. A dir:PATH takes no DST.`,
		Args: argCount(2, math.MaxInt),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if isDir(args[0]) {
				return a.edit(cmd.Context(), args[0], "", args[1:], save)
			}
			if len(args) < 3 {
				return wrongArguments(cmd)
			}
			return a.edit(cmd.Context(), args[0], args[1], args[2:], save)
		}),
	}
	cmd.Flags().StringVar(&save, "save", "", "save the diff as `FILE`, which must not exist (default edit-DATE-TIME.diff)")
	a.patches.registerPlatform(cmd)
	a.output.registerPush(cmd)
	a.registry.register(cmd, true)
	return cmd
}

func (a *app) edit(ctx context.Context, src, dst string, typed []string, save string) error {
	if _, err := os.Lstat(save); save != "" && !errors.Is(err, fs.ErrNotExist) {
		return usagef("--save %s: the file exists", save)
	}
	if err := checkWritable(save); err != nil {
		return err
	}
	opts, err := a.options(ctx)
	if err != nil {
		return err
	}
	opts.DropOthers = holdsOnePlatform(dst)
	viewer, err := patch.New(opts)
	if err != nil {
		return err
	}
	s, err := a.open(ctx, src, dst)
	if err != nil {
		return err
	}
	defer s.close()
	v, err := s.view(ctx, viewer)
	if err != nil {
		return err
	}
	names := make([]string, len(typed))
	for i, name := range typed {
		if names[i], err = v.find(ctx, name); err != nil {
			return err
		}
	}

	a.console.Settle()
	// The editor gets stderr for its screen, since stdout is for the digest.
	saved, err := editor.Session{FS: v.FS, Top: v.Top, Stdin: a.stdin, Screen: a.stderr, Save: save}.Run(names)
	if saved != "" {
		a.console.Log.Info().Str("file", saved).Msg("saved the diff")
	}
	switch {
	case err != nil:
		return err
	case saved == "":
		return fmt.Errorf("%w: no file was changed", patch.ErrMissing)
	}
	if err := s.applyEdit(ctx, opts, v.Top, saved); err != nil {
		return fmt.Errorf("%w\nyour edit is safe in %s: give it to 'layerpatch apply -p'", err, saved)
	}
	return nil
}

// applyEdit applies a saved diff to the very files that it was made from.
func (s *subject) applyEdit(ctx context.Context, opts patch.Options, top, saved string) error {
	text, err := os.ReadFile(saved)
	if err != nil {
		return err
	}
	diff, err := unidiff.Parse(text)
	if err != nil {
		return err
	}
	rule := rewrite.Rule{
		Name:   strings.TrimSuffix(filepath.Base(saved), filepath.Ext(saved)),
		Action: diff.Map(func(name string) (string, bool) { return rootpath.Join(top, name), true }),
	}
	opts.Sets = []*rewrite.Set{{Rules: []rewrite.Rule{rule}}}
	patcher, err := patch.New(opts)
	if err != nil {
		return err
	}
	return s.apply(ctx, patcher)
}

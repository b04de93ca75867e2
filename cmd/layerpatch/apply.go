package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/patch"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply SRC DST",
		Short: "Patch an image, or a directory in place",
		Example: `  # The built-in torch fixes, registry to registry
  layerpatch apply pytorch/pytorch:latest registry.example/pytorch:fixed

  # An upstream diff instead; add -p torch for both
  layerpatch apply -p fix.diff registry.example/app:1 registry.example/app:1b

  # A new revision of that diff, in place of the old
  layerpatch apply --replace -p fix.diff oci:app:1b oci:app:1c

  # See the change, and write nothing
  layerpatch apply --dry-run registry.example/app:1

  # An image of the local Docker engine
  layerpatch apply docker-daemon:app:1 docker-daemon:app:1b

  # A venv, in a Dockerfile or on a live machine
  layerpatch apply dir:/opt/venv`,
		Long: `Patches every installation in SRC, and writes it to DST with one small layer on
top. DST's tag moves last, and only if every rule could be applied. The result's
name@digest is all that goes to stdout. A dir:PATH takes no DST.`,
		Args: argCount(1, 2),
		RunE: a.action(func(cmd *cobra.Command, args []string) error {
			if dryRun && (len(args) == 1 || !isDir(args[0])) {
				return a.dryRun(cmd.Context(), args[0])
			}
			src, dst, err := sourceAndDestination(cmd, args)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), src, dst, func(*patch.Options) {})
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the change as a unified diff, and write nothing")
	cmd.Flags().BoolVar(&a.patches.replace, "replace", false, "put each rule in the place of an earlier one of its name")
	a.patches.register(cmd)
	a.output.registerPush(cmd)
	a.registry.register(cmd, true)
	return cmd
}

func sourceAndDestination(cmd *cobra.Command, args []string) (src, dst string, err error) {
	switch src, dst = args[0], strings.Join(args[1:], ""); {
	case isDir(src) && dst != "":
		err = usagef("a dir: is patched in place, and takes no DST")
	case !isDir(src) && dst == "" && cmd.Flags().Lookup("dry-run") != nil:
		err = usagef("%s needs a DST; to replace the tag name it twice, or to only look use --dry-run", cmd.Name())
	case !isDir(src) && dst == "":
		err = usagef("%s needs a DST; to replace the tag name it twice", cmd.Name())
	}
	return src, dst, err
}

func (a *app) dryRun(ctx context.Context, src string) error {
	if err := a.survey(ctx, src, false); err != nil {
		return err
	}
	a.logOutcomes()
	a.console.Log.Info().Bool("changed", a.report.Changed).Msg("dry run: nothing was written")
	return a.print(a.report.Diff())
}

func (a *app) apply(ctx context.Context, src, dst string, adjust func(*patch.Options)) error {
	patcher, err := a.patcher(ctx, func(opts *patch.Options) {
		opts.DropOthers = holdsOnePlatform(dst)
		adjust(opts)
	})
	if err != nil {
		return err
	}
	s, err := a.open(ctx, src, dst)
	if err != nil {
		return err
	}
	defer s.close()
	return s.apply(ctx, patcher)
}

// apply patches the subject, and pushes the result if it is an image.
func (s *subject) apply(ctx context.Context, patcher *patch.Patcher) error {
	a := s.app
	result, err := s.patch(ctx, patcher)
	if err != nil {
		return err
	}
	a.logOutcomes()
	if s.dest == nil {
		a.console.Log.Info().Bool("changed", a.report.Changed).Msg("done")
		return nil
	}

	digest, err := result.Digest()
	if err != nil {
		return err
	}
	var asking sync.WaitGroup
	if digest != s.source.Digest() || !s.keepsSignatures {
		asking.Go(func() { a.report.LeftBehind = s.source.Attachments(ctx) })
	}
	names, err := s.dest.Commit(ctx, result)
	if asking.Wait(); err != nil {
		return err
	}
	for _, name := range a.report.LeftBehind {
		a.console.Log.Warn().Str("image", name).Msg("a signature or attestation of the source is left behind")
	}
	a.report.Destination.Digest = digest.String()
	a.console.Log.Info().Str("image", a.report.Destination.Name).Bool("changed", a.report.Changed).
		Str("read", humanize.Bytes(uint64(a.console.BytesRead()))).Stringer("took", time.Since(a.started).Round(10*time.Millisecond)).Msg("pushed")
	return s.announce(names, digest.String())
}

// announce tells the result's names: NAME@DIGEST first, then those with tags.
func (s *subject) announce(names []string, digest string) error {
	a := s.app
	for _, out := range []struct{ file, text string }{{a.output.digestFile, digest}, {a.output.imageRefs, strings.Join(names, "\n") + "\n"}} {
		if out.file != "" {
			if err := os.WriteFile(out.file, []byte(out.text), 0o666); err != nil {
				return err
			}
		}
	}
	if s.toStdout {
		return nil
	}
	return a.print(names[0] + "\n")
}

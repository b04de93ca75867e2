package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/terminal"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

// A subject is what a command works on: an image, with or without a
// destination, or a directory.
type subject struct {
	app *app
	dir string

	source   *store.Source
	artifact patch.Artifact
	dest     *store.Destination // nil if nothing is to be pushed
	files    *layer.FS          // nil unless they have been viewed
	toStdout bool
	// keepsSignatures says that an unchanged image takes its signatures along, as it does into a registry.
	keepsSignatures bool
}

func isDir(arg string) bool { return strings.HasPrefix(arg, "dir:") }

// holdsOnePlatform reports whether readers of DST take one image from it, which
// must then not be one that --platform has left unpatched.
func holdsOnePlatform(dst string) bool {
	return strings.HasPrefix(dst, string(store.DockerArchive)+":") || strings.HasPrefix(dst, string(store.Engine)+":")
}

// open opens SRC and, if it is given, DST, so that a missing permission shows before any layer is read.
func (a *app) open(ctx context.Context, src, dst string) (*subject, error) {
	s := &subject{app: a}
	if isDir(src) {
		s.dir, a.report.Source.Name = strings.TrimPrefix(src, "dir:"), src
		if s.dir == "" {
			return nil, usagef("dir: needs a path")
		}
		if a.output.namesAnImage() {
			return nil, usagef("a dir: has no tag or digest, so --tag, --no-clobber, --format, --digestfile and --image-refs do not go with it")
		}
		return s, nil
	}
	srcRef, dstRef, err := a.parseRefs(src, dst)
	if err != nil {
		return nil, err
	}
	from, to, err := a.clients()
	if err != nil {
		return nil, err
	}
	a.report.Source.Name = srcRef.String()
	if s.source, err = from.Open(ctx, srcRef); err != nil {
		return nil, err
	}
	s.artifact, a.report.Source.Digest = s.source.Artifact(), s.source.Digest().String()
	if dst == "" {
		return s, nil
	}
	a.report.Destination.Name, s.toStdout = dstRef.String(), dstRef.Path == store.Pipe
	s.keepsSignatures = dstRef.Transport == store.Registry
	if img, ok := s.artifact.(v1.Image); ok && srcRef.Transport == store.Registry {
		go func() { _, _ = img.RawConfigFile() }() // while DST answers; the source keeps the config, or the error
	}
	if s.dest, err = to.Create(ctx, dstRef, a.output.create); err != nil {
		s.close()
		return nil, err
	}
	if s.artifact = s.dest.Relay(s.source); a.output.format != "" {
		if s.artifact, err = store.AsOCI(s.artifact); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func (a *app) parseRefs(src, dst string) (srcRef, dstRef store.Ref, err error) {
	// The arguments are not repeated in errors: people put passwords into addresses.
	if srcRef, err = store.ParseRef(src); err != nil {
		return srcRef, dstRef, usagef("SRC: %w", err)
	}
	if srcRef.Path == store.Pipe && slices.Contains(a.patches.sources, store.Pipe) {
		return srcRef, dstRef, usagef("the image and the diff cannot both come from stdin")
	}
	if dst == "" {
		return srcRef, dstRef, nil
	}
	dstRef, err = store.ParseRef(dst)
	switch {
	case isDir(dst):
		err = usagef("DST cannot be a dir:, which is patched in place; for a directory that holds an image use oci:")
	case err != nil:
		err = usagef("DST: %w", err)
	case dstRef.Path == store.Pipe && a.output.report == store.Pipe:
		err = usagef("the image and the report cannot both go to stdout")
	case dstRef.Path == store.Pipe && terminal.Is(a.stdout):
		err = usagef("an archive is not for a terminal: redirect stdout, or pipe it into docker load")
	}
	return srcRef, dstRef, err
}

func (s *subject) close() {
	if s.files != nil {
		s.files.Close()
	}
	if s.dest != nil {
		s.dest.Close()
	}
	if s.source != nil {
		s.source.Close()
	}
}

// patch runs the patcher, and puts what it found in the report. Of a directory it returns no artifact.
func (s *subject) patch(ctx context.Context, patcher *patch.Patcher) (result patch.Artifact, err error) {
	var report *patch.Report
	if s.dir != "" {
		report, err = patcher.Dir(ctx, s.dir)
	} else {
		result, report, err = patcher.Apply(ctx, s.artifact)
	}
	if report != nil {
		s.app.report.Report = *report
	} else if err != nil {
		err = fmt.Errorf("%s: %w", s.app.report.Source.Name, err)
	}
	if err == nil {
		err = s.app.patches.packages.writeLock()
	}
	return result, err
}

// survey is a dry run on SRC, for the commands that only look.
func (a *app) survey(ctx context.Context, src string, inventory bool) error {
	a.report.DryRun = true
	patcher, err := a.patcher(ctx, func(opts *patch.Options) { opts.DryRun, opts.Inventory = true, inventory })
	if err != nil {
		return err
	}
	return a.surveyWith(ctx, patcher, src)
}

func (a *app) surveyWith(ctx context.Context, patcher *patch.Patcher, src string) error {
	s, err := a.open(ctx, src, "")
	if err != nil {
		return err
	}
	defer s.close()
	_, err = s.patch(ctx, patcher)
	return err
}

// fork returns an app for each of several sources. Each has a report of its own, and they share their connections.
func (a *app) fork(sources []string) ([]*app, error) {
	var hosts []string
	pipes := 0
	for _, src := range slices.DeleteFunc(slices.Clone(sources), isDir) {
		ref, _, err := a.parseRefs(src, "")
		if err != nil {
			return nil, err
		}
		if ref.Path == store.Pipe {
			pipes++
		}
		if ref.Name != nil && !slices.Contains(hosts, ref.Name.Context().RegistryStr()) {
			hosts = append(hosts, ref.Name.Context().RegistryStr())
		}
	}
	if pipes > 1 {
		return nil, usagef("only one image can come from stdin")
	}
	if _, _, err := a.clients(); err != nil {
		return nil, err
	}
	if err := forOneHost(a.registry.src, "source", hosts); err != nil {
		return nil, err
	}
	runs := make([]*app, len(sources))
	for i := range runs {
		runs[i] = new(*a)
	}
	return runs, nil
}

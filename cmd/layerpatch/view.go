package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/disk"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/patch"
)

// A view is the files of a subject, for the commands that read them.
type view struct {
	plan.Subject
	config []byte // an image's, raw
	name   string
}

// view opens the subject's files, which stay open until it is closed.
func (s *subject) view(ctx context.Context, patcher *patch.Patcher) (*view, error) {
	v := &view{name: s.app.report.Source.Name}
	if s.dir != "" {
		dir, err := disk.Open(s.dir)
		if err != nil {
			return nil, err
		}
		v.FS, v.Top = dir, dir.Top
		return v, nil
	}
	img, err := patcher.Choose(ctx, s.artifact)
	if err == nil {
		v.config, err = img.RawConfigFile()
	}
	if err == nil {
		v.Top, v.Image = ".", new(manifest.Config)
		err = json.Unmarshal(v.config, v.Image)
	}
	if err == nil {
		s.files, err = patcher.Files(ctx, img)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", v.name, err)
	}
	v.FS = s.files
	return v, nil
}

// look opens SRC and its files for a command that applies no rules.
func (a *app) look(ctx context.Context, src string, use func(*view) error) error {
	patcher, err := a.patcher(ctx, func(*patch.Options) {})
	if err != nil {
		return err
	}
	s, err := a.open(ctx, src, "")
	if err != nil {
		return err
	}
	defer s.close()
	v, err := s.view(ctx, patcher)
	if err != nil {
		return err
	}
	return use(v)
}

// find returns the file that a user's path means. An absolute path starts at the top, unless it spells
// the top out. Any other may also start where Python imports from: requests/utils.py.
func (v *view) find(ctx context.Context, typed string) (string, error) {
	name := rootpath.Clean(typed)
	fromTop := rootpath.Join(v.Top, name)
	if _, spelledOut := rootpath.Below(v.Top, name+"/"); spelledOut && (v.Top != "." || path.IsAbs(typed)) {
		return name, nil
	}
	if path.IsAbs(typed) || name == "." {
		return fromTop, nil
	}
	survey, err := v.Survey(ctx)
	if err != nil {
		return "", err
	}
	places := []string{fromTop}
	for _, site := range survey.Sites() {
		places = append(places, path.Join(site, name))
	}
	places = append(places, survey.Mapped(name)...)
	var choices []string
	for _, place := range places {
		if _, err := fs.Stat(v.FS, place); err == nil {
			place, _ = rootpath.ResolveDir(v.FS, place) // it is there, so it resolves
			choices = append(choices, place)
		}
	}
	slices.Sort(choices)
	switch choices = slices.Compact(choices); len(choices) {
	case 0:
		return fromTop, nil // using it gives the error
	case 1:
		return choices[0], nil
	}
	return "", usagef("%s has %d of %s; name one:\n/%s", v.name, len(choices), typed, strings.Join(choices, "\n/"))
}

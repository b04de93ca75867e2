package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/python"
)

// A run is the work on one image.
type run struct {
	Request
	image  *pyenv.Image
	survey *python.Survey
	envs   []*pyenv.Environment

	steps  []*step
	warned map[string]bool
	// By index in Findings: those that have their fix, and why others get none.
	fixed   map[int]bool
	unfixed map[int]string
}

// A step is what becomes of one package in one site.
type step struct {
	env  *pyenv.Environment
	site *pyenv.Site
	name string
	old  *pyenv.Dist // what is there or, if the site has none, what the new one hides

	outcome action.Outcome
	detail  string
	// want and wheel are set for an installation, and neither for a removal.
	want  *want
	wheel *pyindex.File
	edits []change.Change
}

func (s *step) changes() bool { return s.outcome == action.Applied }

// root is the directory that the wheel's modules go to. It differs from the site's where lib64 does from lib.
func (s *step) root() string { return s.site.Scheme[s.wheel.Root()] }

func (s *step) conflict(format string, args ...any) {
	if s.outcome != action.Conflict {
		s.outcome, s.detail = action.Conflict, ""
	}
	s.detail = strings.TrimPrefix(s.detail+"\n"+fmt.Sprintf(format, args...), "\n")
}

// settle turns an error that is a verdict into the step's conflict.
func (s *step) settle(err error) error {
	if action.IsConflict(err) {
		s.conflict("%v", err)
		return nil
	}
	return err
}

func (r *run) hasConflict() bool {
	return slices.ContainsFunc(r.steps, func(s *step) bool { return s.outcome == action.Conflict })
}

func (r *run) plan(ctx context.Context) error {
	if len(r.Entries) > 0 && !slices.ContainsFunc(r.envs, func(e *pyenv.Environment) bool { return e.Primary }) {
		if err := r.needPrimary(); err != nil {
			return err
		}
	}
	var jobs []*job
	for _, env := range r.envs {
		j := &job{run: r, env: env}
		if err := j.plan(ctx); err != nil {
			return err
		}
		jobs = append(jobs, j)
	}
	if r.Pythons != nil { // an environment that is not named may import from one that is
		all, err := r.image.Environments(nil)
		if err != nil {
			return err
		}
		for _, env := range all {
			if !slices.ContainsFunc(r.envs, func(named *pyenv.Environment) bool { return named.Main.Dir == env.Main.Dir }) {
				jobs = append(jobs, &job{run: r, env: env})
			}
		}
	}
	for _, j := range jobs {
		if err := j.check(ctx); err != nil {
			return err
		}
	}
	if err := r.checkPatches(ctx); err != nil {
		return err
	}
	if err := r.confirmAbsent(); err != nil || r.hasConflict() {
		return err
	}
	if err := r.edit(ctx); err != nil {
		return err
	}
	if r.Lock != nil {
		r.Lock.add(r.envs, r.steps)
	}
	return nil
}

// needPrimary refuses a package that no environment has, since none is the one for new packages.
func (r *run) needPrimary() error {
	for _, e := range r.Entries {
		known := false
		for _, env := range r.envs {
			has, err := mentions(env, e.Name)
			if err != nil {
				return err
			}
			known = known || has
		}
		if !known {
			return action.Conflictf("%s is not installed, and the image's PATH leads to no CPython 3 to install it for; name one with --python", e.Name)
		}
	}
	return nil
}

// confirmAbsent gives each package to uninstall that no environment has its outcome.
func (r *run) confirmAbsent() error {
	for _, name := range r.Uninstall {
		if slices.ContainsFunc(r.steps, func(s *step) bool { return s.name == name }) {
			continue
		}
		s := &step{name: name, outcome: action.Already, detail: name + " is not installed"}
		found, err := r.survey.Installations(name)
		if err != nil {
			return err
		}
		if len(found) > 0 && r.Pythons == nil {
			s.conflict("/%s has no metadata that lists its files; remove it with a delete rule", found[0].Modules[0].Path)
		}
		r.steps = append(r.steps, s)
	}
	return nil
}

func (r *run) result(ctx context.Context) action.Result {
	var result action.Result
	if r.hasConflict() { // a transaction has no part that applies by itself
		r.steps, r.Findings = slices.DeleteFunc(r.steps, (*step).changes), nil
	}
	for _, s := range r.steps {
		verdict := action.Result{Outcome: s.outcome, Detail: s.detail}
		in := &python.Installation{Name: s.name}
		if s.old != nil {
			in.Version = s.old.Version.String()
		}
		if s.changes() {
			verdict.Edits, verdict.Detail, verdict.Prebuilt = s.edits, s.summary(), true
			if r.NoDeps {
				verdict.Options = map[string]string{"no-deps": "true"}
			}
		}
		switch {
		case s.changes() && s.wheel != nil:
			in.Site, in.Version = s.root(), s.wheel.Metadata.Version.String()
		case s.site != nil:
			in.Site = s.site.Dir
		default:
			in = nil
		}
		result.Placements = append(result.Placements, action.Placement{In: in, FromRoot: true, Action: action.Verdict(verdict)})
	}
	if result.Placements == nil {
		nothing := action.Result{Outcome: action.Already, Detail: "there is nothing to install for this image"}
		result.Placements = []action.Placement{{FromRoot: true, Action: action.Verdict(nothing)}}
	}
	for i, f := range r.Findings {
		if why, known := r.unfixed[i]; known || !r.fixed[i] {
			why = cmp.Or(why, r.whyUnreached(f))
			zerolog.Ctx(ctx).Warn().Str("finding", f.ID).Str("package", f.Package).Stringer("version", f.Version).Msg("not fixed: " + why)
			result.Placements[0].Skipped = append(result.Placements[0].Skipped, fmt.Sprintf("%s in %s %s: %s", f.ID, f.Package, f.Version, why))
		}
	}
	return result
}

func (s *step) summary() string {
	switch {
	case s.wheel == nil:
		return "uninstalled"
	case s.old == nil:
		return "installed"
	case s.old.Site != s.site:
		return fmt.Sprintf("hides %s in /%s", s.old.Version, s.old.Site.Dir)
	}
	return "replaces " + s.old.Version.String()
}

package install

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyspec"
)

const downloads = 8 // at once, for one environment

// A job is a run's work on one environment.
type job struct {
	*run
	env *pyenv.Environment

	// These are set by load.
	markers pyspec.Environment
	sites   map[*pyenv.Site]map[string]*pyenv.Dist
	before  view
	// excused are the requirements that did not hold before, so that nothing breaks them.
	excused map[string]bool

	wants  map[string]*want // all that the request has for such an environment
	active []*want          // those that apply to this one
}

// A view is the distributions that Python finds, by name.
type view map[string]*pyenv.Dist

// mentions reports whether one of the environment's own sites has a project.
func mentions(env *pyenv.Environment, project string) (bool, error) {
	for _, site := range env.Path {
		if has, err := site.Mentions(project); err != nil || has && env.Owns(site) {
			return has, err
		}
	}
	return false, nil
}

// isConcerned spares reading the metadata of an environment that has none of the packages.
func (j *job) isConcerned() (bool, error) {
	names := slices.Clone(j.Uninstall)
	for _, e := range j.Entries {
		names = append(names, e.Name)
	}
	for _, f := range j.Findings {
		names = append(names, f.Package)
	}
	for _, name := range names {
		if has, err := mentions(j.env, name); has || err != nil {
			return has, err
		}
	}
	return j.env.Primary, nil
}

func (j *job) load() (err error) {
	if j.sites != nil {
		return nil
	}
	j.sites, j.before, j.excused = map[*pyenv.Site]map[string]*pyenv.Dist{}, view{}, map[string]bool{}
	for _, site := range slices.Backward(j.env.Path) {
		if j.sites[site], err = site.Dists(); err != nil {
			return err
		}
		maps.Copy(j.before, j.sites[site])
	}
	if j.env.Interpreter != nil {
		j.markers = j.env.Interpreter.Markers()
	}
	for _, n := range j.unmet(j.before, nil) {
		j.excused[n.key()] = true
	}
	return nil
}

// after returns the view once the steps so far, of any environment, are made.
func (j *job) after() view {
	after := view{}
	for _, site := range slices.Backward(j.env.Path) {
		dists := maps.Clone(j.sites[site])
		for _, s := range j.steps {
			if s.site.Dir == site.Dir && s.changes() {
				if delete(dists, s.name); s.wheel != nil {
					dists[s.name] = &pyenv.Dist{Metadata: s.wheel.Metadata, Site: site}
				}
			}
		}
		maps.Copy(after, dists)
	}
	return after
}

// copies returns the environment's own installations of a project that matter:
// the one that Python finds, and any that it hides and pip could have written.
func (j *job) copies(name string) (copies []*pyenv.Dist) {
	for _, site := range j.env.Path {
		if d := j.sites[site][name]; d != nil && j.env.Owns(site) && (site.Scheme != nil || d == j.before[name]) {
			copies = append(copies, d)
		}
	}
	return copies
}

// step adds a step for an installation, or with nil for a new package.
// One in a site that pip does not write to is hidden by a new one.
func (j *job) step(name string, old *pyenv.Dist, outcome action.Outcome) *step {
	s := &step{env: j.env, site: j.env.Main, name: name, old: old, outcome: outcome}
	if old != nil && (outcome != action.Applied || old.Site.Scheme != nil && j.env.Owns(old.Site)) {
		s.site = old.Site
	}
	j.steps = append(j.steps, s)
	return s
}

func (j *job) plan(ctx context.Context) error {
	if concerned, err := j.isConcerned(); !concerned || err != nil {
		return err
	}
	if err := j.load(); err != nil {
		return err
	}
	first := len(j.steps)
	j.uninstall()
	next, err := j.gather(ctx)
	// A package that this environment lacks is installed if an upgrade needs it.
	for ; err == nil && len(next) > 0; next = j.neededWants() {
		j.active = append(j.active, next...)
		err = j.meet(ctx, next)
	}
	if err != nil || slices.ContainsFunc(j.steps[first:], func(s *step) bool { return s.outcome == action.Conflict }) {
		return err
	}
	return j.resolve(ctx)
}

func (j *job) uninstall() {
	for _, name := range j.Uninstall {
		for _, site := range j.env.Path {
			switch d := j.sites[site][name]; {
			case d == nil || !j.env.Owns(site) && j.isHandledElsewhere(d):
			case site.Scheme == nil || !j.env.Owns(site):
				j.step(name, d, action.Conflict).conflict("%s belongs to the system's package manager, a checkout or another environment, so pip would not remove it either", nameAndVersion(d))
			default:
				j.step(name, d, action.Applied)
			}
		}
	}
}

// isHandledElsewhere reports whether a distribution is in another of the run's environments.
func (j *job) isHandledElsewhere(d *pyenv.Dist) bool {
	return slices.ContainsFunc(j.envs, func(e *pyenv.Environment) bool { return e != j.env && e.Owns(d.Site) })
}

// neededWants returns the wants that are not active, though a new requirement waits for them.
func (j *job) neededWants() (needed []*want) {
	after := j.after()
	for _, n := range j.broken() {
		if w := j.wants[n.Name]; w != nil && after[n.Name] == j.before[n.Name] && !slices.Contains(j.active, w) && !slices.Contains(needed, w) {
			needed = append(needed, w)
		}
	}
	return needed
}

// meet adds the steps for wants, and fetches their wheels. A range is left to the resolver.
func (j *job) meet(ctx context.Context, wants []*want) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloads)
	for _, w := range wants {
		for _, extra := range w.Extras { // what an extra lacks is the very thing that is asked for
			if d := j.before[w.Name]; d != nil {
				for _, n := range j.requires(d, extra) {
					delete(j.excused, n.key())
				}
			}
		}
		copies := j.copies(w.Name)
		if copies == nil {
			copies = []*pyenv.Dist{j.before[w.Name]} // another environment's, or nil
		}
		for _, old := range copies {
			isMet := old != nil && !w.Direct && w.Range.Contains(old.Version)
			switch {
			case isMet:
				j.step(w.Name, old, action.Already).detail = nameAndVersion(old) + " meets " + w.String()
			case w.Wheels == nil && !w.Range.IsPin() && w.fix.IsZero() && !j.NoDeps:
				w.open = true
			default:
				s := j.step(w.Name, old, action.Applied)
				s.want = w
				group.Go(func() error { return s.settle(j.choose(ctx, s)) })
			}
		}
	}
	return group.Wait()
}

package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/reqfile"
	"github.com/layerpatch/layerpatch/internal/uv"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// resolve has uv choose for the open wants and the missing dependencies, if there are any.
// What it leaves unmet, check reports.
func (j *job) resolve(ctx context.Context) error {
	c := catalog{job: j, after: j.after()}
	open := slices.IndexFunc(j.active, func(w *want) bool { return w.open })
	isSolvable := func(n need) bool { return n.URL == "" && c.mayChange(n.Name) }
	if open < 0 && (j.active == nil || j.NoDeps || j.Complete || !slices.ContainsFunc(j.broken(), isSolvable)) {
		return nil
	}
	first := j.active[max(open, 0)]
	refuse := func(format string, args ...any) error {
		j.step(first.Name, j.before[first.Name], action.Conflict).conflict(format, args...)
		return nil
	}
	if j.env.Interpreter == nil {
		return refuse("the image has no CPython 3 for /%s to choose a version for; --python limits the rule to the environments that it names", j.env.Main.Dir)
	}
	chosen, err := c.solve(ctx)
	switch {
	case errors.Is(err, uv.ErrMissing) && open < 0:
		return nil
	case errors.Is(err, uv.ErrMissing):
		return refuse("choosing a version for %s takes uv, which is not on PATH; install uv, or pin a version with ==", first)
	case errors.As(err, new(uv.UnsolvableError)):
		return refuse("%v\nuv was offered what is installed, and the wheels that fit %s%s; --no-deps installs just what is named", err, j.env.Interpreter.Tags().Platform, c.held())
	case err != nil:
		return err
	}
	var next []*want
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		w, d := j.wants[name], c.after[name]
		if w == nil {
			w = &want{Entry: reqfile.Entry{Requirement: pyspec.Requirement{Name: name}, Implied: true}}
		}
		if w.open || d == nil || d.Version.Compare(chosen[name]) != 0 {
			j.steps = slices.DeleteFunc(j.steps, func(s *step) bool { return s.env == j.env && s.name == name }) // it was met, but must move
			w.Range, _ = pyspec.ParseRange("===" + chosen[name].String())
			w.open, w.fix, next = false, pyspec.Version{}, append(next, w)
		}
	}
	return j.meet(ctx, next)
}

// A catalog is what uv may choose from in one environment.
type catalog struct {
	*job
	after view
}

// mayChange reports whether the resolver may choose a package's version.
func (c catalog) mayChange(name string) bool {
	if w := c.wants[name]; w != nil && (!w.Implied || !w.fix.IsZero()) {
		return w.Wheels == nil && !w.Range.IsPin()
	}
	d := c.after[name]
	return !slices.Contains(c.Uninstall, name) && (d == nil || !isVendors(d) && d == c.before[name])
}

// solve first tries to keep every requirement of the packages that are not asked for.
func (c catalog) solve(ctx context.Context) (map[string]pyspec.Version, error) {
	p := uv.Problem{Catalog: c, Pre: c.Pre, Preferred: map[string]pyspec.Version{}}
	for name, d := range c.after {
		if !d.Version.IsZero() && pyspec.ValidName(name) {
			p.Preferred[name] = d.Version
		}
	}
	for _, w := range c.active {
		p.Requirements = append(p.Requirements, w.Requirement)
	}
	for _, r := range c.Constraints {
		if r.Marker.Holds(c.markers, "") {
			p.Constraints = append(p.Constraints, r)
		}
	}
	careful := p
	careful.Constraints = slices.Clip(p.Constraints)
	for _, n := range c.needs(c.after, nil) {
		if c.wants[n.by.Name] == nil && n.Range != nil && !c.excused[n.key()] {
			careful.Constraints = append(careful.Constraints, n.Requirement)
		}
	}
	chosen, err := uv.Solve(ctx, careful)
	if errors.As(err, new(uv.UnsolvableError)) && len(careful.Constraints) > len(p.Constraints) {
		return uv.Solve(ctx, p)
	}
	return chosen, err
}

// held names the vendor's builds that uv had to keep.
func (c catalog) held() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.after)) {
		if d := c.after[name]; isVendors(d) && c.wants[name] == nil {
			names = append(names, nameAndVersion(d))
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf(". The image's own builds (%s) are replaced only when they are named", few(names))
}

// links returns the best wheel of each version that could take the place of the installed one.
func (c catalog) links(ctx context.Context, project string) ([]pyindex.Link, error) {
	if !c.mayChange(project) {
		return nil, nil
	}
	w, d := c.wants[project], c.after[project]
	var links []pyindex.Link
	var err error
	if w != nil && w.Wheels != nil {
		links = w.Wheels
	} else if links, err = c.Index.Find(ctx, project); err != nil {
		return nil, err
	}
	// uv would take 2.10.0+cpu for an installed 2.10.0.
	links = slices.DeleteFunc(c.fitting(links), func(l pyindex.Link) bool {
		return d != nil && (pyspec.Exactly(d.Version).Contains(l.Version) || c.losesFix(project, d.Version, l.Version))
	})
	var best []pyindex.Link
	for _, l := range links {
		if last := len(best) - 1; last < 0 || best[last].Version.Compare(l.Version) != 0 {
			best = append(best, l)
		} else if best[last].Yanked {
			best[last] = l
		}
	}
	return best, nil
}

// Releases implements [uv.Catalog].
func (c catalog) Releases(ctx context.Context, project string) (releases []uv.Release, err error) {
	if d := c.after[project]; d != nil && !d.Version.IsZero() {
		releases = append(releases, uv.Release{Version: d.Version})
	}
	links, err := c.links(ctx, project)
	for _, l := range links {
		releases = append(releases, uv.Release{Version: l.Version, Yanked: l.Yanked})
	}
	return releases, err
}

var noVersion, _ = pyspec.ParseRange("<0")

// Requires implements [uv.Catalog].
func (c catalog) Requires(ctx context.Context, project string, version pyspec.Version) (map[string][]pyspec.Requirement, error) {
	d := c.after[project]
	if d == nil || d.Version.Compare(version) != 0 {
		links, err := c.links(ctx, project)
		i := slices.IndexFunc(links, func(l pyindex.Link) bool { return l.Version.Compare(version) == 0 })
		if err != nil || i < 0 {
			return nil, cmp.Or(err, fmt.Errorf("uv asked for %s %s, which it was not offered", project, version))
		}
		d = new(pyenv.Dist)
		if d.Metadata, err = c.Index.Preview(ctx, links[i]); err != nil && !errors.Is(err, wheel.ErrMetadata) {
			return nil, err
		}
		if err != nil || !d.Python.Contains(c.env.Interpreter.Version) { // which a page of links does not tell
			return nil, uv.ErrUnusable
		}
	}
	requires := map[string][]pyspec.Requirement{}
	for _, extra := range append([]string{""}, d.Extras...) {
		if _, seen := requires[extra]; seen || extra != "" && !pyspec.ValidName(extra) {
			continue
		}
		requires[extra] = nil
		for _, n := range c.requires(d, extra) {
			switch {
			case c.excused[n.key()]:
			case n.URL != "" && c.after[n.Name] == nil: // an index's package of that name may be anyone's
				requires[extra] = append(requires[extra], pyspec.Requirement{Name: n.Name, Range: noVersion})
			default:
				requires[extra] = append(requires[extra], n.Requirement)
			}
		}
	}
	return requires, nil
}

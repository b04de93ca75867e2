package install

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/reqfile"
)

// A want is all that a request asks of one package in one environment.
type want struct {
	reqfile.Entry
	// open says that the resolver is yet to choose its version.
	open bool
	// fix is the version in the range that a scanner's findings call for, if they do.
	fix pyspec.Version
}

// gather fills j.wants, and returns those that apply from the start, by name.
func (j *job) gather(ctx context.Context) ([]*want, error) {
	markers := maps.Clone(j.markers)
	if markers != nil {
		for _, lock := range j.Locks {
			markers["dependency_groups"] += " " + strings.Join(lock.Groups, " ")
		}
	}
	holds := func(m pyspec.Marker) bool { return markers == nil || m.Holds(markers, "") }
	j.wants = map[string]*want{}
	for _, e := range j.Entries {
		if holds(e.Marker) {
			j.want(e)
		}
	}
	if err := j.wantFixes(ctx); err != nil {
		return nil, err
	}
	for _, c := range j.Constraints {
		if w := j.wants[c.Name]; w != nil && holds(c.Marker) {
			w.Range = append(w.Range, c.Range...)
		}
	}
	var first []*want
	for _, name := range slices.Sorted(maps.Keys(j.wants)) {
		if d := j.before[name]; j.copies(name) != nil || j.env.Primary && (d == nil || !j.isHandledElsewhere(d)) {
			first = append(first, j.wants[name])
		}
	}
	for _, lock := range j.Locks {
		if in := j.env.Interpreter; in != nil && (j.env.Primary || first != nil) &&
			(!lock.Python.Contains(in.Version) || lock.Environments != nil && !slices.ContainsFunc(lock.Environments, holds)) {
			return nil, action.Conflictf("the lock file is not for %s, which is Python %s on %s: it has requires-python %q and environments %q; --python chooses among an image's Pythons",
				j.env.Program, in.Version, markers["platform_machine"], lock.Python, lock.Environments)
		}
	}
	return first, nil
}

// want adds an entry to what is asked of its package.
func (j *job) want(e reqfile.Entry) {
	w := j.wants[e.Name]
	if w == nil {
		// Clipped, so that appending leaves the request's own slices alone.
		e.Range, e.Extras, e.Hashes, e.Wheels = slices.Clip(e.Range), slices.Clip(e.Extras), slices.Clip(e.Hashes), slices.Clip(e.Wheels)
		j.wants[e.Name] = &want{Entry: e}
		return
	}
	w.Range, w.Extras, w.Hashes = append(w.Range, e.Range...), append(w.Extras, e.Extras...), append(w.Hashes, e.Hashes...)
	w.Implied = w.Implied && e.Implied
	switch {
	case e.Direct && !w.Direct:
		w.Wheels, w.Direct = slices.Clip(e.Wheels), true
	case e.Direct == w.Direct:
		w.Wheels = append(w.Wheels, e.Wheels...)
	}
}

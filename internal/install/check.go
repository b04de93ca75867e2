package install

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// A need is a requirement of an installed distribution.
type need struct {
	pyspec.Requirement
	by *pyenv.Dist
}

// key is the same for a requirement that two versions of a distribution share.
func (n need) key() string { return n.by.Name + " " + n.String() }

// requires returns what a distribution needs here: by itself, or further for an extra.
func (j *job) requires(d *pyenv.Dist, extra string) (needs []need) {
	for _, r := range d.Requires {
		if r.Marker.Holds(j.markers, extra) && (extra == "" || !r.Marker.Holds(j.markers, "")) {
			needs = append(needs, need{r, d})
		}
	}
	return needs
}

// needs returns the requirements of all distributions in a view, with those
// of each extra that one of them or of the wants asks for.
func (j *job) needs(v view, wants []*want) (needs []need) {
	seen := map[[2]string]bool{}
	var visit func(name string, extras ...string)
	visit = func(name string, extras ...string) {
		for _, extra := range extras {
			if key := [2]string{name, extra}; v[name] != nil && !seen[key] {
				seen[key] = true
				for _, n := range j.requires(v[name], extra) {
					needs = append(needs, n)
					visit(n.Name, n.Extras...)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		visit(name, "")
	}
	for _, w := range wants {
		visit(w.Name, w.Extras...)
	}
	return needs
}

func (j *job) unmet(v view, wants []*want) []need {
	return slices.DeleteFunc(j.needs(v, wants), func(n need) bool { return v[n.Name] != nil && n.Range.Contains(v[n.Name].Version) })
}

// broken returns the requirements that would not hold after the steps so far, and are not excused.
func (j *job) broken() []need {
	return slices.DeleteFunc(j.unmet(j.after(), j.active), func(n need) bool { return j.excused[n.key()] })
}

// check makes a conflict of each broken requirement. It runs when all
// environments have their steps, since one may see the packages of another.
func (j *job) check(ctx context.Context) error {
	isOnPath := func(s *step) bool {
		return slices.ContainsFunc(j.env.Path, func(site *pyenv.Site) bool { return site.Dir == s.site.Dir })
	}
	steps := slices.DeleteFunc(slices.Clone(j.steps), func(s *step) bool { return !isOnPath(s) })
	if len(steps) == 0 || slices.ContainsFunc(steps, func(s *step) bool { return s.outcome == action.Conflict }) {
		return nil
	}
	if err := j.load(); err != nil {
		return err
	}
	after := j.after()
	for _, w := range j.active {
		for _, extra := range w.Extras {
			if d := after[w.Name]; d != nil && !slices.Contains(d.Extras, extra) { // as pip does, since releases drop extras
				zerolog.Ctx(ctx).Warn().Strs("extras", d.Extras).Msgf("%s has no extra %q", nameAndVersion(d), extra)
			}
		}
	}
	for _, n := range j.broken() {
		text := fmt.Sprintf("%s needs %s, which would be missing", nameAndVersion(n.by), n.Requirement)
		if d := after[n.Name]; d != nil {
			text = fmt.Sprintf("%s needs %s, and would have %s", nameAndVersion(n.by), n.Requirement, d.Version)
		}
		if j.NoDeps {
			if key := n.by.Site.Dir + " " + text; !j.warned[key] { // several environments may see one site
				j.warned[key] = true
				zerolog.Ctx(ctx).Warn().Str("site", "/"+n.by.Site.Dir).Msg(text)
			}
			continue
		}
		blamed := slices.IndexFunc(steps, func(s *step) bool { return s.name == n.Name && s.outcome != action.Already })
		if blamed >= 0 {
			steps[blamed].conflict("%s; change %s too, or accept that with --no-deps", text, n.by.Name)
			continue
		}
		blamed = max(0, slices.IndexFunc(steps, func(s *step) bool { return s.name == n.by.Name }))
		steps[blamed].conflict("%s; %s, or accept that with --no-deps", text, j.adviseOnDependency(n, after[n.Name]))
	}
	return nil
}

func (j *job) adviseOnDependency(n need, installed *pyenv.Dist) string {
	switch {
	case installed != nil && isVendors(installed):
		return fmt.Sprintf("that is the image's own build, so name it to have it replaced (--install '%s')", n.Requirement)
	case n.URL != "":
		return "its metadata names a URL for that, so give its wheel"
	case j.Complete:
		return "add it to the file, since nothing is resolved beside a lock or hashes"
	}
	return "give a wheel or a pin of it, put uv on PATH to have one chosen"
}

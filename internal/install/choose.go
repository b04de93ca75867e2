package install

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// isVendors reports whether a distribution is tuned to the image's GPU stack, so
// that one from an index would be no equal. A label such as +cu128 or +nv25.5 shows
// that. Conda's and NVIDIA's builds of the named ones carry no such evidence.
func isVendors(d *pyenv.Dist) bool {
	family, _, _ := strings.Cut(d.Name, "-")
	return d.Version.IsLocal() || slices.Contains([]string{"torch", "triton", "pytorch-triton"}, d.Name) || family == "nvidia" || family == "cuda"
}

// choose gives a step its wheel, or finds that the very wheel is installed. It is called concurrently.
func (j *job) choose(ctx context.Context, s *step) error {
	w, in := s.want, j.env.Interpreter
	if in == nil {
		return action.Conflictf("the image has no CPython 3 for /%s, so no wheel can be chosen for it; --python limits the rule to the environments that it names", s.site.Dir)
	} else if s.site.Scheme == nil {
		return action.Conflictf("/%s belongs to the system's package manager; --python limits the rule to the environments that it names", s.site.Dir)
	}
	link, err := j.pick(ctx, w)
	if err != nil {
		return err
	}
	if w.Direct && s.old != nil && link.Hash.Hex != "" && s.old.Source() == link.Hash.Hex && s.old.IsIntact() {
		s.isInstalled()
		return nil
	}
	if w.Implied && s.old != nil && isVendors(s.old) {
		return action.Conflictf("%s is the image's own build, and is replaced only when it is named: add --install %s, or to keep it leave it out of the lock file", nameAndVersion(s.old), spell(w.Name, link.Version))
	}
	if s.wheel, err = j.Index.Open(ctx, link); err != nil {
		return err
	}
	if w.Hashes != nil {
		if err := s.wheel.Check(w.Hashes); err != nil {
			return fmt.Errorf("%s: %w", link.File, err)
		}
	}
	if w.Direct && s.old != nil && s.hasSameFiles() && s.old.IsIntact() {
		s.isInstalled()
	} else if python := s.wheel.Metadata.Python; !python.Contains(in.Version) {
		return action.Conflictf("%s needs Python %s, and %s is %s", link.File, python, j.env.Program, in.Version)
	}
	return nil
}

func (s *step) isInstalled() {
	s.outcome, s.detail, s.site, s.wheel = action.Already, "this wheel is installed", s.old.Site, nil
}

// hasSameFiles tells the installed wheel from another build with the same version.
func (s *step) hasSameFiles() bool {
	if s.old.Source() == s.wheel.SHA256.Hex {
		return true
	}
	installed, _ := s.old.Record() // without one, nothing shows that they are the same
	packed, _ := s.wheel.Record()  // installing it names what is wrong
	// This leaves out what installers add. A wheel with a .data directory never compares equal.
	shipped := func(rows []wheel.Row) map[string]string {
		hashes := map[string]string{}
		for _, row := range rows {
			if !addedByInstaller.MatchString(row.Path) {
				hashes[row.Path] = row.Hash
			}
		}
		return hashes
	}
	return installed != nil && maps.Equal(shipped(installed), shipped(packed))
}

var addedByInstaller = regexp.MustCompile(`^\.\./|/$|\.pyc$|\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json|\.layerpatch/.*)$`)

// fitting returns the links that run in the environment, best first.
func (j *job) fitting(links []pyindex.Link) []pyindex.Link {
	in := j.env.Interpreter
	tags := in.Tags()
	links = slices.DeleteFunc(slices.Clone(links), func(l pyindex.Link) bool { return !tags.Fits(l.Name) || !l.Python.Contains(in.Version) })
	slices.SortStableFunc(links, func(a, b pyindex.Link) int { return tags.Compare(a.Name, b.Name) })
	return links
}

// pick returns the best wheel for a want. As for pip, a yanked one or a prerelease is a last resort.
func (j *job) pick(ctx context.Context, w *want) (link pyindex.Link, err error) {
	all := w.Wheels
	if all == nil {
		if all, err = j.Index.Find(ctx, w.Name); err != nil {
			return link, err
		}
	}
	inRange := slices.DeleteFunc(slices.Clone(all), func(l pyindex.Link) bool {
		return !w.Range.Contains(l.Version) || l.Yanked && !w.Range.IsPin() || !w.fix.IsZero() && w.Wheels == nil && l.Version.Compare(w.fix) != 0
	})
	links := j.fitting(inRange)
	if len(links) == 0 {
		return link, j.explainNoWheel(w, all, inRange)
	}
	if last := links[len(links)-1]; w.Direct && last.Version.Compare(links[0].Version) != 0 {
		return link, action.Conflictf("both %s and %s are to be installed; give one version of a package", links[0].File, last.File)
	}
	for _, isWorse := range []func(pyindex.Link) bool{
		func(l pyindex.Link) bool { return w.Hashes != nil && !slices.Contains(w.Hashes, l.Hash) },
		func(l pyindex.Link) bool {
			return l.Sought && slices.ContainsFunc(links, func(o pyindex.Link) bool { return !o.Sought && o.File == l.File && o.Hash == l.Hash })
		},
		func(l pyindex.Link) bool { return l.Yanked },
		func(l pyindex.Link) bool { return l.Version.IsPrerelease() && !j.Pre },
	} {
		if better := slices.DeleteFunc(slices.Clone(links), isWorse); len(better) > 0 {
			links = better
		}
	}
	if links[0].Yanked {
		zerolog.Ctx(ctx).Warn().Str("wheel", links[0].File).Msg("the index has yanked this wheel; it is taken because it is pinned")
	}
	return links[0], nil
}

func (j *job) explainNoWheel(w *want, all, inRange []pyindex.Link) error {
	build := fmt.Sprintf("`pip wheel --no-deps '%s%s'`, run on the image's platform, builds one", w.Name, w.Range)
	in := j.env.Interpreter
	if len(inRange) > 0 {
		var offered []string
		for _, l := range slices.Backward(inRange) {
			if offered = append(offered, l.Tags); !l.Python.Contains(in.Version) {
				offered[len(offered)-1] += " for Python " + l.Python.String()
			}
		}
		return action.Conflictf("no wheel of %s fits %s, which is %s; one for %s would. There is %s; %s",
			w, j.env.Program, in.Tags().Platform, in.Tags().Example(), few(offered), build)
	}
	var versions []pyspec.Version
	for _, l := range all {
		versions = append(versions, l.Version)
	}
	slices.SortFunc(versions, func(a, b pyspec.Version) int { return b.Compare(a) })
	var others []string
	for _, v := range versions {
		others = append(others, v.String())
	}
	switch {
	case w.Wheels != nil && len(all) > 0:
		return action.Conflictf("%s is asked for, but the given wheels are of %s", w, few(others))
	case w.Wheels != nil:
		return action.Conflictf("the lock file has no wheel of %s; %s", w, build)
	case len(all) > 0:
		return action.Conflictf("no index has a wheel of %s, only of %s; if it has an sdist, %s", w, few(others), build)
	}
	return action.Conflictf("no index has a wheel of %s; check the name, --index-url and its login, or if it has an sdist, %s", w.Name, build)
}

// few lists the first distinct items.
func few(items []string) string {
	const most = 6
	var distinct []string
	for _, item := range items {
		if !slices.Contains(distinct, item) {
			if distinct = append(distinct, item); len(distinct) > most {
				return strings.Join(distinct[:most], ", ") + " and more"
			}
		}
	}
	return strings.Join(distinct, ", ")
}

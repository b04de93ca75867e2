package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/findings"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/reqfile"
)

// isOutOfReach reports whether a finding is in a copy that is in no site, such
// as one that setuptools carries or that lies in conda's cache.
func (r *run) isOutOfReach(f findings.Finding) bool {
	dir, _ := r.image.FS.Resolve(f.Site) // what does not resolve does not exist
	_, isSite := r.image.Sites[dir]
	_, absent := r.image.FS.Lstat(dir)
	return f.Site != "" && !isSite && absent == nil
}

func (r *run) whyUnreached(f findings.Finding) string {
	if r.isOutOfReach(f) {
		return "the copy in /" + f.Site + " is part of another package or of a cache, and not installed by itself"
	}
	return "no environment has that version"
}

// wantFixes asks for the version of each reported package that has the most fixes, and of those the lowest.
func (j *job) wantFixes(ctx context.Context) error {
	open := map[string][]int{} // indexes in Findings, by package
	for i, f := range j.Findings {
		for _, d := range j.copies(f.Package) {
			switch {
			case d.Version.Compare(f.Version) < 0 || j.isOutOfReach(f): // the scanner said nothing of an older version
			case f.FixedIn(d.Version):
				j.fixed[i] = true
				j.want(reqfile.Entry{Requirement: pyspec.Requirement{Name: f.Package}, Implied: true})
			case slices.Contains(j.Uninstall, f.Package):
				j.fixed[i] = true
			case f.Fixes == nil:
				j.unfixed[i] = "the report knows no fixed version"
			case j.env.Interpreter == nil:
				j.unfixed[i] = "the image has no CPython 3 for /" + d.Site.Dir
			case isVendors(d) && (j.wants[f.Package] == nil || j.wants[f.Package].Implied):
				j.unfixed[i] = "it is the image's own build, which is replaced only when it is named: --install " + spell(f.Package, f.Fixes[0])
			case !slices.Contains(open[f.Package], i):
				open[f.Package] = append(open[f.Package], i)
			}
		}
	}
	// A package that is upgraded too may well drop its limit on another.
	limits := slices.DeleteFunc(j.needs(j.before, nil), func(n need) bool {
		return j.NoDeps || open[n.Name] == nil || open[n.by.Name] != nil || j.excused[n.key()] || slices.Contains(j.Uninstall, n.by.Name) ||
			j.wants[n.by.Name] != nil && !j.wants[n.by.Name].Implied
	})
	for _, name := range slices.Sorted(maps.Keys(open)) {
		links, err := j.Index.Find(ctx, name)
		if err != nil {
			return err
		}
		j.wantFix(name, open[name], j.fitting(links), limits)
	}
	return nil
}

func (j *job) wantFix(name string, open []int, links []pyindex.Link, limits []need) {
	oldest := slices.MinFunc(j.copies(name), func(a, b *pyenv.Dist) int { return a.Version.Compare(b.Version) }).Version
	var best pyspec.Version
	most, obstacles := 0, map[int]string{}
	for _, l := range slices.Backward(links) {
		if l.Yanked || l.Version.Compare(oldest) <= 0 || j.losesFix(name, oldest, l.Version) {
			continue
		}
		obstacle, count := "", 0
		if i := slices.IndexFunc(limits, func(n need) bool { return n.Name == name && !n.Range.Contains(l.Version) }); i >= 0 {
			obstacle = fmt.Sprintf("%s has the fix, but %s needs %s; --no-deps accepts that", l.Version, nameAndVersion(limits[i].by), limits[i].Requirement)
		} else if w := j.wants[name]; w != nil && !w.Range.Contains(l.Version) {
			obstacle = fmt.Sprintf("%s has the fix, but %s is asked for", l.Version, w)
		}
		for _, i := range open {
			if f := j.Findings[i]; f.FixedIn(l.Version) && (!l.Version.IsPrerelease() || slices.ContainsFunc(f.Fixes, pyspec.Version.IsPrerelease)) {
				count, obstacles[i] = count+1, cmp.Or(obstacles[i], obstacle)
			}
		}
		if obstacle == "" && count > most {
			best, most = l.Version, count
		}
	}
	for _, i := range open {
		if f := j.Findings[i]; most > 0 && f.FixedIn(best) {
			j.fixed[i] = true
		} else {
			j.unfixed[i] = cmp.Or(obstacles[i], fmt.Sprintf("no index has a wheel of %s or later that fits %s", f.Fixes[0], j.env.Interpreter.Tags().Platform))
		}
	}
	if most > 0 {
		// The range leaves the resolver room to go higher, if another upgrade needs that.
		atLeast, _ := pyspec.ParseRange(">=" + strings.Split(best.String(), "+")[0]) // a version without its label
		j.want(reqfile.Entry{Requirement: pyspec.Requirement{Name: name, Range: atLeast}, Implied: true})
		j.wants[name].fix = best
	}
}

// losesFix reports whether going from one version to another brings a finding back, as on a newer branch it can.
func (r *run) losesFix(name string, from, to pyspec.Version) bool {
	return slices.ContainsFunc(r.Findings, func(f findings.Finding) bool { return f.Package == name && f.FixedIn(from) && !f.FixedIn(to) })
}

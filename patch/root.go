package patch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A root is one reading of a diff's paths: take strip off the front, put dir
// there instead, and look in the site of a package or, without one, from "/".
//
//	path in the diff          strip      dir     package
//	vllm/config.py                               vllm      site-packages, or a repository
//	src/vllm/config.py        src/               vllm      a repository with a prefix
//	config.py                            vllm    vllm      the package's directory
//	opt/app/main.py                                        the root directory
type root struct {
	pkg, dir, strip string
}

// locate maps a path of the diff to one in the tree, if it is under the root.
func (r root) locate(name string) (string, bool) {
	rest, ok := strings.CutPrefix(name, r.strip)
	return path.Join(r.dir, rest), ok
}

// spellsOut reports whether the diff's paths name the package themselves.
func (r root) spellsOut() bool { return r.pkg != "" && r.dir == "" }

// A rootSearch finds the roots of one diff.
type rootSearch struct {
	*planner
	diff     *rewrite.Diff
	packages map[string][]*python.Installation
	fromTop  bool // whether the root directory may be the root
}

// A candidate is a root with the evidence for it.
type candidate struct {
	root
	present int // files of the diff that are there
	placed  int // files that are not, but whose first directory is
}

// placeDiff works out which of the installations a diff is for, and how its paths map into them.
func (pl *planner) placeDiff(ctx context.Context, diff *rewrite.Diff, installations []*python.Installation, fromTop bool) ([]placement, error) {
	s := &rootSearch{planner: pl, diff: diff, packages: map[string][]*python.Installation{}, fromTop: fromTop}
	for _, in := range installations {
		s.packages[in.Name] = append(s.packages[in.Name], in)
	}
	files := slices.DeleteFunc(slices.Clone(diff.Files()), s.leftOut)
	// Tests and documents have the same names in every project, so they count only if there is nothing else.
	if code := slices.DeleteFunc(slices.Clone(files), func(f rewrite.DiffFile) bool { return looksUnshipped(f.Path) }); len(code) > 0 {
		files = code
	}

	best, err := s.choose(ctx, s.candidates(files))
	switch {
	case err != nil:
		return nil, err
	case len(best) > 1:
		return []placement{{verdict: new(s.ambiguous(best))}}, nil
	case len(best) == 0:
		if i := slices.IndexFunc(files, func(f rewrite.DiffFile) bool { return isCompiled(f.Path) }); i >= 0 {
			return []placement{{verdict: new(refuseCompiled(files[i].Path))}}, nil
		}
		return nil, nil
	}

	// A diff may span packages. Each further one has to be named by its paths.
	roots := best
	for roots[0].spellsOut() {
		files = slices.DeleteFunc(files, func(f rewrite.DiffFile) bool { return s.claims(roots[len(roots)-1], f.Path) })
		more := s.candidates(files)
		i := slices.IndexFunc(more, func(c candidate) bool {
			sibling := c.strip == roots[0].strip || c.present > 0 && strings.Count(c.strip, "/") == strings.Count(roots[0].strip, "/")
			return c.spellsOut() && sibling && !slices.ContainsFunc(roots, func(r root) bool { return r.pkg == c.pkg })
		})
		if i < 0 {
			break
		}
		roots = append(roots, more[i].root)
	}
	return s.placements(roots), nil
}

// trees returns the places that a root stands for.
func (s *rootSearch) trees(r root) []tree {
	if r.pkg == "" {
		return []tree{{draft: s.draft}}
	}
	var trees []tree
	for _, in := range s.packages[r.pkg] {
		trees = append(trees, tree{s.draft, in})
	}
	return trees
}

// claims reports whether a path of the diff lies in the root's package.
func (s *rootSearch) claims(r root, name string) bool {
	to, ok := r.locate(name)
	return ok && slices.ContainsFunc(s.trees(r), func(t tree) bool { return t.in == nil || t.in.Holds(to) })
}

// possibleRoots lists every root under which one of the files could lie.
func (s *rootSearch) possibleRoots(files []rewrite.DiffFile) map[root]bool {
	strips := map[string][]string{} // the rests of the paths, by what was taken off
	for _, f := range files {
		for rest, ok := f.Path, true; ok; _, rest, ok = strings.Cut(rest, "/") {
			strip := f.Path[:len(f.Path)-len(rest)]
			strips[strip] = append(strips[strip], rest)
		}
	}
	roots := map[root]bool{}
	for strip, rests := range strips {
		// Where paths do not name the package, only a "new/" of diff -r can come before them.
		shallow := strings.Count(strip, "/") <= 1 && len(rests) == len(files) || strip == ""
		if shallow && s.fromTop {
			roots[root{dir: s.top, strip: strip}] = true
			roots[root{dir: ".", strip: strip}] = true
		}
		for name, installations := range s.packages {
			for _, in := range installations {
				if slices.ContainsFunc(rests, in.Holds) {
					roots[root{pkg: name, strip: strip}] = true
				}
				for _, m := range in.Modules {
					if shallow && path.Ext(m.Name) != ".py" {
						roots[root{pkg: name, dir: m.Name, strip: strip}] = true
					}
				}
			}
		}
	}
	return roots
}

// candidates returns the roots that there is evidence for, the likeliest first.
func (s *rootSearch) candidates(files []rewrite.DiffFile) []candidate {
	var candidates []candidate
	for r := range s.possibleRoots(files) {
		c := candidate{root: r}
		trees := s.trees(r)
		has := func(name string) bool { return slices.ContainsFunc(trees, func(t tree) bool { return t.has(name) }) }
		added := 0
		for _, f := range files {
			to, _ := r.locate(f.Path)
			first, _, nested := strings.Cut(strings.TrimPrefix(f.Path, r.strip), "/")
			switch {
			case !s.claims(r, f.Path):
			case has(to):
				c.present++
			case nested && has(path.Join(r.dir, first)) && (r.spellsOut() || f.Added || f.Deleted):
				c.placed++
			case f.Added || f.Deleted:
				added++
			}
		}
		if r.pkg == "" && c.present+c.placed+added < len(files) {
			continue // from the root directory, every path must make sense
		}
		if c.present+c.placed > 0 {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(a.compare(b), cmp.Compare(a.pkg, b.pkg), cmp.Compare(a.dir, b.dir), cmp.Compare(a.strip, b.strip))
	})
	return candidates
}

// compare puts first the root that finds more files, and then the one that explains more of their paths.
func (c candidate) compare(other candidate) int {
	rank := func(c candidate) int {
		if c.spellsOut() {
			return 0
		}
		return 1
	}
	return cmp.Or(other.present-c.present, strings.Count(c.strip, "/")-strings.Count(other.strip, "/"), other.placed-c.placed, rank(c)-rank(other))
}

// choose returns the best root, or several if nothing tells them apart.
func (s *rootSearch) choose(ctx context.Context, candidates []candidate) ([]root, error) {
	for len(candidates) > 0 {
		n := 1
		for n < len(candidates) && candidates[n].compare(candidates[0]) == 0 {
			n++
		}
		var tied, fitting []root
		rivals := s.rivals(candidates[:n])
		for _, c := range rivals {
			// A root that neither names the package nor keeps the whole path is a
			// guess, and holds only if the hunks agree.
			guess := !c.spellsOut() && c.strip != ""
			if len(rivals) == 1 && !guess {
				return []root{c.root}, nil
			}
			fits, err := s.fits(ctx, c.root)
			if err != nil {
				return nil, err
			}
			if fits && (!guess || c.present > 0) {
				fitting = append(fitting, c.root)
			}
			if !guess {
				tied = append(tied, c.root)
			}
		}
		if len(fitting) > 0 {
			return fitting, nil
		}
		if len(tied) > 0 {
			return tied, nil
		}
		candidates = candidates[n:]
	}
	return nil, nil
}

// rivals returns the first candidate, and those that would put one of its files
// elsewhere. Others are for another part of the diff, or lead to the same
// files, as distributions that share a namespace package do.
func (s *rootSearch) rivals(candidates []candidate) []candidate {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		files, contests := map[string]bool{}, false
		for _, t := range s.trees(c.root) {
			for _, f := range s.diff.Files() {
				if to, _ := c.locate(f.Path); s.claims(c.root, f.Path) {
					name, _ := rootpath.ResolveDir(s.fsys, t.locate(to)) // a loop is reported when the file is read
					files[name], contests = true, contests || s.claims(candidates[0].root, f.Path)
				}
			}
		}
		key := strings.Join(slices.Sorted(maps.Keys(files)), "\x00")
		repeat := seen[key]
		seen[key] = true
		return repeat || !contests
	})
}

// fits reports whether the hunks match somewhere under a root.
func (s *rootSearch) fits(ctx context.Context, r root) (bool, error) {
	for _, at := range s.placements([]root{r}) {
		result, err := s.try(ctx, at)
		if err != nil || result.Outcome == rewrite.Applied || result.Outcome == rewrite.Already {
			return err == nil, err
		}
	}
	return false, nil
}

func (s *rootSearch) ambiguous(roots []root) rewrite.Result {
	var list strings.Builder
	for _, r := range roots {
		for _, t := range s.trees(r) {
			fmt.Fprintf(&list, "\n  %s", absolute(t.locate(cmp.Or(r.dir, "."))))
			if r.pkg != "" {
				fmt.Fprintf(&list, " (%s)", r.pkg)
			}
		}
	}
	return conflict("the diff's root is ambiguous; start its paths with the package's directory, or name the package in a patch set. The candidates are:%s", &list)
}

package unidiff

import (
	"iter"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// An Index says what a diff knows of each of its files, so that they can be
// looked for. A question costs as much as the files that it names, not the whole diff.
type Index struct {
	diff    *Diff
	changes map[string][]int // by path
}

// Index returns an index of d's files.
func (d *Diff) Index() *Index {
	x := &Index{d, map[string][]int{}}
	for i := range d.changes {
		names := d.changes[i].name
		for _, name := range slices.Compact(names[:]) {
			x.changes[name] = append(x.changes[name], i)
		}
	}
	return x
}

// Reverse returns the index of the diff that takes this one back out.
func (x *Index) Reverse() *Index { return &Index{x.diff.Reverse().(*Diff), x.changes} }

// Select is [Diff.Map] for the paths in a map. All others are left out.
func (x *Index) Select(moves map[string]string) *Diff {
	var chosen []int
	for name := range moves {
		chosen = append(chosen, x.changes[name]...)
	}
	slices.Sort(chosen)
	part := *x.diff
	part.changes = nil
	for _, i := range slices.Compact(chosen) {
		part.changes = append(part.changes, x.diff.changes[i])
	}
	return part.Map(func(name string) (string, bool) {
		to, ok := moves[name]
		return to, ok
	})
}

// Partner returns the path that a file is renamed or copied to or from, or "".
func (x *Index) Partner(name string) string {
	for _, i := range x.changes[name] {
		for _, other := range x.diff.changes[i].name {
			if other != "" && other != name {
				return other
			}
		}
	}
	return ""
}

// Identifies reports whether git's index line names content as a state of the file.
func (x *Index) Identifies(name string, content []byte) bool {
	return slices.ContainsFunc(x.changes[name], func(i int) bool {
		c := &x.diff.changes[i]
		return c.identifies(content, oldSide) || c.identifies(content, newSide)
	})
}

// Before returns the lines that the diff expects in a file: its context and what it removes.
func (x *Index) Before(name string) iter.Seq[string] { return x.lines(name, x.diff.from, true) }

// After returns the lines that the diff leaves in a file: its context and what it adds.
func (x *Index) After(name string) iter.Seq[string] { return x.lines(name, x.diff.from.other(), true) }

// Added returns the lines that the diff adds to a file.
func (x *Index) Added(name string) iter.Seq[string] { return x.lines(name, x.diff.from.other(), false) }

func (x *Index) lines(name string, s side, withContext bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, i := range x.changes[name] {
			c := &x.diff.changes[i]
			for line := range strings.Lines(c.whole) {
				if c.name[s] != "" && !yield(line) {
					return
				}
			}
			for _, h := range c.hunks {
				for _, line := range h.lines {
					if (line.Op == changedOn[s] || withContext && line.Op == gitdiff.OpContext) && !yield(line.Line) {
						return
					}
				}
			}
		}
	}
}

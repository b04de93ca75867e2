package unidiff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/layerpatch/layerpatch/internal/action"
)

// A matcher places a change's hunks in one file.
//
// It looks for both sides of a hunk at once, so "where does it go?" and "is it
// in?" are one question with one answer. A place where the diff says wins.
// Otherwise there must be just one; to be nearer than another is not enough.
type matcher struct {
	*fileDiff
	fuzz int

	bom, eol string
	lines    []string         // with their ends
	index    map[string][]int // where each line is, by trimEnd
	sides    []side           // those that the file can be on: just one if git's name for it says so
}

// A place is where the core of one side of a hunk stands: lines[start:end].
type place struct {
	side       side
	start, end int
}

func newMatcher(c *fileDiff, content []byte, fuzz int) *matcher {
	text := string(content)
	m := &matcher{fileDiff: c, fuzz: fuzz, eol: LineEnd(text, c.eol), sides: []side{oldSide, newSide}}
	if !c.literal && strings.HasPrefix(text, bom) {
		m.bom = bom
	}
	m.lines = slices.Collect(strings.Lines(text[len(m.bom):]))
	m.index = make(map[string][]int, len(m.lines))
	for i, line := range m.lines {
		m.index[trimEnd(line)] = append(m.index[trimEnd(line)], i)
	}
	if isOld, isNew := c.identifies(content, oldSide), c.identifies(content, newSide); isOld && !isNew {
		m.sides = m.sides[:1]
	} else if isNew && !isOld {
		m.sides = m.sides[1:]
	}
	return m
}

// convert returns the file on the other side, if every hunk is found on this one.
func (m *matcher) convert(from side) ([]byte, error) {
	var places []place
	end := 0
	for i := range m.hunks {
		p, err := m.locate(i, end)
		if err != nil {
			return nil, err
		}
		places, end = append(places, p), p.end
	}
	on := func(s side) int { return slices.IndexFunc(places, func(p place) bool { return p.side == s }) }
	switch in, out := on(newSide), on(oldSide); {
	case in >= 0 && out >= 0:
		return nil, fmt.Errorf("the diff is half in: hunk %d is there, at line %d, but hunk %d is not", in+1, places[in].start+1, out+1)
	case from == oldSide && in >= 0:
		return nil, action.ConflictError("the diff is half in: its hunks are there, but not the file's new name or mode")
	case from == newSide && out >= 0:
		return nil, fmt.Errorf("hunk 1 still has a place, at line %d", places[0].start+1)
	}
	return m.splice(places), nil
}

func (m *matcher) splice(places []place) []byte {
	out := []byte(m.bom)
	write := func(lines ...string) {
		for _, line := range lines {
			if len(out) > len(m.bom) && out[len(out)-1] != '\n' {
				out = append(out, m.eol...) // what was the last line is so no longer
			}
			out = append(out, line...)
		}
	}
	next := 0
	for i, p := range places {
		write(m.lines[next:p.start]...)
		next = p.start
		h := &m.hunks[i]
		for _, line := range h.lines[len(h.lead) : len(h.lines)-len(h.trail)] {
			switch {
			case line.Op == gitdiff.OpContext:
				write(m.lines[next])
				next++
			case line.Op == changedOn[p.side]:
				next++
			case m.literal:
				write(line.Line)
			default:
				write(strings.Replace(line.Line, "\n", m.eol, 1))
			}
		}
	}
	write(m.lines[next:]...)
	return out
}

// locate places hunk i at or below floor, where the one before it ends.
func (m *matcher) locate(i, floor int) (place, error) {
	h := &m.hunks[i]
	expected := floor + h.gap
	_, reach := h.longer()
	for fuzz := range min(m.fuzz, max(len(h.lead), len(h.trail))) + 1 {
		near := m.places(h, fuzz, expected, max(floor, expected-reach), expected+reach)
		near = slices.DeleteFunc(near, func(p place) bool { return p.start != expected })
		if len(near) == 1 {
			return near[0], nil
		}
		found := m.places(h, fuzz, expected, floor, len(m.lines))
		if len(found) > 1 && i+1 < len(m.hunks) {
			found = m.narrow(found, &m.hunks[i+1])
		}
		switch {
		case len(found) == 0:
			continue
		case len(found) > 1:
			return place{}, m.ambiguous(i, found)
		case found[0].side == newSide && m.hasRival(h, found[0], expected, floor):
			return place{}, fmt.Errorf("hunk %d seems to be in at line %d, but code like its old lines is still there: %w",
				i+1, found[0].start+1, m.mismatch(i, expected))
		}
		return found[0], nil
	}
	return place{}, m.mismatch(i, expected)
}

// narrow keeps the places that the next hunk follows at the distance that the
// diff states, or failing that, the ones that it follows at all.
func (m *matcher) narrow(found []place, next *hunk) []place {
	later := m.places(next, 0, -1, found[0].end, len(m.lines))
	var exact, possible []place
	for _, p := range found {
		if _, ok := slices.BinarySearchFunc(later, p.end+next.gap, startsAt); ok {
			exact = append(exact, p)
		}
		if len(later) == 0 || p.end <= later[len(later)-1].start {
			possible = append(possible, p)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return possible
}

func startsAt(p place, line int) int { return cmp.Compare(p.start, line) }

// hasRival reports whether the old code still stands nearer to the expected
// line than p does, in context that has drifted. Then p may be other code that
// merely looks like the fix.
func (m *matcher) hasRival(h *hunk, p place, expected, floor int) bool {
	distance := max(p.start-expected, expected-p.start)
	rivals := m.search(h, oldSide, max(len(h.lead), len(h.trail)), max(floor, expected-distance), expected+distance)
	return slices.ContainsFunc(rivals, func(rival place) bool {
		apart := rival.end < p.start || rival.start > p.end
		return apart && m.likeness(rival.start-len(h.lead), h.lead)+m.likeness(rival.end, h.trail) > 0
	})
}

// likeness is how many more of these lines the file has, from start on, than it
// lacks. Blank lines, which are everywhere, do not count.
func (m *matcher) likeness(start int, context []gitdiff.Line) int {
	balance := 0
	for i, line := range context {
		switch {
		case line.Line == "":
		case m.has(start+i, line):
			balance++
		default:
			balance--
		}
	}
	return balance
}

// places returns, in order, where either side of h starts between lo and hi.
func (m *matcher) places(h *hunk, fuzz, expected, lo, hi int) []place {
	var found [2][]place
	for _, s := range m.sides {
		switch bare := len(h.lead)+len(h.trail) == 0; {
		case bare && len(h.core[s]) == 0:
			// No lines match everywhere, so the line number must be beyond doubt.
			if (len(m.sides) == 1 || len(m.lines) == 0) && lo <= expected && expected <= len(m.lines) {
				found[s] = []place{{s, expected, expected}}
			}
		case bare && s == newSide:
			// Without context, the new lines elsewhere prove nothing.
			found[s] = m.search(h, s, 0, max(lo, expected), expected)
		default:
			found[s] = m.search(h, s, fuzz, lo, hi)
		}
	}
	// Added lines may begin or end like their context. The shorter side then
	// matches inside the longer, but is no place of its own.
	if long, n := h.longer(); n > 0 && !h.repeats() {
		found[long.other()] = slices.DeleteFunc(found[long.other()], func(p place) bool {
			i, _ := slices.BinarySearchFunc(found[long], p.start-n, startsAt)
			return i < len(found[long]) && found[long][i].start <= p.start
		})
	}
	all := slices.Concat(found[:]...)
	slices.SortStableFunc(all, func(a, b place) int { return startsAt(a, b.start) })
	return all
}

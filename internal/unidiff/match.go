package unidiff

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A matcher places the hunks of one fileDiff in one file.
//
// It looks for both sides of a hunk at once, so "where does it go?" and "is it
// in?" are one question with one answer.
type matcher struct {
	*fileDiff
	*pass

	bom, eol string
	lines    []string         // with their ends
	index    map[string][]int // where the file has each of the hunks' lines, by trimEnd
	scopes   *outline         // nil until it is needed

	// known says that git's name for the content shows the file to be one side of the diff, byte for byte.
	known bool
	sides []side // those that the file can be on

	work, maxWork int // lines compared
}

// A place is where the core of one side of a hunk stands: lines[start:end].
type place struct {
	side       side
	start, end int
}

// A file of equal lines can make a search compare every line of a hunk with
// every line of the file. The matcher gives up after this many comparisons.
const (
	baseWork    = 10_000_000
	workPerLine = 50 // of the file and of the hunks
)

func newMatcher(c *fileDiff, p *pass, content []byte) *matcher {
	text := string(content)
	m := &matcher{fileDiff: c, pass: p, eol: LineEnd(text, c.eol), sides: []side{oldSide, newSide}, index: map[string][]int{}}
	if !c.literal && strings.HasPrefix(text, bom) {
		m.bom = bom
	}
	m.lines = slices.AppendSeq(make([]string, 0, strings.Count(text, "\n")+1), strings.Lines(text[len(m.bom):]))
	m.maxWork = baseWork + workPerLine*len(m.lines)
	for _, h := range c.hunks {
		m.maxWork += workPerLine * len(h.lines)
		for _, line := range h.lines {
			m.index[trimEnd(line.Line)] = nil
		}
	}
	for i, line := range m.lines {
		if at, ok := m.index[trimEnd(line)]; ok {
			m.index[trimEnd(line)] = append(at, i)
		}
	}
	if isOld, isNew := c.identifies(content, oldSide), c.identifies(content, newSide); isOld && !isNew {
		m.known, m.sides = true, m.sides[:1]
	} else if isNew && !isOld {
		m.known, m.sides = true, m.sides[1:]
	}
	return m
}

// convert returns the file on the other side, if every hunk is found on this one.
func (m *matcher) convert(from side) ([]byte, failures) {
	places, failed := m.locateAll(from)
	for i := 0; len(places) == len(m.hunks) && i < len(places) && m.wary && !m.known; i++ {
		if f := m.doubt(i, places); f != nil {
			failed = append(failed, f)
		}
	}
	if m.exhausted() {
		return nil, fail("the file's lines repeat too often to search it; make the diff from this version")
	}
	if failed != nil {
		return nil, failed
	}
	on := func(s side) int { return slices.IndexFunc(places, func(p place) bool { return p.side == s }) }
	switch in, out := on(m.goal), on(m.goal.other()); {
	case in >= 0 && out >= 0:
		return nil, m.halfIn(places, in)
	case from != m.goal && in >= 0:
		return nil, fail("the diff is half in: its hunks are there, but not the file's new name or mode")
	case from == m.goal && out >= 0:
		return nil, fail("hunk 1 still has a place, at line %d", places[0].start+1)
	}
	return m.splice(places), nil
}

func (m *matcher) exhausted() bool { return m.work > m.maxWork }

// locateAll places the hunks in order. On the way to the goal it goes on past
// one that fails, so that the user sees them all.
func (m *matcher) locateAll(from side) (places []place, failed failures) {
	floor, expected := 0, 0
	for i, h := range m.hunks {
		expected += h.gap
		p, f := m.locate(i, floor, expected)
		if f == nil {
			places, floor, expected = append(places, p), p.end, p.end
			continue
		}
		if failed = append(failed, f); from == m.goal || m.exhausted() {
			break
		}
		expected += len(h.core[from])
	}
	return places, failed
}

// locate places hunk i at or below floor, where the one before it ends.
func (m *matcher) locate(i, floor, expected int) (place, *failure) {
	h := &m.hunks[i]
	var stray *failure // for the first match that is not where the hunk was made
	for fuzz := range min(m.fuzz, max(len(h.lead), len(h.trail), 1)) + 1 {
		found := slices.DeleteFunc(m.places(h, fuzz, expected, expected, expected), func(p place) bool {
			return m.leavesEdge(h, p, fuzz) || !m.underHeading(i, p.side, p.start-len(h.lead))
		})
		if len(found) != 1 {
			var refused *failure
			found, refused = m.choose(i, fuzz, expected, m.places(h, fuzz, expected, floor, len(m.lines)))
			stray = cmp.Or(stray, refused)
		}
		switch len(found) {
		case 0:
			continue
		case 1:
			m.fuzzUsed = max(m.fuzzUsed, fuzz)
			return found[0], nil
		}
		return place{}, m.ambiguous(i, found)
	}
	if stray != nil {
		return place{}, stray
	}
	return place{}, m.mismatch(i, expected)
}

// choose keeps the matches that agree best with where hunk i was made. If it
// refuses them all, it says why.
func (m *matcher) choose(i, fuzz, expected int, found []place) ([]place, *failure) {
	h := &m.hunks[i]
	if len(found) == 0 {
		return nil, nil
	}
	first := found[0]
	if found = slices.DeleteFunc(found, func(p place) bool { return m.leavesEdge(h, p, fuzz) }); len(found) == 0 {
		return nil, m.edgeFailure(i, first)
	}
	prefer := func(good func(place) bool) bool {
		some := slices.ContainsFunc(found, good)
		found = slices.DeleteFunc(found, func(p place) bool { return some && !good(p) })
		return some
	}
	if !prefer(func(p place) bool { return m.underHeading(i, p.side, p.start-len(h.lead)) }) && h.heading.encloses {
		// A def that the file lacks may have been renamed, or may be newer than the file. Fuzz says the first.
		if line := m.headingLine(h.heading); line >= 0 || fuzz == 0 {
			return nil, m.headingFailure(i, found[0], line)
		}
	}
	stated := slices.DeleteFunc(slices.Clone(found), func(p place) bool { return p.start != expected })
	if len(stated) == 1 {
		return stated, nil
	}
	if len(found) > 1 && i+1 < len(m.hunks) {
		// The next hunk should follow at the distance that the diff states, or at least follow.
		next := &m.hunks[i+1]
		if later := m.places(next, 0, -1, found[0].end, len(m.lines)); len(later) > 0 {
			prefer(func(p place) bool { return p.end <= later[len(later)-1].start })
			prefer(func(p place) bool {
				_, ok := slices.BinarySearchFunc(later, p.end+next.gap, startsAt)
				return ok
			})
		}
	}
	if !slices.ContainsFunc(found, func(p place) bool { return p.side != m.goal }) {
		// Whichever of these the hunk was made for, it has the fix.
		distance := func(p place) int { return max(p.start-expected, expected-p.start) }
		return []place{slices.MinFunc(found, func(a, b place) int { return distance(a) - distance(b) })}, nil
	}
	return found, nil
}

// leavesEdge reports whether p would put a hunk that was made at the file's
// start or end anywhere else. Fuzz allows that, as it does in GNU patch. A hunk
// that is in may well have had more code put above or below it since.
func (m *matcher) leavesEdge(h *hunk, p place, fuzz int) bool {
	return p.side != m.goal && fuzz == 0 && !m.known && (h.atTop && p.start > len(h.lead) || h.atBottom && p.end < len(m.lines))
}

func startsAt(p place, line int) int { return cmp.Compare(p.start, line) }

// places returns, in order, where either side of h starts between lo and hi.
func (m *matcher) places(h *hunk, fuzz, expected, lo, hi int) []place {
	on := func(s side, lo, hi int) []place {
		switch bare := len(h.lead)+len(h.trail) == 0; {
		case !slices.Contains(m.sides, s):
		case bare && len(h.core[s]) == 0:
			// An empty side matches everywhere, so the line number must be beyond doubt.
			if (m.known || len(m.lines) == 0) && lo <= expected && expected <= min(hi, len(m.lines)) {
				return []place{{s, expected, expected}}
			}
		case bare && s == m.goal:
			// Without context, the patched lines prove nothing on any other line.
			return m.search(h, s, 0, max(lo, expected), min(hi, expected))
		default:
			return m.search(h, s, fuzz, lo, hi)
		}
		return nil
	}
	long, n := h.longer()
	short := on(long.other(), lo, hi)
	if n == 0 || len(short) == 0 || h.repeats() {
		return inOrder(short, on(long, lo, hi))
	}
	// Added lines may begin or end like their context. The shorter side then
	// matches inside the longer, but is no place of its own.
	around := on(long, lo-n, hi)
	short = slices.DeleteFunc(short, func(p place) bool {
		i, _ := slices.BinarySearchFunc(around, p.start-n, startsAt)
		return i < len(around) && around[i].start <= p.start
	})
	return inOrder(short, slices.DeleteFunc(around, func(p place) bool { return p.start < lo }))
}

func inOrder(a, b []place) []place {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b place) int { return cmp.Or(a.start-b.start, int(a.side-b.side)) })
	return all
}

// splice returns the file with each place turned to the hunk's other side.
func (m *matcher) splice(places []place) []byte {
	out := []byte(m.bom)
	write := func(lines ...string) {
		for _, line := range lines {
			if len(out) > len(m.bom) && out[len(out)-1] != '\n' {
				out = append(out, m.eol...) // the file's last line had no end, and now has a line after it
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

package unidiff

import (
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// maxWeight bounds how much one line counts towards a likeness. Below it a line
// counts by its length, so that ")" and "else:" say little.
const maxWeight = 40

// doubt returns a failure if hunk i may have matched a twin of the code that it
// was made for. The sign is other code like the hunk's unpatched lines:
//
//   - anywhere, if the hunk seems to be in. Say load() was always safe, and the
//     hunk fixes load_remote() in the same way. Its new lines then match in load().
//   - nearer to the stated line, if the hunk is yet to go in.
//
// Only code between the neighbouring hunks counts.
func (m *matcher) doubt(i int, places []place) *failure {
	h, p := &m.hunks[i], places[i]
	lo, hi, expected := 0, len(m.lines), h.gap
	if i > 0 {
		lo, expected = places[i-1].end+len(m.hunks[i-1].trail), places[i-1].end+h.gap
	}
	if i+1 < len(places) {
		hi = places[i+1].start - len(m.hunks[i+1].lead)
	}
	if p.side != m.goal {
		distance := max(p.start-expected, expected-p.start)
		if distance == 0 || h.atTop && p.start == len(h.lead) || h.atBottom && p.end == len(m.lines) {
			return nil
		}
		lo, hi = max(lo, expected-distance), min(hi, expected+distance+len(h.core[p.side]))
	}
	if m.namesItself(h) {
		return nil
	}
	at := m.lookalike(i, p, lo, hi)
	if at < 0 {
		return nil
	}
	return m.twinFailure(i, p, at)
}

// namesItself reports whether a hunk's leading context has a def or class line
// that the file has just once. No twin can have that line too.
func (m *matcher) namesItself(h *hunk) bool {
	return slices.ContainsFunc(h.lead, func(line gitdiff.Line) bool {
		return definition(line.Line) != "" && len(m.index[line.Line]) == 1
	})
}

// A likeness counts how much of some lines a stretch of the file has, in any order and at any indentation.
type likeness struct {
	seen         map[string]int
	found, total int
}

func newLikeness(lines []gitdiff.Line, keep func(gitdiff.Line) bool) *likeness {
	l := &likeness{seen: map[string]int{}}
	for _, line := range lines {
		text := strings.TrimSpace(line.Line)
		if _, ok := l.seen[text]; !ok && keep(line) {
			l.seen[text] = 0
			l.total += min(len(text), maxWeight)
		}
	}
	return l
}

// count adds a line to the stretch (n = 1), or takes it out (n = -1).
func (l *likeness) count(text string, n int) {
	if before, ok := l.seen[text]; ok {
		l.seen[text] += n
		if before == 0 || before+n == 0 {
			l.found += n * min(len(text), maxWeight)
		}
	}
}

func (l *likeness) has(line gitdiff.Line) bool {
	_, ok := l.seen[strings.TrimSpace(line.Line)]
	return ok
}

func (l *likeness) whole() bool { return l.total > 0 && l.found == l.total }

// lookalike returns the end of a stretch between lo and hi, apart from p, that
// is like hunk i's unpatched lines and lacks its patched ones; or -1.
func (m *matcher) lookalike(i int, p place, lo, hi int) int {
	if lo >= hi {
		return -1
	}
	h, from := &m.hunks[i], m.goal.other()
	// Ruled out are p itself, other code that has the fix, and all outside the def or class that the heading names.
	ruledOut := make([]bool, hi-lo)
	next := lo
	matches := append(m.search(h, m.goal, 0, lo, hi), p)
	slices.SortFunc(matches, func(a, b place) int { return startsAt(a, b.start) })
	for _, q := range matches {
		for next = max(next, q.start-len(h.lead)); next < min(q.end+len(h.trail), hi); next++ {
			ruledOut[next-lo] = true
		}
	}
	for n := lo; n < hi && h.heading.encloses; n++ {
		ruledOut[n-lo] = ruledOut[n-lo] || !m.underHeading(i, oldSide, n+1)
	}
	text := func(n int) string {
		if n < lo || n >= hi || ruledOut[n-lo] {
			return ""
		}
		return strings.TrimSpace(m.lines[n])
	}
	unpatched := newLikeness(h.lines, func(l gitdiff.Line) bool { return l.Op != changedOn[m.goal] })
	patched := newLikeness(h.lines, func(l gitdiff.Line) bool { return l.Op != changedOn[from] })
	context := newLikeness(h.lines, func(l gitdiff.Line) bool { return l.Op == gitdiff.OpContext })
	removed := newLikeness(h.lines, func(l gitdiff.Line) bool { return !patched.has(l) })
	added := newLikeness(h.lines, func(l gitdiff.Line) bool { return !unpatched.has(l) })

	// The stretch is twice the hunk's length, since lines may have been wrapped or put between.
	length := 2 * (len(h.lead) + len(h.core[from]) + len(h.trail))
	ahead := len(h.core[m.goal]) + len(h.lead)
	best, bestFound := -1, 0
	for n := lo - ahead; n < hi; n++ {
		added.count(text(n+ahead), 1)
		added.count(text(n-length-ahead), -1)
		for _, l := range []*likeness{unpatched, removed, context} {
			l.count(text(n), 1)
			l.count(text(n-length), -1)
		}
		// A hunk that is yet to go in has matched exactly, so it takes more to doubt it.
		alike := 4*unpatched.found > 3*unpatched.total || removed.total > 0 && context.whole()
		if p.side == m.goal {
			alike = alike || 2*unpatched.found > unpatched.total || removed.whole() && removed.total >= maxWeight/2
		}
		fixed := added.whole() && !removed.whole()
		if alike && !fixed && unpatched.found > bestFound && unpatched.seen[text(n)] > 0 && text(n) != "" {
			best, bestFound = n, unpatched.found
		}
	}
	return best
}

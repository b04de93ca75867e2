package unidiff

import (
	"slices"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// search returns where one side of a hunk starts between lo and hi. It tries
// only the places that the rarest of its lines allows.
func (m *matcher) search(h *hunk, s side, fuzz, lo, hi int) []place {
	w := h.window(s, fuzz, s == m.goal)
	var rarest []int
	shift := 0
	m.work += len(w.lines)
	for i, line := range w.lines {
		if at := m.index[trimEnd(line.Line)]; i == 0 || len(at) < len(rarest) {
			rarest, shift = at, w.lead-i
		}
	}
	var found []place
	first, _ := slices.BinarySearch(rarest, max(lo, 0)-shift)
	for _, at := range rarest[first:] {
		p := place{s, at + shift, at + shift + len(h.core[s])}
		if p.start > hi || m.exhausted() {
			break
		}
		if m.fits(h, w, p) {
			found = append(found, p)
		}
	}
	return found
}

// A window is the part of one side of a hunk that must match at some fuzz.
type window struct {
	lines []gitdiff.Line
	lead  int // how many of them come before the core

	atTop, atBottom bool // the file must start or end there
	needsNeighbour  bool // fuzz took all the context, and a line of it must match still
}

func (h *hunk) window(s side, fuzz int, isGoal bool) window {
	lead, trail := max(len(h.lead)-fuzz, 0), max(len(h.trail)-fuzz, 0)
	var w window
	if !h.owns(s) {
		// This side is mere context, as the new side of a deletion is. That shows
		// the deleted lines to be gone only if it closes in on them from both ends,
		// with a line or with the edge of the file.
		lead, trail = max(lead, min(len(h.lead), 1)), max(trail, min(len(h.trail), 1))
		w.atTop, w.atBottom = isGoal && lead == 0, isGoal && trail == 0
	}
	w.needsNeighbour = lead+trail == 0 && len(h.lead)+len(h.trail) > 0
	w.lines, w.lead = slices.Concat(h.lead[len(h.lead)-lead:], h.core[s], h.trail[:trail]), lead
	return w
}

func (m *matcher) fits(h *hunk, w window, p place) bool {
	m.work++
	if p.start < w.lead || p.start-w.lead+len(w.lines) > len(m.lines) || w.atTop && p.start > 0 || w.atBottom && p.end < len(m.lines) {
		return false
	}
	for i, line := range w.lines {
		if m.work++; !m.has(p.start-w.lead+i, line) {
			return false
		}
	}
	return !w.needsNeighbour ||
		len(h.lead) > 0 && m.has(p.start-1, h.lead[len(h.lead)-1]) ||
		len(h.trail) > 0 && m.has(p.end, h.trail[0])
}

// has reports whether the file has a hunk's line at index i.
func (m *matcher) has(i int, line gitdiff.Line) bool {
	return i >= 0 && i < len(m.lines) && sameLine(m.lines[i], line, m.literal)
}

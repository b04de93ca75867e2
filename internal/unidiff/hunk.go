package unidiff

import (
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A hunk is a core, from its first changed line to its last, with context
// around it. Context lines have no line end or trailing space. Changed lines
// end in "\n", unless they end the file without one or the change is literal.
type hunk struct {
	lines       []gitdiff.Line
	lead, trail []gitdiff.Line
	core        [2][]gitdiff.Line // by side

	// gap is the distance from the previous core, or from the top of the file.
	// Unlike a line number, it holds whether or not earlier hunks are in.
	gap int

	heading heading
	// atTop and atBottom say that the hunk was made at the file's start or end. It
	// lacks context there, and "import os" above a docstring is not "import os" below it.
	atTop, atBottom bool
}

// changedOn is the operation of the lines that only one side has.
var changedOn = [2]gitdiff.LineOp{oldSide: gitdiff.OpDelete, newSide: gitdiff.OpAdd}

// newHunks takes over the fragments' lines.
func newHunks(fragments []*gitdiff.TextFragment, literal bool) []hunk {
	hunks := make([]hunk, len(fragments))
	end, context := 0, 1
	for _, f := range fragments {
		context = max(context, int(f.LeadingContext), int(f.TrailingContext))
	}
	for i, f := range fragments {
		h := &hunks[i]
		h.lines = f.Lines
		for n, line := range f.Lines {
			if !literal {
				line.Line = ToLF(line.Line)
				if f.OldPosition <= 1 {
					line.Line = strings.TrimPrefix(line.Line, bom)
				}
			}
			if line.Op == gitdiff.OpContext {
				line.Line = trimEnd(line.Line)
			}
			h.lines[n] = line
		}
		trail := len(h.lines) - int(f.TrailingContext)
		h.lead, h.trail = h.lines[:f.LeadingContext], h.lines[trail:]
		for _, s := range []side{oldSide, newSide} {
			h.core[s] = linesOn(s, h.lines[len(h.lead):trail])
		}
		start := int(f.OldPosition) + len(h.lead)
		if f.OldLines > 0 { // an empty range names the line before it
			start--
		}
		h.gap = max(start-end, 0)
		h.heading = newHeading(f.Comment, h)
		h.atTop = start == len(h.lead) && len(h.lead) < context
		h.atBottom = len(h.trail) == 0 && len(h.lead) > 0
		end = start + len(h.core[oldSide])
	}
	return hunks
}

func linesOn(s side, lines []gitdiff.Line) []gitdiff.Line {
	foreign := func(l gitdiff.Line) bool { return l.Op == changedOn[s.other()] }
	if !slices.ContainsFunc(lines, foreign) {
		return lines
	}
	var own []gitdiff.Line
	for _, line := range lines {
		if !foreign(line) {
			own = append(own, line)
		}
	}
	return own
}

// convertsText reports whether a diff changes a line's end or the byte order mark.
func convertsText(fragments []*gitdiff.TextFragment) bool {
	var marked [2]bool
	for _, s := range []side{oldSide, newSide} {
		lines := linesOn(s, fragments[0].Lines)
		marked[s] = len(lines) > 0 && strings.HasPrefix(lines[0].Line, bom)
	}
	for _, f := range fragments {
		removed := map[string]bool{}
		for _, line := range f.Lines {
			if line.Op == gitdiff.OpDelete {
				removed[line.Line] = true
			}
		}
		for _, line := range f.Lines {
			lf := ToLF(line.Line)
			if line.Op == gitdiff.OpAdd && !removed[line.Line] && (removed[lf] || removed[strings.Replace(lf, "\n", "\r\n", 1)]) {
				return true
			}
		}
	}
	return marked[oldSide] != marked[newSide]
}

// owns reports whether a side has lines of its own, and is not mere context.
func (h *hunk) owns(s side) bool {
	return slices.ContainsFunc(h.core[s], func(l gitdiff.Line) bool { return l.Op == changedOn[s] })
}

// longer returns the side that has more lines, and how many more.
func (h *hunk) longer() (side, int) {
	growth := len(h.core[newSide]) - len(h.core[oldSide])
	if growth < 0 {
		return oldSide, -growth
	}
	return newSide, growth
}

// repeats reports whether the hunk only changes the length of a run of equal
// lines or blocks. Both its sides then match in a longer run, whichever is true.
func (h *hunk) repeats() bool {
	long, n := h.longer()
	same := func(context []gitdiff.Line) bool {
		return slices.EqualFunc(h.core[long], context, func(a, b gitdiff.Line) bool { return trimEnd(a.Line) == b.Line })
	}
	return n <= len(h.lead) && same(h.lead[len(h.lead)-n:]) || n <= len(h.trail) && same(h.trail[:n])
}

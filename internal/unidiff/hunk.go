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
}

// changedOn is the operation of the lines that only one side has.
var changedOn = [2]gitdiff.LineOp{oldSide: gitdiff.OpDelete, newSide: gitdiff.OpAdd}

func newHunks(fragments []*gitdiff.TextFragment, literal bool) []hunk {
	hunks := make([]hunk, len(fragments))
	end := 0
	for i, f := range fragments {
		h := &hunks[i]
		for _, line := range f.Lines {
			if !literal {
				line.Line = ToLF(line.Line)
				if f.OldPosition <= 1 {
					line.Line = strings.TrimPrefix(line.Line, bom)
				}
			}
			if line.Op == gitdiff.OpContext {
				line.Line = trimEnd(line.Line)
			}
			h.lines = append(h.lines, line)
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
		end = start + len(h.core[oldSide])
	}
	return hunks
}

func linesOn(s side, lines []gitdiff.Line) []gitdiff.Line {
	return slices.DeleteFunc(slices.Clone(lines), func(l gitdiff.Line) bool { return l.Op == changedOn[s.other()] })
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
			removed[line.Line] = removed[line.Line] || line.Op == gitdiff.OpDelete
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

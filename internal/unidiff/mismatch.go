package unidiff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

const (
	shownRows   = 30
	columnWidth = 72
	commonLine  = 200 // a line that occurs this often says nothing about where a hunk belongs
)

func (m *matcher) ambiguous(i int, found []place) error {
	h := &m.hunks[i]
	var lines []string
	for _, p := range found {
		line := strconv.Itoa(p.start + 1)
		if p.side == newSide {
			line += " (as if applied)"
		}
		lines = append(lines, line)
	}
	return fmt.Errorf("hunk %d fits equally well at lines %s; make the diff with more context, or from this version\n%s",
		i+1, some(lines), m.sideBySide(h, found[0].start-len(h.lead)))
}

func (m *matcher) mismatch(i, expected int) error {
	h := &m.hunks[i]
	top := m.nearest(h, expected-len(h.lead))
	hint := ""
	if len(h.lead)+len(h.trail) == 0 {
		hint = ", and has no context lines to place it by"
	}
	return fmt.Errorf("hunk %d does not match%s; nearest is line %d\n%s", i+1, hint, max(top, 0)+1, m.sideBySide(h, top))
}

// nearest returns where the hunk would start to have most of its old lines match.
func (m *matcher) nearest(h *hunk, expected int) int {
	old := linesOn(oldSide, h.lines)
	votes := map[int]int{max(min(expected, len(m.lines)-len(old)), 0): 0}
	for i, line := range old {
		if at := m.index[trimEnd(line.Line)]; len(at) < commonLine {
			for _, n := range at {
				votes[n-i]++
			}
		}
	}
	distance := func(top int) int { return max(top-expected, expected-top) }
	return slices.MinFunc(slices.Collect(maps.Keys(votes)), func(a, b int) int {
		return cmp.Or(votes[b]-votes[a], distance(a)-distance(b), a-b)
	})
}

// sideBySide shows the hunk beside the file from index top on, with "!" where they differ.
func (m *matcher) sideBySide(h *hunk, top int) string {
	width := len("the hunk")
	for _, line := range h.lines {
		width = min(max(width, len(visible(line.String()))), columnWidth)
	}
	var rows []string
	firstDifference := -1
	for _, line := range h.lines {
		right := "|"
		if line.Op != gitdiff.OpAdd {
			if !m.has(top, line) {
				right = "!"
				if firstDifference < 0 {
					firstDifference = len(rows)
				}
			}
			if top >= 0 && top < len(m.lines) {
				right += fmt.Sprintf(" %5d  %s", top+1, visible(m.lines[top]))
				if right[0] == '!' && trimEnd(m.lines[top]) == trimEnd(line.Line) {
					right += "  (differs in trailing space or line end)"
				}
			}
			top++
		}
		rows = append(rows, trimEnd(fmt.Sprintf("  %-*s %s", width, visible(line.String()), right)))
	}
	first := max(min(firstDifference-shownRows/2, len(rows)-shownRows), 0)
	rows = rows[first:min(first+shownRows, len(rows))]
	return fmt.Sprintf("  %-*s | the file\n%s", width, "the hunk", strings.Join(rows, "\n"))
}

func visible(line string) string {
	return fmt.Sprintf("%.200s", strings.ReplaceAll(chomp(line), "\t", "    "))
}

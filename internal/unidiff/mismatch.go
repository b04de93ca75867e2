package unidiff

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/layerpatch/layerpatch/internal/unidiff/picture"
)

// A failure is why one hunk, or one whole file, cannot be patched.
type failure struct {
	file string
	// headline is one line, and advice is prose that is wrapped below it.
	headline, advice string
	// picture draws the hunk against the file. It is nil if there is nothing to show.
	picture func() []string
	// fuzzMayHelp says that it is worth trying the diff with more fuzz.
	fuzzMayHelp bool
}

// failures is the error for a conflict.
type failures []*failure

// mostPictures is how many failures get a picture.
const mostPictures = 20

// Error lists the failures, each with its picture and advice below it.
func (list failures) Error() string {
	var lines []string
	pictures := 0
	for _, f := range list {
		headline := f.headline
		if f.file != "" {
			headline = f.file + ": " + headline
		}
		lines = append(lines, picture.Wrap(headline, "", "  ")...)
		if f.picture != nil {
			if pictures++; pictures > mostPictures {
				continue
			}
			lines = append(lines, f.picture()...)
		}
		lines = append(lines, picture.Wrap(f.advice, "  ", "  ")...)
	}
	return strings.Join(lines, "\n")
}

func isFailure(err error) bool {
	_, ok := errors.AsType[failures](err)
	return ok
}

// in names the file that the failures are about.
func (list failures) in(file string) failures {
	for _, f := range list {
		f.file = file
	}
	return list
}

func fail(format string, args ...any) failures {
	return failures{{headline: fmt.Sprintf(format, args...)}}
}

// commonLine is how often a line may occur and still say where a hunk belongs.
const commonLine = 200

func (m *matcher) mismatch(i, expected int) *failure {
	h := &m.hunks[i]
	top := m.nearest(h, expected-len(h.lead), 0, len(m.lines))
	f := m.failure(i, top, "does not match; nearest is line %d", max(top, 0)+1)
	if !m.resembles(h, top) {
		f = m.failure(i, nowhere, "does not match; the file has nothing like its lines")
	}
	if f.fuzzMayHelp = len(h.lead)+len(h.trail) > 0; !f.fuzzMayHelp {
		f.advice = "The hunk has no context lines to place it by."
	}
	return f
}

// resembles reports whether the file has enough of a hunk's lines near the index top to be worth showing.
func (m *matcher) resembles(h *hunk, top int) bool {
	want := newLikeness(h.lines, func(l gitdiff.Line) bool { return l.Op != changedOn[m.goal] })
	for n := max(top-len(h.lines), 0); n < min(top+2*len(h.lines), len(m.lines)); n++ {
		want.count(strings.TrimSpace(m.lines[n]), 1)
	}
	return 10*want.found >= want.total || len(m.lines) <= 2*len(h.lines)
}

func (m *matcher) ambiguous(i int, found []place) *failure {
	var lines []string
	for _, p := range found[:min(len(found), mostNames+1)] {
		line := strconv.Itoa(p.start + 1)
		if p.side == m.goal {
			line += " (as if applied)"
		}
		lines = append(lines, line)
	}
	f := m.failure(i, found[0].start-len(m.hunks[i].lead), "fits equally well at lines %s", some(lines))
	f.advice = "Make the diff with more context, or from this version."
	return f
}

func (m *matcher) edgeFailure(i int, p place) *failure {
	h := &m.hunks[i]
	edge, more := "end", "goes on below"
	if h.atTop && p.start > len(h.lead) {
		edge, more = "start", "has more above"
	}
	f := m.failure(i, p.start-len(h.lead), "was made at the %s of the file", edge)
	f.advice = fmt.Sprintf("Its lines match at line %d, but this file %s them. Make the diff from this version.", p.start+1, more)
	return f
}

// headingFailure is for a match outside the def or class that the heading
// names, which starts at the index named, or is absent if that is -1.
func (m *matcher) headingFailure(i int, p place, named int) *failure {
	h := &m.hunks[i]
	elsewhere := fmt.Sprintf("at line %d", p.start+1)
	if scopes := m.outline().around(p.start - len(h.lead)); len(scopes) > 0 {
		elsewhere += ", in " + scopes[0].name
	}
	if named < 0 {
		f := m.failure(i, p.start-len(h.lead), "is for %s, which the file lacks", h.heading.name)
		f.advice, f.fuzzMayHelp = fmt.Sprintf("Its lines match %s. That may be the same code under another name, or a twin.", elsewhere), true
		return f
	}
	f := m.failure(i, m.nearest(h, named, 0, len(m.lines)), "does not match in %s (line %d)", h.heading.name, named+1)
	f.advice, f.fuzzMayHelp = fmt.Sprintf("Its lines match %s, but it was not made for that.", elsewhere), true
	return f
}

// twinFailure is for a match at p that is in doubt because of the code that ends at the index last.
func (m *matcher) twinFailure(i int, p place, last int) *failure {
	h := &m.hunks[i]
	length := len(h.lead) + len(h.core[m.goal.other()]) + len(h.trail)
	top := m.nearest(h, last+1-length, last+1-2*length, last+1)
	if p.side == m.goal {
		f := m.failure(i, top, "seems to be in at line %d, but may not be", p.start+1)
		f.advice = fmt.Sprintf("Code like its old lines is still there, near line %d.", last+1)
		return f
	}
	f := m.failure(i, top, "matches at line %d, but may not be meant for it", p.start+1)
	f.advice = fmt.Sprintf("Code like its old lines is nearer to where it was made, near line %d. Make the diff from this version.", last+1)
	return f
}

func (m *matcher) halfIn(places []place, in int) failures {
	var out []string
	for i, p := range places {
		if p.side != m.goal {
			out = append(out, strconv.Itoa(i+1))
		}
	}
	missing := "hunk " + out[0] + " is"
	if len(out) > 1 {
		missing = "hunks " + strings.Join(out, ", ") + " are"
	}
	return fail("the diff is half in: hunk %d is there, at line %d, but %s not", in+1, places[in].start+1, missing)
}

// nowhere is the top of a hunk that is shown by itself.
const nowhere = 1 << 30

// failure shows hunk i against the file from the index top on.
func (m *matcher) failure(i, top int, format string, args ...any) *failure {
	h := &m.hunks[i]
	want := linesOn(m.goal.other(), h.lines)
	first := min(max(top-len(want), 0), len(m.lines))
	// The picture keeps only its own part of the file.
	nearby := slices.Clone(m.lines[first : first+min(3*len(want), len(m.lines)-first)])
	literal := m.literal
	return &failure{
		headline: fmt.Sprintf("hunk %d ", i+1) + fmt.Sprintf(format, args...),
		picture: func() []string {
			var texts []string
			for _, line := range want {
				texts = append(texts, line.Line)
			}
			return picture.Draw(texts, nearby, top-first, first, func(n int, text string) bool { return sameLine(text, want[n], literal) })
		},
	}
}

// nearest returns where the hunk would start to have most of its unpatched
// lines match between lo and hi. Places under the hunk's own heading come first.
func (m *matcher) nearest(h *hunk, expected, lo, hi int) int {
	want := linesOn(m.goal.other(), h.lines)
	votes := map[int]int{max(min(expected, len(m.lines)-len(want)), 0): 0}
	for i, line := range want {
		if at := m.index[trimEnd(line.Line)]; len(at) < commonLine {
			for _, n := range at {
				if lo <= n && n < hi {
					votes[n-i] += 1 + min(len(strings.TrimSpace(line.Line)), maxWeight)
				}
			}
		}
	}
	if h.heading.encloses {
		for top, n := range votes {
			if n > 0 && slices.ContainsFunc(m.outline().around(top+len(h.lead)), func(s scope) bool { return h.heading.names(s.name) }) {
				votes[top] += len(want) * (1 + maxWeight)
			}
		}
	}
	distance := func(top int) int { return max(top-expected, expected-top) }
	return slices.MinFunc(slices.Collect(maps.Keys(votes)), func(a, b int) int {
		return cmp.Or(votes[b]-votes[a], distance(a)-distance(b), a-b)
	})
}

// sameLine reports whether a file's line matches a hunk's.
func sameLine(text string, line gitdiff.Line, literal bool) bool {
	switch {
	case line.Op == gitdiff.OpContext:
		return trimEnd(text) == line.Line
	case literal:
		return text == line.Line
	}
	return ToLF(text) == line.Line
}

package console

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// visible replaces a character that a terminal would obey by one that it shows.
func visible(r rune) rune {
	switch {
	case r == '\n' || r == '\t':
		return r
	case r < ' ':
		return '␀' + r
	case unicode.In(r, unicode.Cc, unicode.Bidi_Control):
		return unicode.ReplacementChar
	}
	return r
}

// runnerCommands breaks up what GitHub's and Azure's CI runners obey anywhere in a line.
var runnerCommands = strings.NewReplacer("##[", "## [", "##vso[", "## vso[")

// Text makes s harmless, and keeps its lines and tabs.
func Text(s string) string { return runnerCommands.Replace(strings.Map(visible, s)) }

// Line makes s harmless, and one line.
func Line(s string) string { return strings.NewReplacer("\n", "␊", "\t", "␉").Replace(Text(s)) }

func textReader(r io.Reader) io.Reader { return transform.NewReader(r, runes.Map(visible)) }

// Wrap indents a line for standard output, and breaks it between words where a terminal would cut one.
func (c *Console) Wrap(indent, line string) string {
	return indent + strings.Join(wrap(line, Width(c.stdout)-len(indent)), "\n"+indent) + "\n"
}

// wrap breaks a line at spaces into pieces of up to width characters. Without a width, it keeps the line whole.
func wrap(line string, width int) (pieces []string) {
	for width > 0 && utf8.RuneCountInString(line) > width {
		cut := strings.LastIndexByte(string([]rune(line)[:width+1]), ' ')
		if cut <= 0 { // a path or an address is never broken
			if cut = strings.IndexByte(line[1:], ' ') + 1; cut == 0 {
				break
			}
		}
		pieces, line = append(pieces, line[:cut]), line[cut+1:]
	}
	return append(pieces, line)
}

package console

import (
	"io"
	"strings"
	"unicode"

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

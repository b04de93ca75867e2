// Package picture shows the lines that a hunk expects against those that a file has, in 80 columns:
//
//	     3 | PORT = 80
//	diff   | RETRIES = 1
//	file 4 | RETRIES = 2
package picture

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

const (
	// textWidth leaves room in 80 columns for the log's indent of 7.
	textWidth = 73
	// mostRows bounds the picture of one hunk.
	mostRows = 24
	// rowsAround is how many matching lines are shown on each side of a difference.
	rowsAround = 3
	// lookAhead is how many lines may be missing or extra before the rest is taken to differ.
	lookAhead = 12
)

// Wrap breaks prose at its spaces. A word that is too long, such as a path, stays whole.
func Wrap(text, firstIndent, indent string) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = append(lines, firstIndent+word)
		case runewidth.StringWidth(lines[last]+" "+word) > textWidth:
			lines = append(lines, indent+word)
		default:
			lines[last] += " " + word
		}
	}
	return lines
}

// Draw returns the lines of the picture. The hunk's lines start near file[top], and
// file[0] is the line after the number first. match compares want[i] with a line of the file.
func Draw(want, file []string, top, first int, match func(i int, line string) bool) []string {
	return draw(align(want, file, top, match), first)
}

// A row of a picture is a line that the hunk expects, one that the file has, or both.
type row struct {
	only string // "diff" or "file", or "" for a line of both
	at   int    // the index among the file's lines, or -1
	text string
	// rival is the line that the other has in this one's place, if any.
	rival *string
}

// align pairs the lines that a hunk wants with the file's, starting near the index top.
func align(want, file []string, top int, match func(int, string) bool) []row {
	same := func(i, at int) bool {
		return i < len(want) && at >= 0 && at < len(file) && match(i, file[at])
	}
	telling := func(i, at int) bool { return same(i, at) && trimEnd(file[at]) != "" }
	// Lines that were put in or taken out move the hunk's start away from top.
	for shift := range 2 * lookAhead {
		if at := top + []int{1, -1}[shift%2]*(shift+1)/2; telling(0, at) || same(0, at) && telling(1, at+1) {
			top = at
			break
		}
	}
	var rows []row
	for i, at := 0, max(top, 0); i < len(want); {
		if same(i, at) {
			rows = append(rows, row{at: at, text: file[at]})
			i, at = i+1, at+1
			continue
		}
		wanted, had := 1, 1
	search:
		for sum := 1; sum <= lookAhead; sum++ {
			for n := range sum + 1 {
				if telling(i+n, at+sum-n) || n == sum-n && (same(i+n, at+n) || i+n == len(want)) {
					wanted, had = n, sum-n
					break search
				}
			}
		}
		had = max(min(had, len(file)-at), 0)
		for n := range wanted {
			rows = append(rows, row{only: "diff", at: -1, text: want[i+n]})
			if n < had {
				rows[len(rows)-1].rival = &file[at+n]
			}
		}
		for n := range had {
			rows = append(rows, row{only: "file", at: at + n, text: file[at+n]})
			if n < wanted {
				rows[len(rows)-1].rival = &want[i+n]
			}
		}
		i, at = i+wanted, at+had
	}
	return rows
}

// draw shows the rows that differ and those around them. The file's lines are numbered from first+1.
func draw(rows []row, first int) []string {
	differs := func(r row) bool { return r.only != "" }
	allSame := !slices.ContainsFunc(rows, differs)
	digits, indent := 1, textWidth
	var shown []int
	for i, r := range rows {
		if len(shown) < mostRows && (allSame || slices.ContainsFunc(rows[max(i-rowsAround, 0):min(i+rowsAround+1, len(rows))], differs)) {
			shown = append(shown, i)
			if r.at >= 0 {
				digits = len(strconv.Itoa(first + r.at + 1))
			}
			if text := visible(r.text); trimEnd(text) != "" {
				indent = min(indent, indentOf(text))
			}
		}
	}
	var lines []string
	put := func(only, number, text string) {
		lines = append(lines, trimEnd(fmt.Sprintf("  %-4s %*s | %s", only, digits, number, text)))
	}
	width := textWidth - len("  file  | ") - digits
	// Indentation that all rows share would only take room.
	plain := func(line string) string {
		text := visible(line)
		return text[min(indent, indentOf(text)):]
	}
	for n, i := range shown {
		if n > 0 && shown[n-1] != i-1 {
			put("", "", "…")
		}
		r, number, focus := rows[i], "", 0
		if r.at >= 0 {
			number = strconv.Itoa(first + r.at + 1)
		}
		if r.rival != nil {
			focus = sharedStart(plain(r.text), plain(*r.rival))
		}
		put(r.only, number, clip(plain(r.text), focus, width))
		if r.only == "file" && r.rival != nil && trimEnd(visible(r.text)) == trimEnd(visible(*r.rival)) {
			put("", "", "(differs in tabs, trailing space or line end)")
		}
	}
	if len(shown) == mostRows && shown[mostRows-1] < len(rows)-1 {
		put("", "", "…")
	}
	return lines
}

// visible spells a line so that it is safe on a terminal, and its width is known.
func visible(line string) string {
	var text strings.Builder
	for line = strings.TrimRight(line, "\r\n"); line != ""; {
		r, size := utf8.DecodeRuneInString(line)
		switch {
		case r == '\t':
			text.WriteString("    ")
		case unicode.IsPrint(r) && r != utf8.RuneError:
			text.WriteRune(r)
		default:
			text.WriteString(strings.Trim(strconv.QuoteToASCII(line[:size]), `"`))
		}
		line = line[size:]
	}
	return text.String()
}

func trimEnd(line string) string { return strings.TrimRight(line, " \t\r\n") }

func indentOf(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

// sharedStart returns the offset of the first character in which two texts differ.
func sharedStart(a, b string) int {
	for i, r := range a {
		if !strings.HasPrefix(b[i:], string(r)) {
			return i
		}
	}
	return len(a)
}

// clip cuts a text to width columns, keeping the part at the offset focus in view.
func clip(text string, focus, width int) string {
	if before := runewidth.StringWidth(text[:focus]); before > width*3/4 {
		text = runewidth.TruncateLeft(text[:focus], before-width/3, "…") + text[focus:]
	}
	return runewidth.Truncate(text, width, "…")
}

package unidiff

import "strings"

const bom = "\ufeff"

// ToLF turns CRLF into LF.
func ToLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// LineEnd returns the line end that most lines of text have, or fallback if none has any.
func LineEnd(text, fallback string) string {
	switch lines := strings.Count(text, "\n"); {
	case lines == 0:
		return fallback
	case 2*strings.Count(text, "\r\n") > lines:
		return "\r\n"
	}
	return "\n"
}

// SameText compares two texts, apart from line ends and a byte order mark.
func SameText(a, b string) bool {
	return ToLF(strings.TrimPrefix(a, bom)) == ToLF(strings.TrimPrefix(b, bom))
}

// chomp removes a line's end.
func chomp(line string) string { return strings.TrimRight(line, "\r\n") }

// trimEnd also removes the trailing space that editors and mailers strip.
func trimEnd(line string) string { return strings.TrimRight(line, " \t\r\n") }

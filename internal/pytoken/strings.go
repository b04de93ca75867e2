package pytoken

import "bytes"

// A prefix is what the letters before a quote mean for finding the literal's end.
type prefix struct{ raw, formatted bool }

var prefixes = map[string]prefix{
	"b": {}, "u": {},
	"r": {raw: true}, "br": {raw: true}, "rb": {raw: true},
	"f": {formatted: true}, "fr": {true, true}, "rf": {true, true},
	"t": {formatted: true}, "tr": {true, true}, "rt": {true, true},
}

// A literal is a string that is being scanned.
type literal struct {
	prefix
	start int
	quote []byte
}

func (s *scanner) stringLiteral(p prefix) error {
	width := 1
	if q := s.peek(0); s.peek(1) == q && s.peek(2) == q {
		width = 3
	}
	lit := literal{p, s.pos, s.src[s.pos : s.pos+width]}
	s.pos += width
	if err := s.text(lit, false); err != nil {
		return err
	}
	s.pos += width
	return nil
}

// text moves to the closing quote or, in a format specification, to the brace
// that ends the field.
func (s *scanner) text(lit literal, inSpec bool) error {
	for {
		switch c := s.peek(0); {
		case c == lit.quote[0] && bytes.HasPrefix(s.src[s.pos:], lit.quote):
			if inSpec {
				return s.unclosed()
			}
			return nil
		case c == 0, (c == '\n' || c == '\r') && len(lit.quote) == 1 && !inSpec:
			return errorAt(s.src, lit.start, "the string is never closed")
		case c == '\\':
			s.escape(lit)
		case !lit.formatted || c != '{' && c != '}':
			s.pos++
		case !inSpec && s.peek(1) == c:
			s.pos += 2
		case c == '{':
			if err := s.field(lit); err != nil {
				return err
			}
		case inSpec:
			return nil
		default:
			return errorAt(s.src, s.pos, "a single '}' in a formatted string")
		}
	}
}

func (s *scanner) escape(lit literal) {
	s.pos++
	switch c := s.peek(0); {
	case s.atLineEnd():
		s.skipLineEnd()
	case lit.formatted && (c == '{' || c == '}'):
		// A backslash does not escape a brace.
	case lit.formatted && !lit.raw && c == 'N' && s.peek(1) == '{':
		// The braces of \N{BULLET} are no field.
		s.pos += 2
		for c := s.peek(0); isNameByte(c) || c == ' ' || c == '-'; c = s.peek(0) {
			s.pos++
		}
		if s.peek(0) == '}' {
			s.pos++
		}
	default:
		s.pos++
	}
}

// field moves past a replacement field. Since PEP 701 it may hold any tokens,
// comments and the literal's own quotes among them.
func (s *scanner) field(lit literal) error {
	outside := len(s.brackets)
	if err := s.open(); err != nil {
		return err
	}
	for len(s.brackets) > outside {
		err := s.skipSpace()
		switch {
		case err != nil:
		case s.pos == len(s.src):
			err = s.unclosed()
		case s.peek(0) == ':' && len(s.brackets) == outside+1:
			s.pos++
			err = s.text(lit, true)
		default:
			_, err = s.token()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

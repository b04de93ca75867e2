package pytoken

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CPython's limits. They also bound our recursion.
const (
	maxBrackets = 200
	maxIndents  = 100
)

// Tokenize returns the tokens of src, or a [*SyntaxError].
func Tokenize(src []byte) ([]Token, error) {
	text, isUTF8, err := scannable(src)
	if err != nil {
		return nil, err
	}
	s := scanner{src: text, isUTF8: isUTF8, indents: []indent{{}}, tokens: make([]Token, 0, len(src)/7)}
	if bytes.HasPrefix(text, []byte(bom)) {
		s.pos = len(bom)
	}
	for s.pos < len(s.src) {
		if err := s.logicalLine(); err != nil {
			return nil, err
		}
	}
	for range s.indents[1:] {
		s.emit(Dedent, s.pos)
	}
	return s.tokens, nil
}

type scanner struct {
	src      []byte
	isUTF8   bool
	pos      int
	brackets []int // offsets of the open ones
	indents  []indent
	tokens   []Token
}

// An indent is measured with tabs of 8 and of 1. Python refuses a file whose
// blocks depend on which.
type indent struct{ wide, narrow int }

func (s *scanner) emit(kind Kind, start int) {
	s.tokens = append(s.tokens, Token{kind, start, s.pos})
}

// peek returns 0 past the end; the source has no null bytes.
func (s *scanner) peek(ahead int) byte {
	if s.pos+ahead < len(s.src) {
		return s.src[s.pos+ahead]
	}
	return 0
}

func (s *scanner) atLineEnd() bool {
	c := s.peek(0)
	return c == '\n' || c == '\r' || c == 0
}

func (s *scanner) skipLineEnd() {
	if s.peek(0) == '\r' {
		s.pos++
	}
	if s.peek(0) == '\n' {
		s.pos++
	}
}

func (s *scanner) logicalLine() error {
	depth, err := s.indentation()
	if err != nil {
		return err
	}
	blank := s.atLineEnd() || s.peek(0) == '#'
	if !blank {
		if err := s.setIndent(depth); err != nil {
			return err
		}
	}
	for !s.atLineEnd() {
		start := s.pos
		kind, err := s.token()
		if err != nil {
			return err
		}
		s.emit(kind, start)
		if err := s.skipSpace(); err != nil {
			return err
		}
	}
	if len(s.brackets) > 0 {
		return s.unclosed()
	}
	start := s.pos
	s.skipLineEnd()
	if !blank {
		s.emit(Newline, start)
	}
	return nil
}

func (s *scanner) indentation() (indent, error) {
	var depth indent
	continued := 0 // as in CPython, the first backslash past column 0 settles the depth
	for {
		switch s.peek(0) {
		case ' ':
			depth = indent{depth.wide + 1, depth.narrow + 1}
		case '\t':
			depth = indent{depth.wide/8*8 + 8, depth.narrow + 1}
		case '\f':
			depth = indent{}
		case '\\':
			if continued == 0 {
				continued = depth.wide
			}
			if err := s.continuation(); err != nil {
				return depth, err
			}
			continue
		default:
			if continued > 0 {
				depth = indent{continued, continued}
			}
			return depth, nil
		}
		s.pos++
	}
}

func (s *scanner) setIndent(depth indent) error {
	top := func() indent { return s.indents[len(s.indents)-1] }
	if depth.wide > top().wide && depth.narrow > top().narrow {
		if len(s.indents) == maxIndents {
			return errorAt(s.src, s.pos, "too many levels of indentation")
		}
		s.indents = append(s.indents, depth)
		s.emit(Indent, s.pos)
	}
	for depth.wide < top().wide {
		s.indents = s.indents[:len(s.indents)-1]
		s.emit(Dedent, s.pos)
	}
	if depth != top() {
		return errorAt(s.src, s.pos, "the indentation matches no open block, or mixes tabs and spaces")
	}
	return nil
}

// skipSpace moves to the next token, or to the end of the logical line.
func (s *scanner) skipSpace() error {
	for {
		switch s.peek(0) {
		case ' ', '\t', '\f':
		case '\n', '\r':
			if len(s.brackets) == 0 {
				return nil
			}
		case '\\':
			if err := s.continuation(); err != nil {
				return err
			}
			continue
		default:
			return nil
		}
		s.pos++
	}
}

func (s *scanner) continuation() error {
	s.pos++
	if !s.atLineEnd() {
		return errorAt(s.src, s.pos, "text after a line continuation")
	}
	s.skipLineEnd()
	if s.pos == len(s.src) {
		return errorAt(s.src, s.pos-1, "the file ends after a line continuation")
	}
	return nil
}

// token moves past the token at s.pos.
func (s *scanner) token() (Kind, error) {
	switch c := s.peek(0); {
	case isDigit(c) || c == '.' && isDigit(s.peek(1)):
		s.number()
		return Number, nil
	case isNameByte(c):
		return s.nameOrString()
	case c == '"' || c == '\'':
		return String, s.stringLiteral(prefix{})
	case c == '#':
		for !s.atLineEnd() {
			s.pos++
		}
		return Comment, nil
	case c == '(' || c == '[' || c == '{':
		return Op, s.open()
	case c == ')' || c == ']' || c == '}':
		return Op, s.close()
	default:
		return Op, s.operator()
	}
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isNameByte(c byte) bool {
	return (c|0x20)-'a' < 26 || c == '_' || isDigit(c) || c >= utf8.RuneSelf
}

func (s *scanner) nameOrString() (Kind, error) {
	start := s.pos
	var bits byte
	for c := s.peek(0); isNameByte(c); c = s.peek(0) {
		bits |= c
		s.pos++
	}
	name := s.src[start:s.pos]
	if c := s.peek(0); c == '"' || c == '\'' {
		if p, ok := prefixes[strings.ToLower(string(name))]; ok {
			return String, s.stringLiteral(p)
		}
	}
	if bits >= utf8.RuneSelf && s.isUTF8 {
		if i := bytes.IndexFunc(name, neverInName); i >= 0 {
			r, _ := utf8.DecodeRune(name[i:])
			return Name, errorAt(s.src, start, "invalid character %#U", r)
		}
	}
	return Name, nil
}

// neverInName catches what editors paste in, such as curly quotes and no-break
// spaces. It lets through letters that are newer than Go's tables.
func neverInName(r rune) bool {
	return unicode.In(r, unicode.Z, unicode.P, unicode.S, unicode.Cc, unicode.Cf) &&
		!unicode.In(r, unicode.Pc, unicode.Other_ID_Start, unicode.Other_ID_Continue, unicode.Join_Control)
}

// number stops where a keyword may follow without a space, as in "1if x else 2".
func (s *scanner) number() {
	const decimal = "0123456789_"
	skip := func(set string) {
		for strings.IndexByte(set, s.peek(0)) >= 0 {
			s.pos++
		}
	}
	if base := s.peek(1) | 0x20; s.peek(0) == '0' && (base == 'x' || base == 'o' || base == 'b') {
		s.pos += 2
		if base == 'x' {
			skip(decimal + "abcdefABCDEF")
		}
		skip(decimal)
		return
	}
	skip(decimal)
	if s.peek(0) == '.' {
		s.pos++
		skip(decimal)
	}
	if next := s.peek(1); s.peek(0)|0x20 == 'e' && (isDigit(next) || (next == '+' || next == '-') && isDigit(s.peek(2))) {
		s.pos += 2
		skip(decimal)
	}
	if s.peek(0)|0x20 == 'j' {
		s.pos++
	}
}

func (s *scanner) operator() error {
	for n := min(3, len(s.src)-s.pos); n > 0; n-- {
		switch string(s.src[s.pos : s.pos+n]) {
		case "**=", "//=", ">>=", "<<=", "...",
			"**", "//", ">>", "<<", "->", ":=", "==", "!=", "<=", ">=",
			"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "@=",
			"+", "-", "*", "/", "%", "&", "|", "^", "@", "~", "<", ">", "=", ".", ",", ":", ";", "!":
			s.pos += n
			return nil
		}
	}
	return errorAt(s.src, s.pos, "invalid character %q", s.peek(0))
}

func (s *scanner) open() error {
	if len(s.brackets) == maxBrackets {
		return errorAt(s.src, s.pos, "too many nested brackets")
	}
	s.brackets = append(s.brackets, s.pos)
	s.pos++
	return nil
}

func (s *scanner) close() error {
	c, last := s.peek(0), len(s.brackets)-1
	if last < 0 || s.src[s.brackets[last]] != "([{"[strings.IndexByte(")]}", c)] {
		return errorAt(s.src, s.pos, "unmatched %q", c)
	}
	s.brackets = s.brackets[:last]
	s.pos++
	return nil
}

func (s *scanner) unclosed() error {
	at := s.brackets[len(s.brackets)-1]
	return errorAt(s.src, at, "%q is never closed", s.src[at])
}

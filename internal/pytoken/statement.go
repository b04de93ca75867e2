package pytoken

import (
	"iter"
	"slices"
)

// A File is source code, grouped into statements.
type File struct {
	Src      []byte
	Body     []*Statement
	Comments []Token
}

// A Statement is a simple statement, or one clause of a compound statement:
// an "else" follows its "if" as a sibling.
type Statement struct {
	// Tokens has no comments and is never empty. For a clause it is the header,
	// up to and with the colon.
	Tokens []Token
	Body   []*Statement
	Parent *Statement // nil at module level
	Next   *Statement // the following sibling, if any

	// Alone is set if no other statement or header shares the logical line.
	Alone bool
	// LineEnd is the offset after the last token of the logical line.
	LineEnd int
}

// Start returns the offset of the statement's first byte.
func (s *Statement) Start() int { return s.Tokens[0].Start }

// End returns the offset after a simple statement, or after a clause's colon.
func (s *Statement) End() int { return s.Tokens[len(s.Tokens)-1].End }

// Text returns a token as it is spelled.
func (f *File) Text(t Token) string { return string(f.Src[t.Start:t.End]) }

// Line returns the number of the line on which a statement starts.
func (f *File) Line(s *Statement) int { return lineAt(f.Src, s.Start()) }

// Walk yields the statements and all that is inside them, in source order.
func Walk(body []*Statement) iter.Seq[*Statement] {
	return func(yield func(*Statement) bool) { walk(body, yield) }
}

func walk(body []*Statement, yield func(*Statement) bool) bool {
	for _, s := range body {
		if !yield(s) || !walk(s.Body, yield) {
			return false
		}
	}
	return true
}

// Index returns the position of the first token that is spelled text and is
// neither in brackets nor among a lambda's parameters, or -1.
func (f *File) Index(tokens []Token, text string) int {
	depth, lambdas := 0, 0
	for i, t := range tokens {
		switch word := f.Src[t.Start:t.End]; {
		case depth == 0 && lambdas == 0 && string(word) == text:
			return i
		case t.Kind == Op && (word[0] == '(' || word[0] == '[' || word[0] == '{'):
			depth++
		case t.Kind == Op && (word[0] == ')' || word[0] == ']' || word[0] == '}'):
			depth--
		case depth == 0 && string(word) == "lambda":
			lambdas++
		case depth == 0 && lambdas > 0 && string(word) == ":":
			lambdas--
		}
	}
	return -1
}

// Parse groups the tokens of src. Beyond what [Tokenize] refuses, it refuses
// an indent that opens no block, and a block that is missing.
func Parse(src []byte) (*File, error) {
	tokens, err := Tokenize(src)
	if err != nil {
		return nil, err
	}
	p := parser{File: &File{Src: src}, rest: tokens[:0]}
	for _, t := range tokens {
		if t.Kind == Comment {
			p.Comments = append(p.Comments, t)
		} else {
			p.rest = append(p.rest, t)
		}
	}
	if p.Body, err = p.block(nil); err != nil {
		return nil, err
	}
	return p.File, nil
}

type parser struct {
	*File
	rest []Token
}

func (p *parser) accept(kind Kind) bool {
	if len(p.rest) == 0 || p.rest[0].Kind != kind {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *parser) block(parent *Statement) ([]*Statement, error) {
	var body []*Statement
	for len(p.rest) > 0 && !p.accept(Dedent) {
		if p.rest[0].Kind == Indent {
			return nil, errorAt(p.Src, p.rest[0].Start, "unexpected indent")
		}
		n := slices.IndexFunc(p.rest, func(t Token) bool { return t.Kind == Newline })
		line := p.rest[:n]
		p.rest = p.rest[n+1:]

		colon := p.headerEnd(line, parent)
		if colon < 0 {
			body = append(body, p.simple(line, parent, true)...)
			continue
		}
		clause, err := p.clause(line, colon, parent)
		if err != nil {
			return nil, err
		}
		body = append(body, clause)
	}
	return link(body), nil
}

// headerEnd returns the position of the colon that ends a clause's header, or -1.
func (p *parser) headerEnd(line []Token, parent *Statement) int {
	switch p.Text(line[0]) {
	case "if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class", "async":
		return p.Index(line, ":")
	case "match": // also a plain name, as in "match: bool = True"
		if last := len(line) - 1; p.Text(line[last]) == ":" {
			return last
		}
	case "case":
		if parent != nil && p.Text(parent.Tokens[0]) == "match" {
			return p.Index(line, ":")
		}
	}
	return -1
}

func (p *parser) clause(line []Token, colon int, parent *Statement) (s *Statement, err error) {
	s = &Statement{Tokens: line[:colon+1], Parent: parent, Alone: colon == len(line)-1, LineEnd: line[len(line)-1].End}
	switch {
	case !s.Alone:
		s.Body = link(p.simple(line[colon+1:], s, false))
	case p.accept(Indent):
		s.Body, err = p.block(s)
	default:
		err = errorAt(p.Src, s.Start(), "expected an indented block after %q", p.Text(line[0]))
	}
	return s, err
}

// simple splits the rest of a line at its semicolons.
func (p *parser) simple(line []Token, parent *Statement, wholeLine bool) []*Statement {
	var list []*Statement
	for rest := line; len(rest) > 0; {
		n := p.Index(rest, ";")
		if n < 0 {
			n = len(rest)
		}
		if n > 0 {
			list = append(list, &Statement{
				Tokens:  rest[:n],
				Parent:  parent,
				Alone:   wholeLine && n == len(line),
				LineEnd: line[len(line)-1].End,
			})
		}
		rest = rest[min(n+1, len(rest)):]
	}
	return list
}

func link(body []*Statement) []*Statement {
	for i := 1; i < len(body); i++ {
		body[i-1].Next = body[i]
	}
	return body
}

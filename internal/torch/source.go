package torch

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pytoken"
	"github.com/layerpatch/layerpatch/internal/splice"
)

type statement = pytoken.Statement

// A pySource is a Python file that a built-in rule examines and edits.
type pySource struct {
	*pytoken.File
	name    string
	splices []splice.Splice
}

func parsePython(name string, content []byte) (*pySource, error) {
	file, err := pytoken.Parse(content)
	if err != nil {
		return nil, action.Conflictf("%s cannot be read as Python: %v", name, err)
	}
	return &pySource{File: file, name: name}, nil
}

// readPython returns nil for a module that does not exist.
func readPython(tree fs.FS, name string) (*pySource, error) {
	file, err := action.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	if file != nil {
		return parsePython(name, file.Content)
	}
	if _, err := fs.Stat(tree, name+"c"); err == nil {
		return nil, sourceless(name + "c")
	}
	return nil, nil
}

func sourceless(name string) error {
	return action.Conflictf("%s is bytecode without a source file, which cannot be patched", name)
}

func (p *pySource) replace(start, end int, text string) {
	p.splices = append(p.splices, splice.At(start, end, text))
}

// edit applies the splices, which must not overlap.
func (p *pySource) edit() change.Change {
	return change.Write(p.name, splice.Apply(p.Src, p.splices))
}

// unknown is the conflict for a statement that a rule dares not touch.
func (p *pySource) unknown(s *statement, why string) error {
	code := strings.Join(strings.Fields(string(p.Src[s.Start():s.End()])), " ")
	return action.Conflictf("%s:%d: %s: %.200s", p.name, p.Line(s), why, code)
}

// words spells tokens with a space between each two, and without the
// parentheses and trailing commas that a formatter may add when it wraps a line.
func (p *pySource) words(tokens []pytoken.Token) string {
	var words []string
	for i, t := range tokens {
		word := p.Text(t)
		trailing := word == "," && i+1 < len(tokens) && p.Text(tokens[i+1]) == ")"
		if word != "(" && word != ")" && !trailing {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// is reports whether s is a statement with these words.
func (p *pySource) is(s *statement, words string) bool {
	return s != nil && p.words(s.Tokens) == words
}

// keyword returns the first word of s, after any "async".
func (p *pySource) keyword(s *statement) string {
	if word := p.Text(s.Tokens[0]); word != "async" || len(s.Tokens) == 1 {
		return word
	}
	return p.Text(s.Tokens[1])
}

// defines reports whether s is the header of a function with this name.
func (p *pySource) defines(s *statement, name string) bool {
	return s.Body != nil && p.Text(s.Tokens[0]) == "def" && p.Text(s.Tokens[1]) == name
}

// mentions reports whether s, without its body, has a token that is spelled word.
func (p *pySource) mentions(s *statement, word string) bool {
	return slices.ContainsFunc(s.Tokens, func(t pytoken.Token) bool { return string(p.Src[t.Start:t.End]) == word })
}

// function returns the nearest function around s, or nil.
func (p *pySource) function(s *statement) *statement {
	for s = s.Parent; s != nil && p.keyword(s) != "def"; {
		s = s.Parent
	}
	return s
}

// clauses returns the headers around s, up to the nearest function or class.
func (p *pySource) clauses(s *statement) []*statement {
	var headers []*statement
	for s = s.Parent; s != nil && p.keyword(s) != "def" && p.keyword(s) != "class"; s = s.Parent {
		headers = append(headers, s)
	}
	return headers
}

// isText reports whether s is a string and nothing else, like a docstring.
func isText(s *statement) bool {
	return !slices.ContainsFunc(s.Tokens, func(t pytoken.Token) bool { return t.Kind != pytoken.String })
}

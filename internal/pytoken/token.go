// Package pytoken splits Python 3.8 to 3.14 source into tokens, and groups the
// tokens into statements and blocks. It knows nothing of expressions.
//
// It works on the file's own bytes, in any ASCII-based encoding and with any
// line ends, so a token's offsets can be used to edit the file. As in CPython
// before 3.12, an f-string or t-string is one token, whatever it nests.
package pytoken

import (
	"bytes"
	"fmt"
)

// A Kind is a class of tokens. Keywords are names.
type Kind uint8

// The kinds. Line ends that do not end a statement have no token.
const (
	Name Kind = iota
	Number
	String
	Op
	Comment
	Newline // empty where the file has no final line end
	Indent  // empty
	Dedent  // empty
)

// A Token is src[Start:End].
type Token struct {
	Kind       Kind
	Start, End int
}

// A SyntaxError says where Python would refuse the source.
type SyntaxError struct {
	Line   int
	Reason string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

func errorAt(src []byte, offset int, format string, args ...any) error {
	return &SyntaxError{lineAt(src, offset), fmt.Sprintf(format, args...)}
}

// lineAt counts from 1. LF, CRLF and a lone CR each end a line.
func lineAt(src []byte, offset int) int {
	count := func(end string) int { return bytes.Count(src[:offset], []byte(end)) }
	return 1 + count("\n") + count("\r") - count("\r\n")
}

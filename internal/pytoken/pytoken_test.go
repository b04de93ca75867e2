package pytoken

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// In want, ¦ separates tokens, and ; > < stand for Newline, Indent and Dedent.
var validCases = []struct{ name, src, want string }{
	{"empty", "", ""},
	{"no final line end", "x", "x¦;"},
	{"comments", "# a\nx  # b\n  # c", "# a¦x¦# b¦;¦# c"},
	{"numbers", "1_0.e-3j+0XfF+.5+0o7if 1else 2", "1_0.e-3j¦+¦0XfF¦+¦.5¦+¦0o7¦if¦1¦else¦2¦;"},
	{"operators", "a**=b//c...d", "a¦**=¦b¦//¦c¦...¦d¦;"},
	{"strings", `Rb'\'' """a"b""" '' x''`, `Rb'\''¦"""a"b"""¦''¦x¦''¦;`},
	{"continued string", "'a\\\r\nb'", "'a\\\r\nb'¦;"},
	{"brackets join lines", "(a,\n\n  # c\n b)\n", "(¦a¦,¦# c¦b¦)¦;"},
	{"backslash joins lines", "a + \\\n  b\n", "a¦+¦b¦;"},
	{"blocks", "if a:\n\tif b:\n\t\tc\n\n\fd\n", "if¦a¦:¦;¦>¦if¦b¦:¦;¦>¦c¦;¦<¦<¦d¦;"},
	{"CRLF and BOM", bom + "if a:\r\n b\r\n", "if¦a¦:¦;¦>¦b¦;¦<"},
	{"CR", "if a:\r b # c\rd\r", "if¦a¦:¦;¦>¦b¦# c¦;¦<¦d¦;"},
	{"same quotes nested", `f"{d["}"]!r:>{w}} {{" + x`, `f"{d["}"]!r:>{w}} {{"¦+¦x¦;`},
	{"comment in a field", "f'{a # }'\n}'", "f'{a # }'\n}'¦;"},
	{"specification is text", `f"{a:#x}{b:=^9}{c:'>3}{(d:=1)}"`, `f"{a:#x}{b:=^9}{c:'>3}{(d:=1)}"¦;`},
	{"escapes before braces", `f"\N{EM DASH}\{a}" rf"\N{a}"`, `f"\N{EM DASH}\{a}"¦rf"\N{a}"¦;`},
	{"template", `t'{f'{t'{1}'}'}'`, `t'{f'{t'{1}'}'}'¦;`},
	{"Unicode name", "größe = 1", "größe¦=¦1¦;"},
	{"Latin-1", "#!python\n# coding: latin-1\n\xe9 = '\xff'", "#!python¦# coding: latin-1¦\xe9¦=¦'\xff'¦;"},
	{"Shift JIS backslash", "# coding=shift_jis\n'\xb1\x95\\'", "# coding=shift_jis¦'\xb1\x95\\'¦;"},
	{"GBK backslash", "# coding=GBK\n'\xb1\\'", "# coding=GBK¦'\xb1\\'¦;"},
}

func TestTokenize(t *testing.T) {
	for _, c := range validCases {
		tokens, err := Tokenize([]byte(c.src))
		var words []string
		for _, token := range tokens {
			words = append(words, c.src[token.Start:token.End])
			if token.Kind >= Newline {
				words[len(words)-1] = string(";><"[token.Kind-Newline])
			}
		}
		if got := strings.Join(words, "¦"); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for src, want := range map[string]string{
		"x\r\n'a\n'":                 "line 2: the string is never closed",
		"x\r'''a":                    "line 2: the string is never closed",
		"(\n[\n":                     "line 2: '[' is never closed",
		"(]":                         "line 1: unmatched ']'",
		"f'}'":                       "line 1: a single '}'",
		"f'{a:x'":                    "line 1: '{' is never closed",
		"a \\ b":                     "line 1: text after a line continuation",
		"a \\\n":                     "line 1: the file ends",
		"a ? b":                      "line 1: invalid character '?'",
		"a =\u00a01":                 "line 1: invalid character U+00A0",
		"a\n\x00":                    "line 2: null byte",
		"a\n# coding: latin1\n\xe9":  "line 3: byte 0xe9 is not UTF-8",
		"# coding: utf-7\n":          "line 1: the encoding utf7",
		bom + "# coding: latin1\n":   "line 1: a UTF-8 byte order mark",
		"if a:\n    b\n  c\n":        "line 3: the indentation matches no",
		"if a:\n\tb\n        c\n":    "line 3: the indentation matches no",
		"a\n  b\n":                   "line 2: unexpected indent",
		"if a:\nb\n":                 "line 1: expected an indented block",
		strings.Repeat("f'{", 1<<16): "line 1: too many nested brackets",
	} {
		if _, err := Parse([]byte(src)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %v, want %s", src, err, want)
		}
	}
}

func TestParseFindsClausesAndStatements(t *testing.T) {
	const src = `if lambda a={1: 2}: a: b; c
match: int = 1
match x:
    case [_]: d
case: int
`
	file, err := Parse([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for s := range Walk(file.Body) {
		text := src[s.Start():s.End()]
		for p := s.Parent; p != nil; p = p.Parent {
			text = ">" + text
		}
		got = append(got, text)
	}
	const want = "if lambda a={1: 2}: a:¦>b¦>c¦match: int = 1¦match x:¦>case [_]:¦>>d¦case: int"
	if got := strings.Join(got, "¦"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range validCases {
		f.Add([]byte(c.src))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		if _, err := Parse(src); err != nil {
			if _, ok := errors.AsType[*SyntaxError](err); !ok {
				t.Fatalf("error of type %T", err)
			}
			return
		}
		tokens, _ := Tokenize(src)
		end := 0
		for _, token := range tokens {
			gap := string(src[end:token.Start])
			if end == 0 {
				gap = strings.TrimPrefix(gap, bom)
			}
			if strings.Trim(gap, " \t\f\r\n\\") != "" {
				t.Fatalf("%q is in no token", gap)
			}
			end = token.End
		}
	})
}

func BenchmarkTokenize(b *testing.B) {
	src, err := os.ReadFile("testdata/oracle.py")
	if err != nil {
		b.Fatal(err)
	}
	src = []byte(strings.Repeat(string(src), 100))
	b.SetBytes(int64(len(src)))
	for b.Loop() {
		if _, err := Tokenize(src); err != nil {
			b.Fatal(err)
		}
	}
}

package imports

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pytoken"
)

// A reference is a module as an import spells it. "..a.b" has the level 2.
type reference struct {
	level  int
	dotted string
}

// A request is "from MODULE import NAME", or "import MODULE" if it has no name.
type request struct {
	from reference
	name string
}

// A statement is one request that nothing guards.
type statement struct {
	request
	line       int
	inFunction bool
}

// A source is what one file offers to others, and asks of them. It errs towards
// offering too much: a name under "if" or "try" counts as there.
type source struct {
	defined  map[string]bool        // at the top level, in any way but the next
	imported map[string][]reference // by "from MODULE import NAME", without "as"
	stars    []reference

	imports []statement

	// dynamic says that the module may have any name, as with __getattr__ or globals().
	dynamic bool
	// makesModules says that it may have any submodule, through __path__ or sys.modules.
	makesModules bool
	// hooksImports says that the same goes for all below it, through sys.meta_path.
	hooksImports bool

	// reaches says that its functions may write into the module that calls them,
	// through a stack frame or sys.modules[cls.__module__].
	reaches bool
	// invoked has the first word of each decorator and bare call at the top level.
	invoked []string

	// planted has what the file may put into other modules: X for "config.X = 1", and
	// the words in its strings if it writes to sys.modules.
	planted map[string]bool
	// filled has the modules that it may put any name into: config for "setattr(config, name, 1)".
	filled map[string]bool
}

func (s *source) has(name string) bool { return s.defined[name] || s.imported[name] != nil }

func (s *source) names() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(s.defined)), maps.Keys(s.imported))
}

// A reader fills in a source.
type reader struct {
	*pytoken.File
	*source
	writesModules bool              // the file writes to sys.modules
	findsModules  bool              // it gets modules by name, so any variable may hold one
	aliases       map[string]string // each name that an import binds, and the last word of what it imports
	writes        [][2]string       // {"config", "X"} for "config.X = 1"; X is "" where it is computed

	line, lineStart int // lines are counted on from the last import
}

func readSource(text []byte) *source {
	file, err := pytoken.Parse(text)
	if err != nil {
		return &source{dynamic: true, makesModules: true}
	}
	r := reader{File: file, line: 1, source: &source{defined: map[string]bool{}, imported: map[string][]reference{}, planted: map[string]bool{}, filled: map[string]bool{}}}
	r.aliases = map[string]string{}
	r.block(file.Body, position{topLevel: true})
	r.dynamic = r.dynamic || r.has("__getattr__")
	for _, w := range r.writes {
		switch module, imported := r.aliases[w[0]]; {
		case w[1] == "":
			r.filled[cmp.Or(module, w[0])] = true
		case imported || r.findsModules:
			r.planted[w[1]] = true
		}
	}
	if r.writesModules {
		for s := range pytoken.Walk(file.Body) {
			for _, t := range s.Tokens {
				if t.Kind == pytoken.String && t.End-t.Start <= longestModuleName {
					for word := range wordsOf(text[t.Start:t.End]) {
						r.planted[string(word)] = true
					}
				}
			}
		}
	}
	return r.source
}

// longestModuleName tells a string that may name a module or attribute from a docstring.
const longestModuleName = 120

// A position says when a statement runs.
type position struct {
	topLevel   bool // the names that it binds are the module's
	inFunction bool
	guarded    bool // it may not run, or its failure may be caught
}

// is reports whether the tokens from i on start with these words.
func (r *reader) is(tokens []pytoken.Token, i int, words ...string) bool {
	if i < 0 || i+len(words) > len(tokens) {
		return false
	}
	for n, word := range words {
		if t := tokens[i+n]; string(r.Src[t.Start:t.End]) != word {
			return false
		}
	}
	return true
}

func (r *reader) mentions(tokens []pytoken.Token, words ...string) bool {
	return slices.ContainsFunc(tokens, func(t pytoken.Token) bool { return slices.Contains(words, string(r.Src[t.Start:t.End])) })
}

// block reads statements, and reports whether one of them may leave the function early.
func (r *reader) block(body []*pytoken.Statement, at position) (leaves bool) {
	for _, s := range body {
		tokens := s.Tokens
		if r.is(tokens, 0, "async") && len(tokens) > 1 {
			tokens = tokens[1:]
		}
		r.tricks(tokens, at)
		switch keyword := r.Src[tokens[0].Start:tokens[0].End]; string(keyword) {
		case "import", "from":
			r.importStatement(tokens, at)
		case "def", "class":
			if at.topLevel {
				r.define(tokens[1:min(2, len(tokens))])
			}
			r.block(s.Body, position{inFunction: at.inFunction || string(keyword) == "def", guarded: at.guarded})
		case "global":
			r.define(tokens[1:])
		case "return", "raise", "assert", "yield":
			leaves = true
		default:
			if at.topLevel {
				r.bindings(tokens, s.Body != nil)
			}
			leaves = r.block(s.Body, position{at.topLevel, at.inFunction, true}) || leaves
		}
		// In "if not HAS_GPU: return" and then "from . import gpu", the first guards the second.
		at.guarded = at.guarded || leaves && at.inFunction
	}
	return leaves
}

func (r *reader) define(tokens []pytoken.Token) {
	for i, t := range tokens {
		if t.Kind == pytoken.Name && !r.is(tokens, i-1, ".") {
			r.defined[r.Text(t)] = true
		}
	}
}

// bindings defines the names that a statement may assign to, and notes what it invokes.
func (r *reader) bindings(tokens []pytoken.Token, isHeader bool) {
	if isHeader && !r.is(tokens, 0, "if") && !r.is(tokens, 0, "elif") {
		r.define(tokens[1:]) // for, with, except, case
	}
	for i := range tokens {
		if r.is(tokens, i+1, ":=") {
			r.define(tokens[i : i+1])
		}
	}
	if r.is(tokens, 0, "@") && len(tokens) > 1 {
		r.invoked = append(r.invoked, r.Text(tokens[1]))
	} else if r.is(tokens, 1, "(") {
		r.invoked = append(r.invoked, r.Text(tokens[0]))
	}
	for !isHeader {
		end := r.Index(tokens, "=")
		if end < 0 {
			break
		}
		targets := tokens[:end]
		if colon := r.Index(targets, ":"); colon >= 0 {
			targets = targets[:colon]
		}
		r.define(targets)
		tokens = tokens[end+1:]
	}
}

func (r *reader) importStatement(tokens []pytoken.Token, at position) {
	r.line += bytes.Count(r.Src[r.lineStart:tokens[0].Start], []byte("\n"))
	r.lineStart = tokens[0].Start
	var words []string
	for _, t := range tokens {
		if word := r.Text(t); word != "(" && word != ")" {
			words = append(words, word)
		}
	}
	keyword := slices.Index(words, "import")
	if keyword < 0 {
		return
	}
	spelled := strings.Join(words[min(1, keyword):keyword], "")
	dotted := strings.TrimLeft(spelled, ".")
	from := reference{len(spelled) - len(dotted), dotted}
	for item := range strings.SplitSeq(strings.Join(words[keyword+1:], " "), ",") {
		name, alias, renamed := strings.Cut(item, " as ")
		name, alias = strings.ReplaceAll(name, " ", ""), strings.TrimSpace(alias)
		asked := request{from, name}
		switch {
		case name == "":
			continue
		case keyword == 0:
			asked = request{from: reference{dotted: name}}
		case name == "*":
			asked.name = ""
		}
		r.aliases[cmp.Or(alias, stem(name))] = name[strings.LastIndexByte(name, '.')+1:]
		switch {
		case !at.topLevel:
		case name == "*":
			r.stars = append(r.stars, from)
		case renamed && (alias != name || keyword == 0):
			r.defined[alias] = true
		case keyword == 0:
			r.defined[stem(name)] = true
		default:
			r.imported[name] = append(r.imported[name], from)
		}
		if !at.guarded {
			r.imports = append(r.imports, statement{asked, r.line, at.inFunction})
		}
	}
}

// tricks notes the ways in which a statement may make names and modules that no statement spells out.
func (r *reader) tricks(tokens []pytoken.Token, at position) {
	for i, t := range tokens {
		if t.Kind != pytoken.Name {
			continue
		}
		isAttribute := r.is(tokens, i-1, ".")
		switch string(r.Src[t.Start:t.End]) {
		case "globals", "exec":
			r.dynamic = r.dynamic || !isAttribute && r.is(tokens, i+1, "(")
		case "locals", "vars":
			r.dynamic = r.dynamic || at.topLevel && r.is(tokens, i+1, "(", ")")
		case "f_globals", "f_locals", "__globals__":
			r.reaches = true
		case "global_enum": // the decorator copies an enum's members into the module
			r.dynamic = true
		case "__name__":
			r.dynamic = r.dynamic || !isAttribute && r.handsItselfOver(tokens, i, at)
		case "import_module", "__import__":
			r.findsModules = true
		case "__path__":
			r.makesModules = r.makesModules || !isAttribute && (i == 0 || r.is(tokens, i+1, "."))
		case "declare_namespace":
			r.makesModules = true
		case "meta_path", "path_hooks":
			r.hooksImports = true
		case "modules":
			r.modules(tokens, i)
		}
		r.write(tokens, i)
	}
}

// handsItselfOver reports whether the __name__ at i gives the module to code
// that may fill it, as in "export_all(__name__)" or "me = import_module(__name__)".
func (r *reader) handsItselfOver(tokens []pytoken.Token, i int, at position) bool {
	bareCall := at.topLevel && r.is(tokens, len(tokens)-1, ")") && r.Index(tokens, "=") < 0
	return bareCall || r.is(tokens, i-2, "import_module") || r.is(tokens, i-2, "__import__")
}

// write notes that the name at i sets an attribute of what may be a module, if it does.
func (r *reader) write(tokens []pytoken.Token, i int) {
	switch {
	case r.is(tokens, i, "setattr", "("):
		r.setattr(tokens[i:])
	case i < 2 || !r.is(tokens, i-1, ".") || r.is(tokens, i-2, "self"):
	case r.is(tokens, i, "__dict__", "[") || r.is(tokens, i, "__dict__", ".", "update"):
		r.writes = append(r.writes, [2]string{r.Text(tokens[i-2]), ""})
	case r.is(tokens, i+1, "="):
		owner := i - 2
		for owner >= 2 && r.is(tokens, owner-1, ".") {
			owner -= 2
		}
		r.writes = append(r.writes, [2]string{r.Text(tokens[owner]), r.Text(tokens[i])})
	}
}

// setattr reads a call such as setattr(pkg.config, "X", 1), from its first word on.
func (r *reader) setattr(tokens []pytoken.Token) {
	last := 2
	for r.is(tokens, last+1, ".") {
		last += 2
	}
	if last+2 >= len(tokens) {
		return
	}
	name := tokens[last+2]
	if text := r.Text(name); name.Kind == pytoken.String && text[0] == text[len(text)-1] {
		r.writes = append(r.writes, [2]string{r.Text(tokens[2]), strings.Trim(text, `"'`)})
	} else {
		r.writes = append(r.writes, [2]string{r.Text(tokens[last]), ""})
	}
}

// modules reads a use of sys.modules, whose second word is at i.
func (r *reader) modules(tokens []pytoken.Token, i int) {
	if r.is(tokens, i-1, ".") && !r.is(tokens, i-2, "sys") && !r.is(tokens, i-2, "_sys") {
		return
	}
	r.findsModules = true
	r.reaches = r.reaches || r.is(tokens, i+4, "__module__")
	if r.is(tokens, i+1, "[", "__name__", "]") || r.is(tokens, i+1, ".", "get", "(", "__name__") {
		r.dynamic = true
		// A lazy stand-in that is made from the module's own name, file or spec still has its directory.
		if r.is(tokens, i+4, "=") && !r.mentions(tokens[i+4:], "__name__", "__file__", "__spec__") {
			r.makesModules, r.hooksImports = true, true
		}
		return
	}
	if i > 2 && !r.is(tokens, i+1, ".") {
		return // a read; the test also keeps a long statement from being searched again and again
	}
	if r.is(tokens, i+1, "[") && r.Index(tokens, "=") > i || r.is(tokens, i+1, ".", "update") || r.is(tokens, i+1, ".", "setdefault") {
		r.makesModules, r.writesModules = true, true
	}
}

// Package torch has the two built-in PyTorch fixes. They match Python tokens,
// and decide by the code that they find, never by the version.
package torch

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pytoken"
)

// marker is what an existing run-time patcher writes and looks for, so its
// spelling is fixed.
const marker = "dwct: idempotent registration"

// IdempotentRegistration removes the guards that refuse to register a second
// handler for one function.
type IdempotentRegistration struct{}

// Fingerprint implements [action.Action].
func (IdempotentRegistration) Fingerprint() string {
	return action.Fingerprint("idempotent-registration", 1)
}

// Apply implements [action.Action].
func (IdempotentRegistration) Apply(ctx context.Context, target action.Target) (action.Result, error) {
	files, err := guardCandidates(ctx, target)
	if err != nil {
		return action.Failed(err)
	}
	var edits []change.Change
	var fixed []string
	for _, src := range files {
		g := newGuardFile(src)
		if err := g.removeGuards(); err != nil {
			return action.Failed(err)
		}
		if len(g.splices) > 0 {
			edits = append(edits, g.edit())
		} else if len(g.marked) > 0 || len(g.stores) > 0 {
			fixed = append(fixed, g.name)
		}
	}
	switch {
	case len(edits) > 0:
		return action.Changed(edits...)
	case len(fixed) > 0:
		return action.Found(fixed, "no guard is left in %s", strings.Join(fixed, ", "))
	}
	return action.Unchanged(action.NotAffected, "there is no registration guard")
}

// guardCandidates returns the files that may have a guard, or have had one.
func guardCandidates(ctx context.Context, target action.Target) ([]*pySource, error) {
	var files []*pySource
	// The table's own guard need not have the message, so no search would find it.
	if target.Package == "torch" || slices.Contains(target.Modules, "torch") {
		table, err := readPython(target.Tree, tableFile)
		if err != nil {
			return nil, err
		}
		if table != nil {
			files = append(files, table)
		}
	}
	found, err := searchModules(ctx, target)
	if err != nil {
		return nil, err
	}
	if len(files) > 0 {
		delete(found, tableFile)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if strings.HasSuffix(name, ".pyc") {
			return nil, sourceless(name)
		}
		src, err := parsePython(name, found[name])
		if err != nil {
			return nil, err
		}
		files = append(files, src)
	}
	return files, nil
}

// A guardFile is a file from which guards are being removed.
type guardFile struct {
	*pySource
	marked  map[int]bool        // the logical lines, by LineEnd, that have the marker or are getting it
	removed map[*statement]bool // the guards that have been dealt with
	stores  []tableStore
}

func newGuardFile(src *pySource) *guardFile {
	g := &guardFile{pySource: src, marked: map[int]bool{}, removed: map[*statement]bool{}}
	for _, comment := range src.Comments {
		if strings.Contains(src.Text(comment), marker) {
			g.marked[len(bytes.TrimRight(src.Src[:comment.Start], " \t"))] = true
		}
	}
	if src.name == tableFile {
		g.stores = findStores(src)
	}
	return g
}

func (g *guardFile) removeGuards() error {
	for s := range pytoken.Walk(g.Body) {
		if g.removed[s] || g.name == tableFile && g.removeTableGuard(s) {
			continue
		}
		if err := g.removeGuard(s); err != nil {
			return err
		}
	}
	return g.checkTable()
}

// removeGuard deals with s if it fails with the guard's message.
func (g *guardFile) removeGuard(s *statement) error {
	switch keyword := g.keyword(s); {
	case keyword == "assert":
		if comma := g.Index(s.Tokens, ","); comma > 1 && g.says(s.Tokens[comma:]) {
			return g.assertToReturn(s, comma)
		}
	case !g.says(s.Tokens):
	case keyword != "raise":
		if g.failsIndirectly(s) {
			return g.unknown(s, "the guard's message is used in an unknown way")
		}
	case !g.raisesAssertionError(s):
		return g.unknown(s, "the guard raises something other than AssertionError")
	case g.name == tableFile:
		g.rewrite(s, s.Start(), "pass")
	default:
		g.rewrite(s, s.Start(), "return None")
		return g.checkReturn(s)
	}
	return nil
}

// says reports whether the string literals among tokens have the guard's message.
func (g *guardFile) says(tokens []pytoken.Token) bool {
	var literals []byte
	for _, t := range tokens {
		if t.Kind == pytoken.String {
			literals = append(literals, g.Src[t.Start:t.End]...)
		}
	}
	return hasMessage(literals)
}

func (g *guardFile) raisesAssertionError(s *statement) bool {
	return strings.HasPrefix(g.words(s.Tokens), "raise AssertionError ")
}

// failsIndirectly reports whether s, which has the message, hands it to one of
// torch's checking functions, or names it for an assert or raise to use.
func (g *guardFile) failsIndirectly(s *statement) bool {
	if slices.ContainsFunc([]string{"_assert", "_check", "_check_with"}, func(f string) bool { return g.mentions(s, f) }) {
		return true
	}
	end := g.Index(s.Tokens, "=")
	if end < 1 || s.Body != nil {
		return false
	}
	if colon := g.Index(s.Tokens[:end], ":"); colon > 0 {
		end = colon
	}
	variable := g.Text(s.Tokens[end-1])
	for user := range pytoken.Walk(g.Body) {
		if g.fails(user) && g.mentions(user, variable) {
			return true
		}
	}
	return false
}

func (g *guardFile) fails(s *statement) bool {
	return g.keyword(s) == "assert" || g.keyword(s) == "raise"
}

// assertToReturn keeps the condition, so that the function goes on when it holds.
func (g *guardFile) assertToReturn(s *statement, comma int) error {
	if !s.Alone {
		return g.unknown(s, "the guard shares its line, where it cannot become an if statement")
	}
	g.replace(s.Start(), s.Tokens[1].Start, "if not (")
	g.rewrite(s, s.Tokens[comma-1].End, "): return None")
	return g.checkReturn(s)
}

// checkReturn refuses the places where a return would not simply hand None to
// the caller of a module-level function or a method.
func (g *guardFile) checkReturn(s *statement) error {
	function := g.function(s)
	scope := s.Parent
	for _, clause := range g.clauses(s) {
		if g.keyword(clause) == "finally" || strings.HasPrefix(g.words(clause.Tokens), "except *") {
			return g.unknown(s, "the guard is in a finally or except* block, where it cannot return")
		}
		scope = clause.Parent
	}
	if function == nil || scope != function {
		return g.unknown(s, "the guard is outside any function")
	}
	if g.function(function) != nil {
		return g.unknown(s, "the guard is in a closure, whose None could take a decorated function's place")
	}
	for other := range pytoken.Walk(function.Body) {
		if g.mentions(other, "yield") && g.function(other) == function {
			return g.unknown(s, "the guard is in a generator, which a return would end early")
		}
	}
	return nil
}

// rewrite replaces a guard from start on, and marks its line.
func (g *guardFile) rewrite(guard *statement, start int, text string) {
	g.removed[guard] = true
	g.replace(start, guard.End(), text)
	g.mark(guard)
}

func (g *guardFile) mark(s *statement) {
	if !g.marked[s.LineEnd] {
		g.marked[s.LineEnd] = true
		g.replace(s.LineEnd, s.LineEnd, "  # "+marker)
	}
}

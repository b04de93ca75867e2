package torch

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/layerpatch/layerpatch/internal/pytoken"
)

// tableFile is where dynamo fills its table of handlers, in a closure that is
// made anew on each call.
const tableFile = "torch/_dynamo/variables/torch.py"

// removeTableGuard removes s if it is one of the two guards that torch has put
// right before the store into its table.
func (g *guardFile) removeTableGuard(s *statement) bool {
	guard := s
	switch g.keyword(s) {
	case "assert":
		condition := s.Tokens
		if comma := g.Index(condition, ","); comma > 0 {
			condition = condition[:comma]
		}
		if g.words(condition) != "assert fn not in handlers" {
			return false
		}
	case "if":
		if len(s.Body) != 1 || !g.is(s, "if fn in handlers :") {
			return false
		}
		if guard = s.Body[0]; !g.raisesAssertionError(guard) || !g.says(guard.Tokens) {
			return false
		}
	default:
		return false
	}
	if !g.is(s.Next, "handlers [ fn ] = handler") {
		return false
	}
	// The store moves up to where the guard began, and comments between them stay.
	rest := bytes.TrimLeft(g.Src[guard.End():], " \t\f\r\n\\;")
	g.replace(s.Start(), len(g.Src)-len(rest), "")
	g.removed[s], g.removed[guard] = true, true
	g.mark(s.Next)
	return true
}

// A tableStore is a statement by which a decorator puts its argument in a table.
type tableStore struct {
	*statement
	table string
}

var storeShape = regexp.MustCompile(`^(?:\w+ \. )*(\w+) \[ .+ \] = (\w+)$`)

// findStores goes by structure, so that it finds the table under any name.
func findStores(src *pySource) []tableStore {
	var stores []tableStore
	for s := range pytoken.Walk(src.Body) {
		decorator := src.function(s)
		if decorator == nil || src.function(decorator) == nil || !src.mentions(s, "[") {
			continue
		}
		m := storeShape.FindStringSubmatch(src.words(s.Tokens))
		if m == nil {
			continue
		}
		returned := slices.ContainsFunc(decorator.Body, func(r *statement) bool { return src.is(r, "return "+m[2]) })
		if m[1] == "handlers" || returned && src.mentions(decorator, m[2]) {
			stores = append(stores, tableStore{s, m[1]})
		}
	}
	return stores
}

// checkTable refuses whatever is left that might still guard the table.
func (g *guardFile) checkTable() error {
	if g.name != tableFile {
		return nil
	}
	const why = "the handler table is guarded in an unknown way"
	for s := range pytoken.Walk(g.Body) {
		if !g.fails(s) || g.removed[s] {
			continue
		}
		for _, part := range append(g.clauses(s), s) {
			if g.mentions(part, "handlers") || slices.ContainsFunc(g.stores, func(t tableStore) bool { return g.mentions(part, t.table) }) {
				return g.unknown(s, why)
			}
		}
	}
	for _, store := range g.stores {
		for s := range pytoken.Walk(g.function(store.statement).Body) {
			if s == store.statement || g.removed[s] {
				continue
			}
			if g.fails(s) || g.mentions(s, store.table) && !g.disarmed(s) {
				return g.unknown(s, why)
			}
		}
	}
	return nil
}

// disarmed reports whether s is, or is inside, an "if" whose raise is now a pass.
func (g *guardFile) disarmed(s *statement) bool {
	return slices.ContainsFunc(append(g.clauses(s), s), func(clause *statement) bool {
		return g.keyword(clause) == "if" && slices.ContainsFunc(clause.Body, func(inner *statement) bool {
			return g.marked[inner.LineEnd] && (g.removed[inner] || g.is(inner, "pass"))
		})
	})
}

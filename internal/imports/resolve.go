package imports

import (
	"path"
	"slices"
	"strings"
)

// A gap is what an import asks for in vain: a module, or a name in one.
type gap struct {
	module, name string
}

// word returns the last word of what is missing.
func (g gap) word() string { return path.Base(path.Join(g.module, g.name)) }

// resolve returns the path of the module that a file refers to, if that is in the file's own package.
func resolve(top topLevel, file string, r reference) (module string, ok bool) {
	base := path.Dir(top.path)
	if r.level > 0 {
		base = file
		for range r.level {
			base = path.Dir(base)
		}
	}
	module = path.Join(base, strings.ReplaceAll(r.dotted, ".", "/"))
	return module, top.holds(module) && (top.named || r.level > 0) && (r.level == 0 || top.holds(base))
}

// lacks reports what the tree certainly lacks of one import in a file.
func (t *tree) lacks(top topLevel, file string, imp statement) (gap, bool) {
	target, ok := resolve(top, file, imp.from)
	if !ok || strings.Contains(top.spell(target), ".") { // a directory such as "v1.2" is imported only by tricks
		return gap{}, false
	}
	// Python imports each package on the way, and any of them may take over from there.
	at, parent := top.path, module{kind: opaque}
	for rest := strings.TrimPrefix(target, top.path); ; {
		found := t.find(at)
		if found.kind == absent || parent.kind == plainModule {
			// Packages reach for optional parts in functions, as torch does for
			// torch._inductor.fb.utils. A whole absent subpackage there is such a part.
			optional := imp.inFunction && at != target
			return gap{module: at}, parent.kind != opaque && !t.source(parent.file).makesModules && !optional
		}
		if t.source(found.file).hooksImports {
			return gap{}, false
		}
		if at == target {
			break
		}
		next, _, _ := strings.Cut(rest[1:], "/")
		at, rest, parent = at+"/"+next, rest[1+len(next):], found
	}
	return gap{target, imp.name}, imp.name != "" && !t.mayHave(top, target, imp.name, map[string]bool{})
}

// mayHave reports whether "from module import name" could work.
func (t *tree) mayHave(top topLevel, module, name string, visited map[string]bool) bool {
	if visited[module] {
		return false
	}
	visited[module] = true
	found := t.find(module)
	if found.file == "" {
		return true
	}
	src := t.source(found.file)
	if src.dynamic || src.binds(top, found.file, name) || isImplicit(name) {
		return true
	}
	if found.kind == regularPackage && (src.makesModules || t.find(module+"/"+name).kind != absent) {
		return true
	}
	for _, helper := range src.invoked {
		for _, r := range src.imported[helper] {
			if from, ok := resolve(top, found.file, r); ok && t.source(t.find(from).file).reaches {
				return true
			}
		}
	}
	for _, star := range src.stars {
		if from, ok := resolve(top, found.file, star); !ok || t.mayHave(top, from, name, visited) {
			return true
		}
	}
	return false
}

// binds reports whether a statement of the file makes a name. An import from the
// module itself does not: "from . import limits" in __init__.py does not make limits exist.
func (s *source) binds(top topLevel, file, name string) bool {
	return s.defined[name] || slices.ContainsFunc(s.imported[name], func(r reference) bool {
		from, ok := resolve(top, file, r)
		return !ok || from != moduleOf(file)
	})
}

// isImplicit reports whether Python gives every module a name.
func isImplicit(name string) bool {
	switch name {
	case "__name__", "__doc__", "__file__", "__path__", "__package__", "__spec__", "__loader__",
		"__cached__", "__builtins__", "__dict__", "__annotations__", "__class__":
		return true
	}
	return false
}

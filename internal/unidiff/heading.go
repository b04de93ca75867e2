package unidiff

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A heading is the text after a hunk's "@@": a line from above the hunk. By
// default that is the nearest one that starts with a letter, so a method's hunk
// names its class. With git's "diff=python" it is the nearest def or class.
type heading struct {
	// name is "def load" or "class Cart", or else the whole text, such as "MODELS = {".
	name string
	// partial says that name may be only the start, since headings are cut at a fixed width.
	partial bool
	// encloses says that the hunk changes the inside of that def or class.
	// Otherwise the heading names a neighbour, which only helps to choose among matches.
	encloses bool
}

const (
	gitHeadingWidth = 80
	gnuHeadingWidth = 40
)

var definitionLine = regexp.MustCompile(`^\s*(?:async\s+)?(def|class)\s+([\pL\pN_]+)\s*(?:[(:\[]|$)`)

// definition returns "def load" for the line "async def load(path):", and "" for most others.
func definition(line string) string {
	if !strings.Contains(line, "def") && !strings.Contains(line, "class") {
		return ""
	}
	if m := definitionLine.FindStringSubmatch(line); m != nil {
		return m[1] + " " + m[2]
	}
	return ""
}

// startsTopLevel reports whether git would take a line as a heading by default.
func startsTopLevel(line string) bool {
	return line != "" && (line[0] == '_' || line[0] == '$' || line[0]|0x20 >= 'a' && line[0]|0x20 <= 'z')
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func newHeading(text string, h *hunk) heading {
	text = strings.TrimSpace(text)
	name := definition(text)
	if name == "" {
		return heading{name: text, partial: true}
	}
	cut := len(text) == gitHeadingWidth || len(text) == gnuHeadingWidth
	head := heading{name: name, partial: cut && !strings.ContainsAny(text, "(:["), encloses: true}
	// The hunk may leave the def or class before its first change, or with it.
	for i, line := range h.lines {
		if trimEnd(line.Line) == "" {
			continue
		}
		outside := indentOf(line.Line) == 0 && !strings.ContainsAny(line.Line[:1], ")]}#")
		sibling := strings.HasPrefix(name, "def ") && definition(line.Line) != ""
		if (outside || sibling) && line.Op != gitdiff.OpAdd {
			head.encloses = false
		}
		if i >= len(h.lead) {
			break
		}
	}
	return head
}

func (h heading) names(name string) bool {
	return h.name == name || h.partial && strings.HasPrefix(name, h.name)
}

// A scope is a line of the file that a heading could name.
type scope struct {
	line, indent int
	name         string // as in a heading
	parent       int    // the index of the def or class around it, or -1
}

// An outline is a file's scopes. Like git, it goes by lines and does not know
// strings, so that it agrees with git about a "def" in a docstring.
type outline struct {
	definitions, topLevel []scope
}

func newOutline(lines []string) *outline {
	o := &outline{}
	for i, line := range lines {
		if name := definition(line); name != "" {
			s := scope{line: i, indent: indentOf(line), name: name, parent: len(o.definitions) - 1}
			for s.parent >= 0 && o.definitions[s.parent].indent >= s.indent {
				s.parent = o.definitions[s.parent].parent
			}
			o.definitions = append(o.definitions, s)
		}
		if startsTopLevel(line) {
			o.topLevel = append(o.topLevel, scope{line: i, name: trimEnd(line)})
		}
	}
	return o
}

// above returns the index of the last scope before a line, or -1.
func above(scopes []scope, line int) int {
	i, _ := slices.BinarySearchFunc(scopes, line, func(s scope, line int) int { return s.line - line })
	return i - 1
}

// around returns the nearest def or class above a line, and then those around that one.
func (o *outline) around(line int) []scope {
	var scopes []scope
	for i := above(o.definitions, line); i >= 0; i = o.definitions[i].parent {
		scopes = append(scopes, o.definitions[i])
	}
	return scopes
}

func (m *matcher) outline() *outline {
	if m.scopes == nil {
		m.scopes = newOutline(m.lines)
	}
	return m.scopes
}

// underHeading reports whether hunk i could have got its heading if its first line were at top.
func (m *matcher) underHeading(i int, s side, top int) bool {
	head := m.hunks[i].heading
	if head.name == "" || m.known {
		return true
	}
	o := m.outline()
	if at := above(o.topLevel, top); at >= 0 && head.names(o.topLevel[at].name) {
		return true
	}
	// A heading is from the old file. Earlier hunks may have renamed, split or removed what it names.
	earlier := func(s side, name string) bool {
		first, ok := m.definitions[s][name]
		return ok && first < i
	}
	if s == newSide && earlier(oldSide, head.name) && !earlier(newSide, head.name) {
		return true
	}
	return slices.ContainsFunc(o.around(top), func(in scope) bool {
		return head.names(in.name) || s == newSide && earlier(newSide, in.name)
	})
}

// headingLine returns the first line of the def or class that a heading names, or -1.
func (m *matcher) headingLine(head heading) int {
	m.work += len(m.outline().definitions)
	for _, s := range m.outline().definitions {
		if head.names(s.name) {
			return s.line
		}
	}
	return -1
}

// changedDefinitions maps each def and class that the hunks remove (oldSide) or
// add (newSide) to the first hunk that does.
func changedDefinitions(hunks []hunk) [2]map[string]int {
	var changed [2]map[string]int
	for i, h := range slices.Backward(hunks) {
		for s, core := range h.core {
			for _, line := range core {
				if name := definition(line.Line); name != "" && line.Op != gitdiff.OpContext {
					if changed[s] == nil {
						changed[s] = map[string]int{}
					}
					changed[s][name] = i
				}
			}
		}
	}
	return changed
}

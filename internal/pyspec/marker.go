package pyspec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Marker says where a requirement applies: `python_version < "3.11" and extra == "cli"`.
// The zero Marker holds everywhere.
type Marker struct {
	op          string   // "and", "or", or a comparison
	terms       []Marker // of "and" and "or"
	variable    string   // of a comparison
	value       string
	valueOnLeft bool
}

// An Environment has the values of the variables in markers, such as "python_version".
// One that it lacks is empty.
type Environment map[string]string

// variables maps every spelling of a variable to its name.
var variables = map[string]string{
	"implementation_name": "", "implementation_version": "", "os_name": "", "platform_machine": "",
	"platform_python_implementation": "", "platform_release": "", "platform_system": "", "platform_version": "",
	"python_full_version": "", "python_version": "", "sys_platform": "", "extra": "", "extras": "", "dependency_groups": "",
	"os.name": "os_name", "sys.platform": "sys_platform", "platform.version": "platform_version", "platform.machine": "platform_machine",
	"platform.python_implementation": "platform_python_implementation", "python_implementation": "platform_python_implementation",
}

const maxMarkerDepth = 64

var markerToken = regexp.MustCompile(`^[ \t]*([()]|'[^']*'|"[^"]*"|===|[=!~<>]=|[<>]|not[ \t]+in\b|[a-z_.]+)`)

// ParseMarker reads a marker.
func ParseMarker(text string) (Marker, error) {
	p := markerParser{rest: text}
	p.next()
	m, err := p.chain("or", 0)
	if err == nil && p.token+strings.TrimSpace(p.rest) != "" {
		err = p.expected(`"and" or "or"`)
	}
	if err != nil {
		return Marker{}, fmt.Errorf("marker %q: %w", strings.TrimSpace(text), err)
	}
	return m, nil
}

type markerParser struct{ token, rest string }

// next returns the current token and moves on. The token is empty at the end, and where none starts.
func (p *markerParser) next() string {
	token := p.token
	p.token = ""
	if m := markerToken.FindStringSubmatch(p.rest); m != nil {
		p.token, p.rest = m[1], p.rest[len(m[0]):]
	}
	return token
}

func (p *markerParser) expected(what string) error {
	return fmt.Errorf("expected %s at %q", what, strings.TrimSpace(p.token+p.rest))
}

// chain reads terms with op between them.
func (p *markerParser) chain(op string, depth int) (Marker, error) {
	m := Marker{op: op}
	for more := true; more; more = p.token == op && p.next() != "" {
		var term Marker
		var err error
		if op == "or" {
			term, err = p.chain("and", depth)
		} else {
			term, err = p.term(depth)
		}
		if err != nil {
			return m, err
		}
		m.terms = append(m.terms, term)
	}
	if len(m.terms) == 1 {
		return m.terms[0], nil
	}
	return m, nil
}

func (p *markerParser) term(depth int) (Marker, error) {
	if p.token != "(" {
		return p.comparison()
	}
	if p.next(); depth == maxMarkerDepth {
		return Marker{}, fmt.Errorf("more than %d levels of parentheses", maxMarkerDepth)
	}
	m, err := p.chain("or", depth+1)
	if err == nil && p.token != ")" {
		err = p.expected(`")"`)
	}
	p.next()
	return m, err
}

func (p *markerParser) comparison() (Marker, error) {
	m := Marker{valueOnLeft: strings.IndexAny(p.token, `'"`) == 0}
	if err := p.operand(&m, m.valueOnLeft); err != nil {
		return m, err
	}
	m.op = strings.Join(strings.Fields(p.token), " ")
	if !slices.Contains([]string{"===", "==", "!=", "~=", "<=", ">=", "<", ">", "in", "not in"}, m.op) {
		return m, p.expected("a comparison such as ==")
	}
	p.next()
	if err := p.operand(&m, !m.valueOnLeft); err != nil {
		return m, err
	}
	if m.isSet() && (!m.valueOnLeft || !strings.HasSuffix(m.op, "in")) {
		return m, errors.New(m.variable + ` can only follow "in" or "not in"`)
	}
	if m.isSet() || m.variable == "extra" {
		m.value = Normalize(m.value)
	}
	return m, nil
}

func (p *markerParser) operand(m *Marker, quoted bool) error {
	name, isVariable := variables[p.token]
	switch {
	case quoted && strings.IndexAny(p.token, `'"`) == 0:
		m.value = p.token[1 : len(p.token)-1]
	case quoted:
		return p.expected("a value in quotes")
	case isVariable:
		m.variable = cmp.Or(name, p.token)
	default:
		return p.expected("a variable such as python_version")
	}
	p.next()
	return nil
}

// isSet reports whether the variable is one of the sets that lock files have.
func (m Marker) isSet() bool { return m.variable == "extras" || m.variable == "dependency_groups" }

// Holds evaluates the marker, with extra as the value of that variable.
// The sets of a lock file are in env as normalised names with spaces between them.
func (m Marker) Holds(env Environment, extra string) bool {
	switch m.op {
	case "":
		return true
	case "or":
		return slices.ContainsFunc(m.terms, func(term Marker) bool { return term.Holds(env, extra) })
	case "and":
		return !slices.ContainsFunc(m.terms, func(term Marker) bool { return !term.Holds(env, extra) })
	}
	left, right := env[m.variable], m.value
	if m.isSet() {
		return slices.Contains(strings.Fields(left), right) == (m.op == "in")
	}
	if m.variable == "extra" {
		left = extra
	}
	if m.valueOnLeft {
		left, right = right, left
	}
	if m.variable == "platform_release" || m.variable != "platform_version" && strings.HasSuffix(m.variable, "_version") {
		if s, ok := parseSpecifier(m.op + right); ok {
			v, _ := ParseVersion(left) // what is no version is in no range
			return Range{s}.Contains(v)
		}
	}
	switch m.op {
	case "in", "not in":
		return strings.Contains(right, left) == (m.op == "in")
	case "<", ">": // strings have no order
		return false
	default:
		return (left == right) == (m.op != "!=")
	}
}

// String returns the marker in one spelling.
func (m Marker) String() string {
	if m.op == "" {
		return ""
	}
	if m.terms == nil {
		quoted := `"` + m.value + `"`
		if strings.Contains(m.value, `"`) {
			quoted = "'" + m.value + "'"
		}
		if m.valueOnLeft {
			return quoted + " " + m.op + " " + m.variable
		}
		return m.variable + " " + m.op + " " + quoted
	}
	parts := make([]string, len(m.terms))
	for i, term := range m.terms {
		if parts[i] = term.String(); term.op == "or" && m.op == "and" {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	return strings.Join(parts, " "+m.op+" ")
}

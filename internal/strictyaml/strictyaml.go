// Package strictyaml reads a YAML file that a person wrote into a struct, and
// refuses whatever that person cannot have meant. Every error starts with the
// file and the line.
//
// The field's type decides what a scalar is, not YAML's rules: a string field
// gets 2.10, 0755 and no as they are spelled. Unknown keys, repeated keys, keys
// without a value, tags and second documents are errors. Anchors and merge keys work.
//
// A field is read if it has a tag `yaml:"key"` or `yaml:"key,required"`. It may
// be a string, an int, a bool, an [encoding.TextUnmarshaler], a struct, or a
// slice of or pointer to one of those. A struct that embeds [Position] can
// report its own errors in the same form.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxSize is the largest file that is read, in bytes.
const MaxSize = 4 << 20

// maxValues and maxText bound what aliases may expand to, and maxDepth ends a circular one.
const (
	maxValues = 1 << 20
	maxText   = 16 << 20
	maxDepth  = 64
)

// needsQuotes matches a line whose value starts like a version range, a glob or
// a template, each of which means something else to YAML.
var needsQuotes = regexp.MustCompile(`(: |- |\[|, )\s*([*!@%]|>\S|\{\{)`)

// Decode reads data into the struct that out points to. The file's name is for errors.
func Decode(name string, data []byte, out any) error {
	if len(data) > MaxSize {
		return fmt.Errorf("%s is larger than %d MiB", name, MaxSize>>20)
	}
	d := decoder{file: name}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := documents.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return errorAt(name, 1, "the file is empty")
		case errors.Is(err, io.EOF):
			return d.value(root, reflect.ValueOf(out).Elem(), "the file", 0)
		case err != nil:
			return syntaxError(name, data, err)
		case len(doc.Content) == 0 || isEmpty(doc.Content[0]):
			// A stray "---" says nothing.
		case root != nil:
			return errorAt(name, doc.Content[0].Line, "a second YAML document starts here; the file must have just one")
		default:
			root = doc.Content[0]
		}
	}
}

func syntaxError(name string, data []byte, err error) error {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", name, err)
	}
	line, hint := max(loadErr.Mark.Line, 1), ""
	if start := loadErr.ContextMark.Line; start > 0 && start != line {
		hint = fmt.Sprintf(" (%s that starts on line %d)", loadErr.ContextMsg, start)
	}
	if lines := strings.Split(string(data), "\n"); line <= len(lines) {
		switch text := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			hint += "; indent with spaces, not tabs"
		case needsQuotes.MatchString(text):
			hint += "; put the value in quotes"
		}
	}
	return errorAt(name, line, "%s%s", loadErr.Message, hint)
}

func errorAt(file string, line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", file, line, fmt.Errorf(format, args...))
}

// A Position records where a mapping and its keys stand. Embed it in a struct.
type Position struct {
	file string
	line int
	keys map[string]int
}

// Line returns the line on which the mapping starts.
func (p Position) Line() int { return p.line }

// Has reports whether the mapping has a key, which tells 0 or "" from no value.
func (p Position) Has(key string) bool { return p.keys[key] > 0 }

// Errorf returns an error at the line of a key or, if that is absent, of the mapping.
func (p Position) Errorf(key, format string, args ...any) error {
	if p.Has(key) {
		return errorAt(p.file, p.keys[key], format, args...)
	}
	return errorAt(p.file, p.line, format, args...)
}

// OneOf returns the one of keys that the mapping has. None, or two, is an error.
func (p Position) OneOf(keys ...string) (string, error) {
	found := ""
	for _, key := range keys {
		if p.Has(key) && found != "" {
			return "", p.Errorf(key, "%q and %q cannot go together", found, key)
		}
		if p.Has(key) {
			found = key
		}
	}
	if found == "" {
		return "", p.Errorf("", "one of these keys is needed: %s", strings.Join(keys, ", "))
	}
	return found, nil
}

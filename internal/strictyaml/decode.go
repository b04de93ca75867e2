package strictyaml

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/layerpatch/layerpatch/internal/suggest"
)

type decoder struct {
	file   string
	values int
	text   int // the bytes of all values so far
}

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) error {
	return errorAt(d.file, n.Line, format, args...)
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

// enter follows an alias, and counts the value against the limits.
func (d *decoder) enter(n *yaml.Node, depth int) (*yaml.Node, error) {
	if d.values++; d.values > maxValues || depth > maxDepth {
		return nil, d.errorf(n, "the aliases are circular, or expand to too many values")
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.text += len(n.Value); d.text > maxText {
		return nil, d.errorf(n, "with its aliases expanded, the file is over the limit of %d MiB", maxText>>20)
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		return nil, d.errorf(n, "YAML takes %q for a tag; put the value in quotes", n.Tag)
	}
	return n, nil
}

// value decodes n into out. Errors call it what, such as `"name"` or "the file".
func (d *decoder) value(n *yaml.Node, out reflect.Value, what string, depth int) error {
	n, err := d.enter(n, depth)
	if err != nil {
		return err
	}
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	_, isText := out.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := out.Kind(); {
	case kind == reflect.Slice && !isText:
		return d.list(n, out, what, depth)
	case isEmpty(n):
		return d.errorf(n, "%s has no value", what)
	case kind == reflect.Map:
		return d.dictionary(n, out, what, depth)
	case kind == reflect.Struct && !isText:
		if n.Kind != yaml.MappingNode {
			return d.errorf(n, "%s must be a mapping, with keys such as %q", what, fieldsOf(out.Type())[0].key)
		}
		return d.mapping(n, out, depth)
	case n.Kind != yaml.ScalarNode:
		return d.errorf(n, "%s must be a single value; put it in quotes if it has a bracket or a colon", what)
	}
	if err := setScalar(out, n.Value); err != nil {
		return d.errorf(n, "%s: %w", what, err)
	}
	return nil
}

func setScalar(out reflect.Value, text string) error {
	if u, ok := out.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch out.Kind() {
	case reflect.Int:
		n, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		out.SetInt(int64(n))
	case reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		out.SetBool(strings.EqualFold(text, "true"))
	default:
		out.SetString(text)
	}
	return nil
}

// list takes a key without a value for an empty list, which is what remains
// when every item is commented out.
func (d *decoder) list(n *yaml.Node, out reflect.Value, what string, depth int) error {
	if n.Kind != yaml.SequenceNode && !isEmpty(n) {
		return d.errorf(n, `%s must be a list: in [brackets], or with "- " before each item`, what)
	}
	out.Set(reflect.MakeSlice(out.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		if err := d.value(item, out.Index(i), "an item of "+what, depth+1); err != nil {
			return err
		}
	}
	return nil
}

type field struct {
	key      string
	index    int
	required bool
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for i := range t.NumField() {
		if key, required := strings.CutSuffix(t.Field(i).Tag.Get("yaml"), ",required"); key != "" {
			fields = append(fields, field{key, i, required})
		}
	}
	return fields
}

func (d *decoder) mapping(n *yaml.Node, out reflect.Value, depth int) error {
	pairs, err := d.pairs(n, depth)
	if err != nil {
		return err
	}
	fields := fieldsOf(out.Type())
	pos := Position{d.file, n.Line, map[string]int{}}
	for _, p := range pairs {
		key := p.key.Value
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
		if i < 0 {
			return d.errorf(p.key, "unknown key %q; %s", key, hint(key, fields))
		}
		if pos.Has(key) { // merged in, but the mapping has its own
			continue
		}
		pos.keys[key] = p.key.Line
		if err := d.value(p.value, out.Field(fields[i].index), strconv.Quote(key), depth+1); err != nil {
			return err
		}
	}
	for _, f := range fields {
		if f.required && !pos.Has(f.key) {
			return d.errorf(n, "the key %q is missing", f.key)
		}
	}
	if embedded := out.FieldByName("Position"); embedded.IsValid() && embedded.Type() == reflect.TypeFor[Position]() {
		embedded.Set(reflect.ValueOf(pos))
	}
	return nil
}

// dictionary reads a mapping whose keys are the user's own, such as the names of variables.
func (d *decoder) dictionary(n *yaml.Node, out reflect.Value, what string, depth int) error {
	if n.Kind != yaml.MappingNode {
		return d.errorf(n, "%s must be a mapping, such as {NAME: value}", what)
	}
	pairs, err := d.pairs(n, depth)
	if err != nil {
		return err
	}
	out.Set(reflect.MakeMap(out.Type()))
	for _, p := range slices.Backward(pairs) { // a mapping's own keys win over merged ones
		value := reflect.New(out.Type().Elem()).Elem()
		if err := d.value(p.value, value, strconv.Quote(p.key.Value), depth+1); err != nil {
			return err
		}
		out.SetMapIndex(reflect.ValueOf(p.key.Value), value)
	}
	return nil
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's own entries, and then those that "<<" merges in.
func (d *decoder) pairs(n *yaml.Node, depth int) ([]pair, error) {
	var pairs []pair
	var merged []*yaml.Node
	lines := map[string]int{}
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := entry[0], entry[1]
		switch {
		case lines[key.Value] > 0:
			return nil, d.errorf(key, "the key %q is already on line %d", key.Value, lines[key.Value])
		case key.Value != "<<":
			pairs = append(pairs, pair{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = entry[1:]
		}
		lines[key.Value] = key.Line
	}
	d.values += len(pairs)
	for _, source := range merged {
		source, err := d.enter(source, depth)
		if err != nil {
			return nil, err
		}
		if source.Kind != yaml.MappingNode {
			return nil, d.errorf(source, `"<<" can merge only mappings`)
		}
		more, err := d.pairs(source, depth+1)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, more...)
	}
	return pairs, nil
}

// hint names the key that was probably meant, or else all keys.
func hint(unknown string, fields []field) string {
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	if near := suggest.Nearest(unknown, keys); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

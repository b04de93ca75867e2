// Package manifest edits the JSON of manifests, configs and indexes in place.
// Every byte outside an edit stays, so fields that no library knows survive, and
// taking an edit back gives the old digest. It knows nothing of what layers hold.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A document is a JSON object under edit. The first error sticks.
//
// A path has a key for each object on the way, and a position for each array: "config", "Env", "3".
type document struct {
	text string
	undo []undo // in the order of the edits
	err  error
}

// An undo takes one edit back: Length bytes at Offset become Text again.
type undo struct {
	Offset int    `json:"at"`
	Length int    `json:"cut"`
	Text   string `json:"put,omitempty"`
}

func newDocument(raw []byte) *document {
	d := &document{text: string(raw)}
	if !json.Valid(raw) || !gjson.ParseBytes(raw).IsObject() {
		d.text, d.err = "{}", errors.New("it is no JSON object")
	}
	return d
}

func (d *document) bytes() ([]byte, error) { return []byte(d.text), d.err }

func (d *document) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// A member is an entry of an object or array. It starts at its key, if it has one.
type member struct {
	key   string
	start int
	value gjson.Result
}

func end(value gjson.Result) int { return value.Index + len(value.Raw) }

func members(container gjson.Result) (list []member) {
	if container.Type != gjson.JSON {
		return nil
	}
	container.ForEach(func(key, value gjson.Result) bool {
		m := member{key.Str, key.Index, value}
		if container.IsArray() {
			m.key, m.start = strconv.Itoa(len(list)), value.Index
		}
		list = append(list, m)
		return true
	})
	return list
}

// indexOf picks the member that Go's decoder would, and so every runtime: the last with that key.
func indexOf(list []member, key string) int {
	for i, m := range slices.Backward(list) {
		if m.key == key {
			return i
		}
	}
	return -1
}

// find follows a path as far as it leads, and returns the value there and the rest of the path.
func (d *document) find(path []string) (gjson.Result, []string) {
	value := gjson.Parse(d.text)
	for ; len(path) > 0; path = path[1:] {
		list := members(value)
		i := indexOf(list, path[0])
		if i < 0 {
			break
		}
		value = list[i].value
	}
	return value, path
}

// get returns the value at a path, which need not exist.
func (d *document) get(path ...string) gjson.Result {
	if value, rest := d.find(path); len(rest) == 0 {
		return value
	}
	return gjson.Result{}
}

// set writes a value, and makes the objects on the way that are absent or null.
func (d *document) set(value any, path ...string) {
	at, rest := d.find(path)
	nested := func(keys []string) string {
		text := d.encode(value)
		for _, key := range slices.Backward(keys) {
			text = "{" + d.encode(key) + ":" + text + "}"
		}
		return text
	}
	switch {
	case len(rest) == 0 || at.Type == gjson.Null:
		d.replace(at.Index, end(at), nested(rest))
	case at.IsObject():
		d.insert(at, d.encode(rest[0])+":"+nested(rest[1:]))
	default:
		d.fail("%s is no object", strings.Join(path[:len(path)-len(rest)], "."))
	}
}

// append adds to an array, which may be absent or null.
func (d *document) append(value any, path ...string) {
	switch list := d.get(path...); {
	case list.Type == gjson.Null:
		d.set([]any{value}, path...)
	case list.IsArray():
		d.insert(list, d.encode(value))
	default:
		d.fail("%s is no list", strings.Join(path, "."))
	}
}

// insert adds a last member, in such a way that delete leaves the text as it was.
func (d *document) insert(container gjson.Result, text string) {
	at := container.Index + 1
	if list := members(container); len(list) > 0 {
		at, text = end(list[len(list)-1].value), ","+text
	}
	d.replace(at, at, text)
}

// delete removes what is at a path, if anything is.
func (d *document) delete(path ...string) {
	list := members(d.get(path[:len(path)-1]...))
	switch i := indexOf(list, path[len(path)-1]); {
	case i > 0:
		d.replace(end(list[i-1].value), end(list[i].value), "")
	case i == 0 && len(list) > 1:
		d.replace(list[0].start, list[1].start, "")
	case i == 0:
		d.replace(list[0].start, end(list[0].value), "")
	}
}

// deleteWithHolder also removes the object or array that this leaves empty.
func (d *document) deleteWithHolder(path ...string) {
	if holder := path[:len(path)-1]; d.get(path...).Exists() && len(members(d.get(holder...))) == 1 {
		path = holder
	}
	d.delete(path...)
}

func (d *document) replace(start, stop int, text string) {
	// What both texts begin and end with need not be remembered. A label grows by one entry.
	old := d.text[start:stop]
	for old != "" {
		_, n := utf8.DecodeRuneInString(old)
		if !strings.HasPrefix(text, old[:n]) {
			break
		}
		start, old, text = start+n, old[n:], text[n:]
	}
	for old != "" {
		_, n := utf8.DecodeLastRuneInString(old)
		if !strings.HasSuffix(text, old[len(old)-n:]) {
			break
		}
		old, text = old[:len(old)-n], text[:len(text)-n]
	}
	if old != text {
		d.undo = append(d.undo, undo{start, len(text), old})
		d.text = d.text[:start] + text + d.text[start+len(old):]
	}
}

// undone returns the text with edits taken back. They come from an image, so they may not fit it.
func (d *document) undone(edits []undo) ([]byte, bool) {
	const maxEdits = 10_000
	text := []byte(d.text)
	for _, e := range slices.Backward(edits) {
		if e.Offset < 0 || e.Length < 0 || e.Offset > len(text)-e.Length || len(edits) > maxEdits {
			return nil, false
		}
		text = slices.Replace(text, e.Offset, e.Offset+e.Length, []byte(e.Text)...)
	}
	return text, d.err == nil
}

// encode is compact, with sorted keys, so that its bytes depend on the content alone.
func (d *document) encode(value any) string {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		d.fail("%w", err)
		return "null"
	}
	return strings.TrimSuffix(buf.String(), "\n")
}

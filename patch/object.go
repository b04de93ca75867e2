package patch

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// An object is a JSON object that is edited without being understood: fields
// that are not set keep their values, known or not. The first error sticks,
// for all objects of one document.
type object struct {
	fields map[string]json.RawMessage
	err    *error
}

func parseObject(raw []byte) object {
	return object{err: new(error)}.parse(raw)
}

// parse reads another object of the same document. Nothing, and null, are empty objects.
func (o object) parse(raw []byte) object {
	parsed := object{err: o.err}
	if len(raw) > 0 {
		o.fail(json.Unmarshal(raw, &parsed.fields))
	}
	if parsed.fields == nil {
		parsed.fields = map[string]json.RawMessage{}
	}
	return parsed
}

func (o object) fail(err error) {
	if *o.err == nil {
		*o.err = err
	}
}

func (o object) list(key string) (items []json.RawMessage) {
	if raw := o.fields[key]; raw != nil {
		if err := json.Unmarshal(raw, &items); err != nil {
			o.fail(fmt.Errorf("%s: %w", key, err))
		}
	}
	return items
}

func (o object) set(key string, value any) { o.fields[key] = o.encode(value) }

func (o object) append(key string, value any) { o.set(key, append(o.list(key), o.encode(value))) }

// edit changes the object under key, which is made if need be and dropped if it ends up empty.
func (o object) edit(key string, change func(object)) {
	inner := o.parse(o.fields[key])
	change(inner)
	if len(inner.fields) == 0 {
		delete(o.fields, key)
		return
	}
	o.set(key, inner.fields)
}

// encode is compact, with sorted keys, so that its bytes depend on the content alone.
func (o object) encode(value any) json.RawMessage {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	o.fail(encoder.Encode(value))
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func (o object) bytes() ([]byte, error) {
	raw := o.encode(o.fields)
	return raw, *o.err
}

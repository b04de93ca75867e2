package manifest

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// A Config is the little of an image's config that decides anything here.
// v1.ConfigFile would refuse images over fields that do not.
type Config struct {
	OS           string  `json:"os"`
	Architecture string  `json:"architecture"`
	Variant      string  `json:"variant"`
	Runtime      Runtime `json:"config"`
}

// A Runtime is the part of a config that says how a container starts.
type Runtime struct {
	Env, Entrypoint, Cmd []string
	User, WorkingDir     string
	Labels               map[string]string
}

// A Setting sets one field of a [Runtime].
type Setting struct {
	// Field is "Entrypoint", "Cmd", "User" or "WorkingDir"; or "Env" or "Labels", with a Key.
	Field, Key string
	// Value is from [Value]. It is empty to unset the field.
	Value string
}

// Name is how a message or a record refers to the setting: "User", "Env.PATH".
func (s Setting) Name() string { return strings.TrimSuffix(s.Field+"."+s.Key, ".") }

// Value spells a setting's value, as JSON.
func Value[T string | []string](value T) string { return newDocument([]byte("{}")).encode(value) }

// Get returns the Value that a setting's field has now.
func (r Runtime) Get(s Setting) string {
	switch s.Field {
	case "Env":
		for _, variable := range slices.Backward(r.Env) {
			if value, ok := strings.CutPrefix(variable, s.Key+"="); ok {
				return Value(value)
			}
		}
	case "Labels":
		if value, ok := r.Labels[s.Key]; ok {
			return Value(value)
		}
	case "Entrypoint", "Cmd":
		if words := *r.words(s.Field); len(words) > 0 {
			return Value(words)
		}
	default:
		if text := *r.text(s.Field); text != "" {
			return Value(text)
		}
	}
	return ""
}

func (r *Runtime) words(field string) *[]string {
	if field == "Cmd" {
		return &r.Cmd
	}
	return &r.Entrypoint
}

func (r *Runtime) text(field string) *string {
	if field == "User" {
		return &r.User
	}
	return &r.WorkingDir
}

// With returns a copy that has the settings.
func (r Runtime) With(settings ...Setting) (Runtime, error) {
	d := newDocument([]byte("{}"))
	d.set(r, "config")
	for _, s := range settings {
		d.apply(s)
	}
	var config Config
	if d.err != nil {
		return r, d.err
	}
	err := json.Unmarshal([]byte(d.text), &config)
	return config.Runtime, err
}

// apply makes a setting in a config.
func (d *document) apply(s Setting) {
	path := []string{"config", s.Field}
	switch s.Field {
	case "Env":
		d.setVariable(s)
		return
	case "Labels":
		path = append(path, s.Key)
	}
	if s.Value == "" {
		d.delete(path...)
	} else {
		d.set(json.RawMessage(s.Value), path...)
	}
}

// setVariable keeps a variable's place in the list, as a Dockerfile's ENV does.
func (d *document) setVariable(s Setting) {
	var value string
	if err := json.Unmarshal([]byte(s.Value), &value); s.Value != "" && err != nil {
		d.fail("%s: %w", s.Name(), err)
	}
	done := s.Value == ""
	for i, variable := range slices.Backward(members(d.get("config", "Env"))) {
		switch name, _, _ := strings.Cut(variable.value.Str, "="); {
		case name != s.Key:
		case done:
			d.delete("config", "Env", strconv.Itoa(i))
		default:
			d.set(s.Key+"="+value, "config", "Env", strconv.Itoa(i))
			done = true
		}
	}
	if !done {
		d.append(s.Key+"="+value, "config", "Env")
	}
}

// Fields returns a raw config's platform and run-time settings, as JSON by their names: "architecture", "User", "Env.PATH".
func Fields(raw []byte) map[string]string {
	d, fields := newDocument(raw), map[string]string{}
	set := func(name string, value any) {
		if text := d.encode(value); !slices.Contains([]string{"null", `""`, "[]", "{}", "false"}, text) || strings.Contains(name, ".") {
			fields[name] = text
		}
	}
	for _, name := range []string{"os", "architecture", "variant"} {
		set(name, d.get(name).Value())
	}
	for _, field := range members(d.get("config")) {
		if field.key != "Env" && field.key != "Labels" {
			set(field.key, field.value.Value())
			continue
		}
		for _, m := range members(field.value) {
			key, value := m.key, m.value.Str
			if field.key == "Env" {
				key, value, _ = strings.Cut(value, "=")
			}
			set(field.key+"."+key, value)
		}
	}
	return fields
}

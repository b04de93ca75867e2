package rewrite

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/strictyaml"
)

// A Config is an [Action] that changes how a container starts. It adds no layer.
// What is nil stays as it is, and what is empty is unset.
type Config struct {
	// Env has literal values: "$PATH" is not expanded.
	Env      map[string]string
	UnsetEnv []string
	Labels   map[string]string
	// Entrypoint leaves Cmd as it is, unlike in a Dockerfile.
	Entrypoint, Cmd  []string
	User, WorkingDir *string
}

// Validate says what is wrong with c. Its errors match [ErrInvalid].
func (c Config) Validate() error {
	invalid := func(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }
	for _, name := range slices.AppendSeq(slices.Clone(c.UnsetEnv), maps.Keys(c.Env)) {
		if name == "" || strings.ContainsAny(name, "= \t\n\x00") || strings.Contains(c.Env[name], "\x00") {
			return invalid("%q cannot be the name of a variable, or its value has a NUL", name)
		}
		if value := c.Env[name]; slices.Contains(strings.Split(strings.ReplaceAll(value, "${"+name+"}", "$"+name), ":"), "$"+name) {
			return invalid("$%s in the value of %[1]s would not be expanded; spell the whole value out", name)
		}
		if _, set := c.Env[name]; set && slices.Contains(c.UnsetEnv, name) {
			return invalid("the variable %s is both set and unset", name)
		}
	}
	for key := range c.Labels {
		if key == "" || strings.HasPrefix(key, "layerpatch.") {
			return invalid("%q cannot be the name of a label; those that start with layerpatch. are its records", key)
		}
	}
	switch {
	case c.WorkingDir != nil && *c.WorkingDir != "" && !path.IsAbs(*c.WorkingDir):
		return invalid("the working directory %q must be absolute", *c.WorkingDir)
	case len(c.settings()) == 0:
		return invalid("the config sets nothing")
	}
	return nil
}

func (c Config) settings() (settings []manifest.Setting) {
	set := func(field, key, value string) {
		settings = append(settings, manifest.Setting{Field: field, Key: key, Value: value})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		set("Env", name, manifest.Value(c.Env[name]))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.UnsetEnv))) {
		set("Env", name, "")
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		set("Labels", key, manifest.Value(c.Labels[key]))
	}
	// A runtime takes an empty list or text for none, and so does manifest.Runtime.
	given := manifest.Runtime{Entrypoint: c.Entrypoint, Cmd: c.Cmd, User: valueOf(c.User), WorkingDir: valueOf(c.WorkingDir)}
	for _, field := range []struct {
		name  string
		isSet bool
	}{{"Entrypoint", c.Entrypoint != nil}, {"Cmd", c.Cmd != nil}, {"User", c.User != nil}, {"WorkingDir", c.WorkingDir != nil}} {
		if field.isSet {
			set(field.name, "", given.Get(manifest.Setting{Field: field.name}))
		}
	}
	return settings
}

func valueOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

// Apply implements [Action]. The plan finds out which settings the image has already.
func (c Config) Apply(context.Context, Target) (Result, error) {
	if err := c.Validate(); err != nil {
		return Result{}, err
	}
	return Result{Outcome: Applied, Settings: c.settings()}, nil
}

// Fingerprint implements [Action].
func (c Config) Fingerprint() string {
	return action.Fingerprint("config", fmt.Sprintf("%q", c.settings()))
}

// NeedsNoFiles tells a Patcher that it need not read the image's layers for this action.
func (Config) NeedsNoFiles() {}

// configYAML is the key "config" of a rule.
type configYAML struct {
	strictyaml.Position
	Env        map[string]string `yaml:"env"`
	UnsetEnv   []string          `yaml:"unset-env"`
	Labels     map[string]string `yaml:"labels"`
	Entrypoint []string          `yaml:"entrypoint"`
	Cmd        []string          `yaml:"cmd"`
	User       *string           `yaml:"user"`
	WorkingDir *string           `yaml:"workdir"`
}

func buildConfig(r ruleYAML) (Action, error) {
	y := r.Config
	c := Config{Env: y.Env, UnsetEnv: y.UnsetEnv, Labels: y.Labels, User: y.User, WorkingDir: y.WorkingDir}
	if y.Has("entrypoint") {
		c.Entrypoint = append([]string{}, y.Entrypoint...)
	}
	if y.Has("cmd") {
		c.Cmd = append([]string{}, y.Cmd...)
	}
	if err := c.Validate(); err != nil {
		return nil, r.Errorf("config", "%w", err)
	}
	return c, nil
}

package main

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/layerpatch/layerpatch/rewrite"
)

// configFlags are shorthand for rules that change the image's config, one rule for each.
type configFlags struct {
	flags                          *pflag.FlagSet
	env, labels                    []string
	entrypoint, cmd, user, workdir string
}

func (f *configFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set the variable `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.labels, "label", nil, "set the label `KEY=VALUE`; repeatable")
	flags.StringVar(&f.entrypoint, "entrypoint", "", "set the entry point to `PROGRAM`, or to a JSON list of words")
	flags.StringVar(&f.cmd, "cmd", "", "set the command to `WORD`, or to a JSON list of words")
	flags.StringVar(&f.user, "user", "", "run the container as `USER[:GROUP]`")
	flags.StringVar(&f.workdir, "workdir", "", "start the container in `DIR`")
}

// set returns the rules that the flags of a command stand for, or nil if there are none.
func (f *configFlags) set() (*rewrite.Set, error) {
	var rules []rewrite.Rule
	add := func(name string, c rewrite.Config) {
		rules = append(rules, rewrite.Rule{Name: name, Action: c, OnRevision: rewrite.Stack})
	}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--env takes NAME=VALUE, and %s has no value", name)
		}
		add("env-"+name, rewrite.Config{Env: map[string]string{name: value}})
	}
	for _, pair := range f.labels {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--label takes KEY=VALUE, and %s has no value", key)
		}
		add("label-"+key, rewrite.Config{Labels: map[string]string{key: value}})
	}
	entrypoint, err := f.words("entrypoint", f.entrypoint)
	if entrypoint != nil {
		add("entrypoint", rewrite.Config{Entrypoint: entrypoint})
	} else if err != nil {
		return nil, err
	}
	command, err := f.words("cmd", f.cmd)
	if command != nil {
		add("cmd", rewrite.Config{Cmd: command})
	} else if err != nil {
		return nil, err
	}
	if f.given("user") {
		add("user", rewrite.Config{User: &f.user})
	}
	if f.given("workdir") {
		add("workdir", rewrite.Config{WorkingDir: &f.workdir})
	}
	for _, rule := range rules {
		if err := rule.Action.(rewrite.Config).Validate(); err != nil {
			return nil, err
		}
	}
	if rules == nil {
		return nil, nil
	}
	return &rewrite.Set{Rules: rules}, nil
}

func (f *configFlags) given(flag string) bool { return f.flags != nil && f.flags.Changed(flag) }

// words reads a command line as a Dockerfile's exec form has it. It returns nil if the flag was not given.
func (f *configFlags) words(flag, text string) ([]string, error) {
	words := []string{}
	switch {
	case !f.given(flag):
		return nil, nil
	case text == "", json.Unmarshal([]byte(text), &words) == nil && words != nil:
		return words, nil
	case strings.ContainsAny(text, "[ \t"):
		return nil, usagef(`--%s takes one word, or a JSON list such as '["python", "-m", "serve"]'`, flag)
	}
	return []string{text}, nil
}

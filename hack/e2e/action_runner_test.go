//go:build e2e

package e2e

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A stand-in for GitHub's runner, with just what action.yml and the example
// workflow use. Whatever else it meets fails the test.

type step struct {
	ID, If, Uses, Run string
	Dir               string `yaml:"working-directory"`
	Env, With         map[string]string
}

type action struct {
	Inputs  map[string]struct{ Default string }
	Outputs map[string]struct{ Value string }
	Runs    struct{ Steps []step }
}

// A job is one run of a workflow on a fresh machine.
type job struct {
	*lab
	action      string // where the action is checked out
	visibility  string // of the repository
	workspace   string
	temp        string
	caches      string // the repository's caches, a directory for each key
	path        string // its PATH
	installedGo bool
	log         string
}

// newJob starts a job of the repository whose state is kept in repository.
func (l *lab) newJob(t *testing.T, repository string) *job {
	t.Helper()
	action, err := filepath.Abs(checkout)
	must(t, err)
	j := &job{lab: l, action: action, path: os.Getenv("PATH"), visibility: "private", workspace: t.TempDir(), temp: repository + "/temp", caches: repository + "/caches"}
	must(t, os.RemoveAll(j.temp))
	writeFile(t, j.temp+"/summary", "")
	return j
}

// use runs the action, and returns its outputs.
func (j *job) use(t *testing.T, with map[string]string, env ...string) (outputs map[string]string, ok bool) {
	t.Helper()
	action := readYAML[action](t, "action.yml")
	values := map[string]string{"github.event.repository.visibility": j.visibility}
	for name, input := range action.Inputs {
		values["inputs."+name] = input.Default
	}
	for name, value := range with {
		if _, known := action.Inputs[name]; !known {
			t.Fatalf("the action has no input %s", name)
		}
		values["inputs."+name] = value
	}
	ok = j.steps(t, action.Runs.Steps, values, env)
	outputs = map[string]string{}
	for name, output := range action.Outputs {
		outputs[name] = expand(output.Value, values)
	}
	return outputs, ok
}

// steps runs steps, adds their outputs to values, and says whether all succeeded.
func (j *job) steps(t *testing.T, steps []step, values map[string]string, env []string) bool {
	t.Helper()
	succeeded := true
	for _, s := range steps {
		if !holds(t, s.If, values, succeeded) {
			continue
		}
		with, env := map[string]string{}, slices.Clone(env)
		for name, value := range s.With {
			with[name] = expand(value, values)
		}
		for name, value := range s.Env {
			env = append(env, name+"="+expand(value, values))
		}
		outputs, ok := map[string]string{}, true
		switch uses, _, _ := strings.Cut(s.Uses, "@"); uses {
		case "":
			outputs, ok = j.shell(t, s.Run, expand(s.Dir, values), env)
		case "./tools/layerpatch":
			outputs, ok = j.use(t, with, env...)
		case "actions/checkout":
		case "actions/setup-go":
			j.path, j.installedGo = pathWithout("layerpatch"), true
		case "actions/cache/restore":
			outputs = j.restore(t, with)
		case "actions/cache/save":
			must(t, os.MkdirAll(j.caches, 0o755))
			must(t, os.Mkdir(filepath.Join(j.caches, with["key"]), 0o755)) // a key is written once
			j.tool(t, "tar", "-cPf", filepath.Join(j.caches, with["key"], "tar"), with["path"]).ok(t)
		default:
			t.Fatalf("a step uses %s", s.Uses)
		}
		succeeded = succeeded && ok
		for name, value := range outputs {
			values["steps."+s.ID+".outputs."+name] = value
		}
	}
	return succeeded
}

func (j *job) shell(t *testing.T, script, dir string, env []string) (outputs map[string]string, ok bool) {
	t.Helper()
	if expression.MatchString(script) {
		t.Fatalf("a value becomes shell text in %q", script)
	}
	file := j.temp + "/output"
	writeFile(t, file, "")
	cmd := j.command(t, "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir = filepath.Join(j.workspace, dir)
	cmd.Env = slices.Concat(cmd.Env, env, []string{
		"GITHUB_ACTION_PATH=" + j.action, "GITHUB_OUTPUT=" + file, "GITHUB_STEP_SUMMARY=" + j.temp + "/summary",
		"PATH=" + j.path, "RUNNER_TEMP=" + j.temp, "RUNNER_OS=Linux", "RUNNER_ARCH=X64",
	})
	r := run(t, cmd)
	j.log += r.stdout + r.stderr

	outputs = map[string]string{}
	for rest := readFile(t, file); rest != ""; {
		var head string
		head, rest, _ = strings.Cut(rest, "\n")
		name, end, found := strings.Cut(head, "<<")
		if !found {
			t.Fatalf("a stray line among the outputs: %q", head)
		}
		outputs[name], rest, _ = strings.Cut(rest, "\n"+end+"\n")
	}
	return outputs, r.code == 0
}

// restore takes the entry with the very key, or else the newest that starts with the restore key.
func (j *job) restore(t *testing.T, with map[string]string) map[string]string {
	t.Helper()
	entries, err := filepath.Glob(filepath.Join(j.caches, cmp.Or(with["restore-keys"], with["key"])+"*"))
	must(t, err)
	if len(entries) == 0 {
		return nil
	}
	newest, _, _ := strings.Cut(j.tool(t, "ls", append([]string{"-dt"}, entries...)...).ok(t), "\n")
	j.tool(t, "tar", "-xPf", newest+"/tar", with["path"]).ok(t)
	outputs := map[string]string{"cache-matched-key": filepath.Base(newest), "cache-hit": "false"}
	if filepath.Base(newest) == with["key"] {
		outputs["cache-hit"] = "true"
	}
	return outputs
}

var expression = regexp.MustCompile(`\$\{\{(.*?)\}\}`)

func expand(text string, values map[string]string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string { return values[strings.Trim(match, "${ }")] })
}

// holds evaluates comparisons and always(), joined by &&.
func holds(t *testing.T, condition string, values map[string]string, succeeded bool) bool {
	t.Helper()
	condition, always := strings.CutPrefix(condition, "always() && ")
	if condition == "" {
		return succeeded
	}
	operands := maps.Clone(values)
	for term := range strings.SplitSeq(condition, " && ") {
		words := strings.Fields(term)
		if len(words) != 3 || words[1] != "==" && words[1] != "!=" {
			t.Fatalf("cannot evaluate %q", term)
		}
		if literal, ok := strings.CutPrefix(words[2], "'"); ok {
			operands[words[2]] = strings.TrimSuffix(literal, "'")
		}
		if (operands[words[0]] == operands[words[2]]) != (words[1] == "==") {
			return false
		}
	}
	return succeeded || always
}

// commands returns the lines of the log that the runner would obey.
func (j *job) commands() (obeyed []string) {
	resume := ""
	for line := range strings.Lines(strings.ReplaceAll(j.log, "\r", "\n")) {
		line = strings.TrimSpace(line)
		switch token, stops := strings.CutPrefix(line, "::stop-commands::"); {
		case resume != "":
			if line == resume {
				resume = ""
			}
		case stops:
			resume = "::" + token + "::"
		case strings.HasPrefix(line, "::") || strings.Contains(line, "##["):
			obeyed = append(obeyed, line)
		}
	}
	if resume != "" {
		obeyed = append(obeyed, "commands were stopped and never resumed")
	}
	return obeyed
}

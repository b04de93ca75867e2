package rewrite

import (
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/layerpatch/layerpatch/internal/action/actiontest"
)

const (
	oneHunk    = "@@ -1,2 +1,2 @@\n a\n-x=1\n+x=2\n"
	simpleDiff = "--- a/m.py\n+++ b/m.py\n" + oneHunk
)

func setWith(rule string) string { return "version: 1\nrules:\n  - {name: r, " + rule + "}\n" }

func TestLoadNamesAndOrdersRules(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"fix.v2.diff":               "Subject: [PATCH v2] Fix\n it\n\n" + simpleDiff,
		"d/b.PATCH":                 simpleDiff,
		"d/a.diff":                  simpleDiff,
		"d/README":                  "no diff",
		"d/0000-cover-letter.patch": "no diff",
		"all.YML":                   "version: 1\ninclude: [torch, sub/base.yaml, ./sub/base.yaml, d]\n",
		"sub/base.yaml":             "include: [torch]\n" + setWith("diff: ../fix.v2.diff"),
	})
	for source, want := range map[string]string{
		"-":           "stdin: stdin",
		"fix.v2.diff": "fix.v2: fix.v2 (Fix it)",
		"d":           "d: a b",
		"all.YML":     "all: idempotent-registration cached-hash-pickle r (Fix it) a b",
	} {
		set, err := Load(source, LoadOptions{Dir: dir, Stdin: strings.NewReader(simpleDiff)})
		must(t, err)
		words := []string{set.Name + ":"}
		for _, rule := range set.Rules {
			words = append(words, rule.Name)
			if rule.Reason != "" && rule.Package == "" {
				words = append(words, "("+rule.Reason+")")
			}
		}
		if got := strings.Join(words, " "); got != want {
			t.Errorf("Load(%q) = %s, want %s", source, got, want)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"empty/README": "",
		"bad.diff":     oneHunk,
		"bad.yaml":     setWith("diff: bad.diff"),
		"a.yaml":       "version: 1\ninclude: [b.yaml]\n",
		"b.yaml":       "version: 1\ninclude: [a.yaml]\n",
		"twice.yaml":   setWith("delete: /a") + "  - {name: r, delete: /b}\n",
		"range.yaml":   setWith("delete: a, package: p, versions: '2.8a0'"),
		"big.yaml":     strings.Repeat("#", MaxSetSize+1),
	})
	for source, want := range map[string]string{
		"nothing":                          "file does not exist",
		"-":                                "no standard input",
		"https://me:pw@x.example/fix.diff": "only a wheel can be given by its URL",
		"https://x.example/a-1-py3-none-any.whl?token=pw": "needs its hash",
		"git+https://pw@x.example/a":                      "pip wheel --no-deps 'git+https://x.example/a'",
		"empty":                                           "has no *.diff",
		"bad.yaml":                                        "bad.diff: line 1: a hunk",
		"a.yaml":                                          "a.yaml includes itself",
		"twice.yaml":                                      `twice.yaml:4: two different rules are named "r"`,
		"range.yaml":                                      "range.yaml:3: version range",
		"big.yaml":                                        "larger than 4 MiB",
	} {
		if _, err := Load(source, LoadOptions{Dir: dir}); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%q) = %v, want %s", source, err, want)
		}
	}
}

// Each of these differs from the others in something that affects edits.
var validRules = []string{
	"diff: a.diff, reverse: true", "config: {env: {A: 1}}", "config: {env: {A: ''}}", "config: {unset-env: [A]}", "config: {labels: {A: 1}}",
	"config: {entrypoint: []}", "config: {cmd: []}", "config: {cmd: [a, b]}", "config: {user: 1000}", "config: {workdir: /app}",
	"diff: a.diff", "diff: b.diff", "diff: a.diff, fuzz: 1", "diff: a.diff, exclude: ['*.cu']",
	"diff: a.diff, package: p, reason: why, link: where", "diff: a.diff, package: q", "diff: a.diff, package: p, versions: 2.10",
	"replace: {file: /f, old: a, new: b}", "replace: {file: /f, old: a, new: b, count: 2}", "replace: {file: /f, old: a, new: c}",
	"add: {file: /f, content: ''}", "add: {file: /f, from: a.diff}", "add: {file: /f, content: '', mode: 0755}",
	"add: {file: /f, content: '', overwrite: true}", "delete: /f", "delete: f, package: p",
	"install: [a==1]", "install: [a==2]", "install: [a==1], no-deps: true", "install: [a==1], python: /opt/venv", "install: [a==1], uninstall: [b]", "uninstall: [a]",
}

func loadText(t *testing.T, text string) (*Set, error) {
	t.Helper()
	dir := writeFiles(t, map[string]string{"set.yaml": text, "a.diff": simpleDiff, "b.diff": strings.Replace(simpleDiff, "x=2", "x=3", 1)})
	return Load("set.yaml", LoadOptions{Dir: dir})
}

func TestFingerprintCoversWhatAffectsEdits(t *testing.T) {
	seen := map[string]string{}
	for _, rule := range validRules {
		set, err := loadText(t, setWith(rule))
		must(t, err)
		if other, ok := seen[set.Fingerprint()]; ok && !strings.Contains(rule, "fuzz") {
			t.Errorf("%q and %q have one fingerprint", rule, other)
		}
		seen[set.Fingerprint()] = rule
	}
}

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../schema/patchset.json")
	must(t, err)
	return schema
}

func TestSchemaAndLoaderAcceptTheSame(t *testing.T) {
	cases := map[string]bool{
		"version: 1\ninclude: [torch]\nrules:\n": true,
		"version: 2\ninclude: [torch]\n":         false,
		"version: 1\ninclude: ['-']\n":           false,
		"version: 1\nrules: []\n":                false,
	}
	for _, rule := range validRules {
		cases[setWith(rule)] = true
	}
	for _, rule := range []string{
		"reason: none", "diff: a.diff, delete: /f", "diff: a.diff, fuzz: -1", "diff: a.diff, fuz: 1", "delete: /f, fuzz: 1",
		"delete: f", "delete: /f, package: p", "delete: /a/../f", "delete: /f, versions: '1'", "delete: f, package: p>=2",
		"replace: {file: /f, old: a, new: ''}", "replace: {file: /f, old: a, new: b, count: 0}", "replace: {file: f, old: a, new: b}",
		"config: {}", "config: {env: [A=1]}", "config: {env: {A=B: 1}}", "config: {workdir: app}", "config: {labels: {layerpatch.patches: x}}", "delete: /f, reverse: true",
		"install: []", "install: a", "install: [a], package: a", "install: [a], diff: a.diff", "uninstall: [a==1]", "uninstall: [a], python: python3", "delete: /f, no-deps: true",
		"add: {file: /f}", "add: {file: /f, content: a, from: a.diff}", "add: {file: /f, content: a, mode: rwx}",
	} {
		cases[setWith(rule)] = false
	}
	schema := compileSchema(t)
	for text, valid := range cases {
		var doc any
		must(t, yaml.Unmarshal([]byte(text), &doc))
		_, loadErr := loadText(t, text)
		if schemaErr := schema.Validate(doc); (loadErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nloader: %v\nschema: %v", text, loadErr, schemaErr)
		}
	}
}

func TestSchemaAndLoaderHaveTheSameKeys(t *testing.T) {
	root := compileSchema(t)
	rule := root.Properties["rules"].Items2020.Ref
	for schema, typ := range map[*jsonschema.Schema]reflect.Type{
		root:                           reflect.TypeFor[setYAML](),
		rule:                           reflect.TypeFor[ruleYAML](),
		rule.Properties["replace"].Ref: reflect.TypeFor[replaceYAML](),
		rule.Properties["config"].Ref:  reflect.TypeFor[configYAML](),
		rule.Properties["add"].Ref:     reflect.TypeFor[addYAML](),
	} {
		want, got := map[string]bool{}, map[string]bool{}
		for field := range typ.Fields() {
			if key, required := strings.CutSuffix(field.Tag.Get("yaml"), ",required"); key != "" {
				want[key] = required
			}
		}
		for key := range schema.Properties {
			got[key] = slices.Contains(schema.Required, key)
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: the schema has %v, the loader %v", typ, got, want)
		}
	}
}

func TestLoadOptionsReachDiffsInSets(t *testing.T) {
	dir := writeFiles(t, map[string]string{"a.diff": strings.ReplaceAll(simpleDiff, ",2", ",3") + " c\n", "s.yaml": setWith("diff: a.diff, exclude: [docs]")})
	set, err := Load(dir+string(os.PathSeparator)+"s.yaml", LoadOptions{Dir: "elsewhere", Fuzz: 2, Exclude: []string{"*.cu"}})
	must(t, err)
	d := set.Rules[0].Action.(*Diff)
	if !d.diff.Excludes("k.cu") || !d.diff.Excludes("docs/a.md") {
		t.Error("a glob is lost")
	}
	if _, result := actiontest.Run(t, d, fstest.MapFS{"m.py": {Data: []byte("b\nx=1\nc\n")}}); result.Outcome != Applied {
		t.Errorf("the fuzz is lost: %s", result.Detail)
	}
}

package mirror

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/layerpatch/layerpatch/store"
)

const configHead = "version: 1\nmirrors:\n  - from: pytorch/pytorch\n    to: registry.example/ml/pytorch\n"

// configWith has more keys on line 5.
func configWith(keys string) string { return configHead + "    " + keys + "\n" }

func configFrom(from string) string { return strings.Replace(configHead, "pytorch/pytorch", from, 1) }

func loadText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return Load(path, nil)
}

// mistakes maps a config to its error. The schema sees them all, but for those that it is marked as blind to.
var mistakes = map[string]struct {
	want  string
	blind bool
}{
	"version: 2\nfuture: true\n":                     {want: `:1: "version": this layerpatch reads version 1`},
	"version: 1\nmirrors: []\n":                      {want: `:2: "mirrors" is empty`},
	"version: 1\nmirrors:\n  - from: a/b\n":          {want: `:3: the key "to" is missing`},
	"version: 1\nmirrors: [{from: a/b, to: ml/app}]": {want: `:2: "to" must start with its registry`},
	"version: 1\nmirrors: [{from: a/b, to: r.test}]": {want: `:2: "to" must start with its registry`},
	configFrom("pytorch/pytorch:2.10"):               {want: `:3: "from": want REGISTRY/NAME`},
	configFrom("https://docker.io/pytorch/pytorch"):  {want: `:3: "from": want REGISTRY/NAME`},
	configFrom("docker.io/PyTorch"):                  {want: `:3: "from": want REGISTRY/NAME`},
	configFrom("me:hunter2@docker.io/a/b"):           {want: `:3: credentials do not belong`},
	configFrom("https://me:hunter2@docker.io/a/b"):   {want: `:3: credentials do not belong`},
	configFrom("hunter2@docker.io/a/b"):              {want: `:3: "from": credentials do not belong`},
	configFrom("me:hunter2"):                         {want: `:3: "from": want REGISTRY/NAME`},
	configFrom("Registry.Example/ml/pytorch"):        {want: `:4: "from" and "to" are one repository`, blind: true},
	configWith("password: hunter2"):                  {want: `:5: unknown key "password"`},
	configWith("patches: []"):                        {want: `:5: "patches" is empty`},
	configWith("patches: [absent.diff]"):             {want: `:5: .*absent.diff`, blind: true},
	configWith("patches: ['-']"):                     {want: `:5: there is no standard input`},
	configWith("skip: [cached-hash]"):                {want: `:5: .*did you mean cached-hash-pickle`, blind: true},
	configWith("platforms:"):                         {want: `:5: "platforms" is empty`},
	configWith("platforms: [amd64]"):                 {want: `:5: .*a platform is OS/ARCH`},
	configWith("platforms: ['linux/a,linux/b']"):     {want: `:5: .*a platform is OS/ARCH`},
	configWith("to-tag: '{{.Tag}}'"):                 {want: `:5: .*does not make a tag`},
	configWith("to-tag: ''"):                         {want: `:5: .*does not make a tag`},
	configWith("tags: [1, 2]"):                       {want: `:5: "tags" must be a mapping, with keys such as "list"`},
	configWith("tags:\n      list:\n      # - 1"):    {want: `:6: "list" is empty`},
	configWith("tags: {include: []}"):                {want: `:5: "include" is empty`},
	configWith("tags: {versions: ''}"):               {want: `:5: "versions" is empty`},
	configWith("tags: {list: ['2.*']}"):              {want: `:5: .*is not a tag`},
	configWith("tags: {include: ['*-runtime']}"):     {want: `:5: .*error parsing regexp`, blind: true},
	configWith("tags: {versions: '^2.4'}"):           {want: `:5: version range`, blind: true},
	configWith("tags: {newest: 0}"):                  {want: `:5: "newest" is a number`},
	configWith("tags: {list: [a, b], exclude: [a]}"): {want: `:5: "exclude" does not apply`, blind: true},
}

func TestMistakesAreToldWithTheirLineAndNoPassword(t *testing.T) {
	for text, mistake := range mistakes {
		_, err := loadText(t, text)
		if !errors.Is(err, ErrConfig) || !regexp.MustCompile(`m\.yaml`+mistake.want).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, mistake.want)
		}
	}
}

func TestASyntaxErrorQuotesNoPassword(t *testing.T) {
	_, err := parse("m.yaml", []byte(configFrom("me:hunter2@docker.io/a/b: oops")))
	equal(t, "error", fmt.Sprint(err), "m.yaml:3: "+errCredentials.Error())
}

func TestAConfigMeansTheSameHoweverItWasSaved(t *testing.T) {
	text := configWith("tags:\n      list:\n        - 2.10\n        - 1e3")
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + strings.ReplaceAll(text, "\n", " \n\n")} {
		config, err := loadText(t, saved)
		must(t, err)
		if got := config.entries[0].Tags.List; !slices.Equal(got, []tagName{"2.10", "1e3"}) {
			t.Errorf("%q: list = %q", saved, got)
		}
	}
}

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../schema/mirror.json")
	must(t, err)
	return schema
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	schema := compileSchema(t)
	validate := func(text string) error {
		var doc any
		must(t, yaml.Unmarshal([]byte(text), &doc))
		return schema.Validate(doc)
	}
	example, err := os.ReadFile("../../examples/mirror.yaml")
	must(t, err)
	page, err := os.ReadFile("../../docs/mirroring.md")
	must(t, err)
	documented := regexp.MustCompile("(?s)```yaml(.*?)```").FindSubmatch(page)[1]
	for _, text := range []string{string(example), string(documented), configVersion1, configFrom("docker://localhost:5000/a__b/c")} {
		if _, err := loadText(t, text); err != nil || validate(text) != nil {
			t.Errorf("%s\nloader: %v\nschema: %v", text, err, validate(text))
		}
	}
	for text, mistake := range mistakes {
		equal(t, "the schema accepts "+text, validate(text) == nil, mistake.blind)
	}
}

func TestTheSchemaHasTheLoadersKeys(t *testing.T) {
	top := compileSchema(t)
	item := top.Properties["mirrors"].Items2020.Ref
	for schema, format := range map[*jsonschema.Schema]any{top: configFile{}, item: entry{}, item.Properties["tags"].Ref: selection{}} {
		var keys []string
		for field := range reflect.TypeOf(format).Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" {
				keys = append(keys, key)
			}
		}
		equal(t, "keys", strings.Join(slices.Sorted(maps.Keys(schema.Properties)), " "), strings.Join(distinct(keys), " "))
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(configVersion1, "2.10.0-cuda12")
	for text := range mistakes {
		f.Add(text, "v1")
	}
	located := regexp.MustCompile(`^m\.yaml:\d+: `)
	f.Fuzz(func(t *testing.T, text, tag string) {
		entries, err := parse("m.yaml", []byte(text))
		if err != nil && !located.MatchString(err.Error()) {
			t.Fatalf("an error without a line: %v", err)
		}
		for _, e := range entries {
			for _, planned := range withStatus(e.plan(t.Context(), func() ([]string, error) { return []string{tag, "1.0"}, nil }), Pending) {
				for _, name := range []string{planned.Source(), planned.Destination()} {
					if ref, err := store.ParseRef("docker://" + name); err != nil || ref.Name.Name() != name {
						t.Fatalf("%q is not an image's name: %v", name, err)
					}
				}
			}
		}
	})
}

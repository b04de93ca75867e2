package strictyaml

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

type config struct {
	Position
	Name    string     `yaml:"name,required"`
	Jobs    int        `yaml:"jobs"`
	Force   bool       `yaml:"force"`
	Tags    []string   `yaml:"tags"`
	Address netip.Addr `yaml:"address"`
	Items   []*config  `yaml:"items"`
}

func TestScalarsKeepTheirSpellingHoweverTheFileIsSaved(t *testing.T) {
	const text = `---
name: |
  two
  lines
jobs: 010
force: True
address: 127.0.0.1
tags: [2.10, 0755, no, null, 1e3, ""]
items:
  - &first {name: a, jobs: 1}
  - {<<: *first, jobs: 2}
---
`
	const want = `"two\nlines\n" 10 true 127.0.0.1 ["2.10" "0755" "no" "null" "1e3" ""] a 2`
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		var c config
		if err := Decode("f", []byte(saved), &c); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%q %d %v %s %q %s %d", c.Name, c.Jobs, c.Force, c.Address, c.Tags, c.Items[1].Name, c.Items[1].Jobs); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if got := c.Errorf("jobs", "too many").Error(); got != "f:5: too many" {
			t.Errorf("got %s", got)
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":              "f:1: the file is empty",
		"- a\n":                    "f:1: the file must be a mapping",
		"jobs: 1\n":                `f:1: the key "name" is missing`,
		"name: a\ntgas: []\n":      `f:2: unknown key "tgas"; did you mean "tags"?`,
		"name: a\nplatforms: []\n": "the keys here are name, jobs",
		"name: a\nname: b\n":       `f:2: the key "name" is already on line 1`,
		"name: a\n---\nname: b\n":  "f:3: a second YAML document",
		"name:\njobs: 1\n":         `f:1: "name" has no value`,
		"name: [a]\n":              `f:1: "name" must be a single value`,
		"name: a\ntags: b\n":       `f:2: "tags" must be a list`,
		"name: a\njobs: 1.5\n":     `f:2: "jobs": "1.5" is not a whole number`,
		"name: a\nforce: maybe\n":  "f:2: \"force\": \"maybe\" is neither",
		"name: a\naddress: b\n":    `f:2: "address": ParseAddr`,
		"name: !=2.4\n":            "put the value in quotes",
		"name: >=2.4\n":            "put the value in quotes",
		"name: a\ntags: [*.cu]\n":  "put the value in quotes",
		"name: a\nitems:\n\t- b\n": "indent with spaces",
		"name: &a " + strings.Repeat("x", 1<<20) + "\ntags: [" + strings.Repeat("*a, ", 16) + "]": "f:1: with its aliases expanded",

		"&a {name: a, items: [*a, *a]}":  "f:1: the aliases are circular",
		"&a {name: a, <<: [*a, *a, *a]}": "f:1: the aliases are circular",
	} {
		if err := Decode("f", []byte(text), new(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q) = %v, want %s", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("name: a\ntags: [b]\nitems:\n  - &x {name: c, jobs: 1}\n  - <<: *x\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var c config
		if err := Decode("f", data, &c); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Fatalf("the error lacks the file: %v", err)
		} else if err == nil && !c.Has("name") {
			t.Fatal("a required key is missing")
		}
	})
}

package rewrite

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/strictyaml"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// These types are the YAML format, which schema/patchset.json also describes.
type (
	setYAML struct {
		strictyaml.Position
		Version int        `yaml:"version,required"`
		Name    string     `yaml:"name"`
		Include []string   `yaml:"include"`
		Rules   []ruleYAML `yaml:"rules"`
	}
	ruleYAML struct {
		strictyaml.Position
		Name     string       `yaml:"name,required"`
		Reason   string       `yaml:"reason"`
		Link     string       `yaml:"link"`
		Package  string       `yaml:"package"`
		Versions string       `yaml:"versions"`
		Diff     string       `yaml:"diff"`
		Fuzz     int          `yaml:"fuzz"`
		Exclude  []string     `yaml:"exclude"`
		JIT      []string     `yaml:"jit"`
		Reverse  bool         `yaml:"reverse"`
		Config   *configYAML  `yaml:"config"`
		Replace  *replaceYAML `yaml:"replace"`
		Add      *addYAML     `yaml:"add"`
		Delete   string       `yaml:"delete"`

		Sync         string   `yaml:"sync"`
		KeepBinaries bool     `yaml:"keep-binaries"`
		Install      []string `yaml:"install"`
		Uninstall    []string `yaml:"uninstall"`
		Python       string   `yaml:"python"`
		NoDeps       bool     `yaml:"no-deps"`
	}
	replaceYAML struct {
		strictyaml.Position
		File  string `yaml:"file,required"`
		Old   string `yaml:"old,required"`
		New   string `yaml:"new,required"`
		Count int    `yaml:"count"`
	}
	addYAML struct {
		strictyaml.Position
		File      string `yaml:"file,required"`
		Content   string `yaml:"content"`
		From      string `yaml:"from"`
		Mode      string `yaml:"mode"`
		Overwrite bool   `yaml:"overwrite"`
	}
)

func (l *loader) patchSet(name string) (*Set, error) {
	key, err := filepath.Abs(name)
	if err == nil {
		key, err = filepath.EvalSymlinks(key)
	}
	if err != nil {
		return nil, err
	}
	if set, seen := l.sets[key]; set != nil {
		return set, nil
	} else if seen {
		return nil, fmt.Errorf("%s includes itself", name)
	}
	l.sets[key] = nil

	data, err := readUserFile(name, MaxSetSize)
	if err != nil {
		return nil, err
	}
	var doc setYAML
	if err := strictyaml.Decode(name, data, &doc); err != nil {
		return nil, err
	}
	l.sets[key], err = l.buildSet(doc, name)
	return l.sets[key], err
}

func (l *loader) buildSet(doc setYAML, name string) (*Set, error) {
	if doc.Version != 1 {
		return nil, doc.Errorf("version", "version %d is unknown; this layerpatch reads version 1", doc.Version)
	}
	set, dir := &Set{Name: cmp.Or(doc.Name, stem(name))}, filepath.Dir(name)
	for _, source := range doc.Include {
		if source == "-" {
			return nil, doc.Errorf("include", "standard input cannot be included")
		}
		included, err := l.load(source, dir)
		if err == nil {
			err = set.add(included.Rules...)
		}
		if err != nil {
			return nil, doc.Errorf("include", "include: %w", err)
		}
	}
	for _, r := range doc.Rules {
		rule, err := l.buildRule(r, dir)
		if err != nil {
			return nil, err
		}
		if err := set.add(rule); err != nil {
			return nil, r.Errorf("name", "%w", err)
		}
	}
	if len(set.Rules) == 0 {
		return nil, doc.Errorf("rules", "the set has no rules and includes none")
	}
	return set, nil
}

func (l *loader) buildRule(r ruleYAML, dir string) (Rule, error) {
	versions, err := ParseRange(r.Versions)
	switch {
	case err != nil:
		return Rule{}, r.Errorf("versions", "%w", err)
	case strings.TrimSpace(r.Name) == "":
		return Rule{}, r.Errorf("name", "the rule's name is empty")
	case r.Has("package") && !pyspec.ValidName(r.Package):
		return Rule{}, r.Errorf("package", `%q is not a package's name, like vllm; any range of versions goes under "versions"`, r.Package)
	case r.Has("versions") && !r.Has("package"):
		return Rule{}, r.Errorf("versions", `"versions" needs a "package"`)
	}
	rule := Rule{
		Name:     r.Name,
		Reason:   strings.TrimSpace(r.Reason),
		Link:     r.Link,
		Package:  pyspec.Normalize(r.Package),
		Versions: versions,
	}
	rule.Action, err = l.buildAction(r, dir)
	if r.Has(r.packagesKey()) {
		rule.OnRevision = Stack
	}
	if d, ok := rule.Action.(*Diff); ok {
		rule.Reason = cmp.Or(rule.Reason, d.diff.Subject())
	}
	if r.Has("sync") {
		rule.OnRevision = Replace
	}
	return rule, err
}

func (l *loader) buildAction(r ruleYAML, dir string) (Action, error) {
	action, err := r.OneOf("diff", "replace", "add", "delete", "sync", "config", r.packagesKey())
	if err != nil {
		return nil, err
	}
	for _, option := range [][]string{
		{"fuzz", "diff"},
		{"reverse", "diff"},
		{"exclude", "diff", "sync"},
		{"jit", "diff", "sync"},
		{"keep-binaries", "sync"},
		{"python", "install", "uninstall"},
		{"no-deps", "install", "uninstall"},
	} {
		if key, actions := option[0], option[1:]; r.Has(key) && !slices.Contains(actions, action) {
			return nil, r.Errorf(key, `%q goes only with "%s"`, key, strings.Join(actions, `" or "`))
		}
	}
	switch action {
	case "sync":
		return l.buildSync(r, dir)
	case "diff":
		return l.buildDiff(r, dir)
	case r.packagesKey():
		return l.buildPackages(r, dir)
	case "replace":
		return buildReplace(r)
	case "config":
		return buildConfig(r)
	case "add":
		return buildAdd(r, dir)
	}
	file, err := r.targetPath(r.Position, "delete", r.Delete)
	return deleteFile{file}, err
}

func (l *loader) buildDiff(r ruleYAML, dir string) (Action, error) {
	if strings.Contains(r.Diff, "\n") {
		return nil, r.Errorf("diff", `"diff" takes the name of a file beside the set, not the diff's text`)
	}
	set, err := l.diffFile(resolve(dir, r.Diff))
	if err != nil {
		return nil, r.Errorf("diff", "%w", err)
	}
	d, err := set.Rules[0].Action.(*Diff).excluding(r.Exclude)
	switch {
	case err != nil:
		return nil, r.Errorf("exclude", "%w", err)
	case r.Fuzz < 0:
		return nil, r.Errorf("fuzz", "the fuzz cannot be negative")
	case r.Has("fuzz"):
		d = d.WithFuzz(r.Fuzz)
	}
	if d, err = d.WithJIT(r.JIT...); err != nil {
		return nil, r.Errorf("jit", "%w", err)
	}
	if r.Reverse {
		return d.Reverse(), nil
	}
	return d, nil
}

func buildReplace(r ruleYAML) (Action, error) {
	y := r.Replace
	from, to := unidiff.ToLF(y.Old), unidiff.ToLF(y.New)
	switch {
	case from == "":
		return nil, y.Errorf("old", `"old" is empty`)
	case to == "":
		return nil, y.Errorf("new", `"new" is empty, so nothing would show that the fix is in; to remove text, put a neighbouring line in both "old" and "new"`)
	case from == to:
		return nil, y.Errorf("new", `"old" and "new" are the same`)
	case y.Has("count") && y.Count < 1:
		return nil, y.Errorf("count", `"count" must be at least 1`)
	}
	file, err := r.targetPath(y.Position, "file", y.File)
	return replaceText{file, from, to, max(y.Count, 1)}, err
}

func buildAdd(r ruleYAML, dir string) (Action, error) {
	y := r.Add
	source, err := y.OneOf("content", "from")
	if err != nil {
		return nil, err
	}
	add := addFile{content: y.Content, overwrite: y.Overwrite}
	if y.Has("mode") {
		mode, err := strconv.ParseUint(strings.TrimPrefix(y.Mode, "0o"), 8, 9)
		if err != nil || mode < 0o100 {
			return nil, y.Errorf("mode", "the mode %q is not octal permissions like 0644 or 0755", y.Mode)
		}
		add.mode = fs.FileMode(mode)
	}
	if add.file, err = r.targetPath(y.Position, "file", y.File); err != nil || source == "content" {
		return add, err
	}
	from := resolve(dir, y.From)
	if info, err := os.Stat(from); err == nil && info.IsDir() && y.From != "" {
		entries, err := readDir(from, add.file, add.mode)
		if err != nil {
			return nil, y.Errorf("from", "%w", err)
		}
		return addDir{entries, add.overwrite}, nil
	}
	data, err := readUserFile(from, MaxFileSize)
	if err != nil {
		return nil, y.Errorf("from", "%w", err)
	}
	add.content = string(data)
	return add, nil
}

// targetPath returns the path in the target's tree, which is the root directory
// for a rule with no package.
func (r ruleYAML) targetPath(at strictyaml.Position, key, name string) (string, error) {
	switch absolute := strings.HasPrefix(name, "/"); {
	case name == "":
		return "", at.Errorf(key, "the path is empty")
	case absolute && r.Package != "":
		return "", at.Errorf(key, `in a rule with a "package", a path starts at site-packages, like vllm/config.py; %q is absolute`, name)
	case !absolute && r.Package == "":
		return "", at.Errorf(key, `the path %q must be absolute, or the rule needs a "package"`, name)
	}
	clean, err := unidiff.CleanPath(name)
	if err != nil {
		return "", at.Errorf(key, "%w", err)
	}
	return clean, nil
}

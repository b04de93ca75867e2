package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/strictyaml"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// Limits, in bytes.
const (
	MaxDiffSize = unidiff.MaxSize
	MaxFileSize = action.MaxFileSize // a file to patch, which takes up to 32 times that in memory, or to add
	MaxSetSize  = strictyaml.MaxSize // a patch set's YAML
)

// LoadOptions are the settings of [Load]. Fuzz, Exclude and JIT apply to every diff,
// also in a patch set, where a rule's own fuzz wins and its globs are added.
type LoadOptions struct {
	Stdin   io.Reader // what "-" reads
	Fuzz    int       // see [Diff.WithFuzz]
	Exclude []string  // see [Diff.Excludes]
	JIT     []string  // see [Diff.WithJIT]
	// KeepBinaries, Exclude and JIT also apply to every "sync" rule; see [SyncOptions].
	KeepBinaries bool
	// Packages apply to every rule that installs or uninstalls, unless its own keys say otherwise.
	Packages PackageOptions
	Dir      string // the base of a relative source; by default the working directory
}

// Load returns the set that source names:
//
//   - "torch", the built-in set;
//   - "-", a diff on opts.Stdin, whose rule is named "stdin";
//   - a patch set, if the name ends in .yaml or .yml;
//   - a directory, with a rule for each *.diff and *.patch in it, in name order;
//   - a wheel, a requirements or lock file, or a scanner's report; see [NamesPackages];
//   - or else a diff, whose rule is named after the file.
//
// Its errors match [ErrInvalid].
func Load(source string, opts LoadOptions) (*Set, error) {
	l := loader{opts: opts, sets: map[string]*Set{}}
	set, err := l.load(source, opts.Dir)
	if err != nil {
		return nil, invalidError{err}
	}
	return set, nil
}

// Fingerprint changes when the set could make other edits, or record them under
// other names. Reasons, links and the way its files were saved do not count.
func (s *Set) Fingerprint() string {
	parts := []any{s.Name}
	for _, rule := range s.Rules {
		parts = append(parts, rule.fingerprint())
	}
	return action.Fingerprint(parts...)
}

func (r Rule) fingerprint() string {
	if r.Action == nil {
		return r.Name
	}
	return action.Fingerprint(r.Name, r.Package, strings.Join(r.Also, " "), r.Versions, r.Action.Fingerprint())
}

// add appends rules, but no rule that the set has already.
func (s *Set) add(rules ...Rule) error {
	for _, rule := range rules {
		i := slices.IndexFunc(s.Rules, func(r Rule) bool { return r.Name == rule.Name })
		if i < 0 {
			s.Rules = append(s.Rules, rule)
		} else if s.Rules[i].fingerprint() != rule.fingerprint() {
			return fmt.Errorf("two different rules are named %q", rule.Name)
		}
	}
	return nil
}

type loader struct {
	opts LoadOptions
	sets map[string]*Set // by real path; nil while a set is being loaded
}

func (l *loader) load(source, dir string) (*Set, error) {
	switch {
	case source == "torch":
		return Torch(), nil
	case source == "":
		return nil, errors.New("the name of a patch set is empty")
	case source == "-" && l.opts.Stdin == nil:
		return nil, errors.New(`there is no standard input to read "-" from`)
	case source == "-":
		data, err := readAll(l.opts.Stdin, "stdin", MaxDiffSize)
		if err != nil {
			return nil, err
		}
		set, err := l.diffSet("stdin", data)
		if err == nil {
			set.Rules[0].OnRevision = Stack // it has no name of its own
		}
		return set, err
	}
	name, isURL := resolve(dir, source), strings.Contains(source, "://")
	if isURL {
		name = source
	}
	if NamesPackages(name) {
		return l.packageSet(source, dir)
	} else if isURL { // which is not repeated, since it may hold a password
		return nil, errors.New("only a wheel can be given by its URL; download any other file first, or pipe a diff to -p -")
	}
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf(`%s: %w; a patch set is "torch", a diff, a directory of diffs or a YAML file`, name, fs.ErrNotExist)
	case err != nil:
		return nil, err
	case info.IsDir():
		return l.directory(name)
	case hasExtension(name, ".yaml", ".yml"):
		return l.patchSet(name)
	}
	return l.diffFile(name)
}

func (l *loader) directory(dir string) (*Set, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	set := &Set{Name: filepath.Base(abs)}
	for _, entry := range entries {
		// Hidden files, such as macOS's ._fix.diff, and git's cover letter are no patches.
		name := entry.Name()
		if !hasExtension(name, ".diff", ".patch") || name[0] == '.' || strings.HasSuffix(name, "0000-cover-letter.patch") {
			continue
		}
		one, err := l.diffFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		if err := set.add(one.Rules...); err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
	}
	if len(set.Rules) == 0 {
		return nil, fmt.Errorf("%s has no *.diff or *.patch file", dir)
	}
	joinSeries(set.Rules)
	return set, nil
}

func (l *loader) diffFile(name string) (*Set, error) {
	data, err := readUserFile(name, MaxDiffSize)
	if err != nil {
		return nil, err
	}
	return l.diffSet(name, data)
}

// diffSet returns a set of one rule, whose action is a *Diff.
func (l *loader) diffSet(name string, data []byte) (*Set, error) {
	d, err := ParseDiff(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if l.opts.Fuzz < 0 {
		return nil, fmt.Errorf("the fuzz is %d, but cannot be negative", l.opts.Fuzz)
	}
	if d, err = d.WithFuzz(l.opts.Fuzz).excluding(l.opts.Exclude); err != nil {
		return nil, err
	}
	if d, err = d.WithJIT(l.opts.JIT...); err != nil {
		return nil, err
	}
	return &Set{Name: stem(name), Rules: []Rule{{Name: stem(name), Reason: d.diff.Subject(), Action: d}}}, nil
}

func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func stem(name string) string {
	base := filepath.Base(name)
	return cmp.Or(strings.TrimSuffix(base, filepath.Ext(base)), base)
}

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

func readUserFile(name string, limit int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file, name, limit)
}

func readAll(r io.Reader, name string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, limit>>20)
	}
	return data, err
}

package mirror

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/layerpatch/layerpatch/internal/strictyaml"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

// ErrConfig matches every error that only a change to the config can mend.
var ErrConfig = errors.New("invalid mirror config")

// A configError matches ErrConfig without adding to the message.
type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrConfig} }

// A Config is a config file, with its patch sets loaded.
type Config struct{ entries []*entry }

// These types are the YAML format, which schema/mirror.json also describes.
type (
	configFile struct {
		strictyaml.Position
		Version formatVersion `yaml:"version,required"`
		Mirrors []*entry      `yaml:"mirrors,required"`
	}
	entry struct {
		strictyaml.Position
		From          repository `yaml:"from,required"`
		To            repository `yaml:"to,required"`
		Patches       []string   `yaml:"patches"`
		Skip          []string   `yaml:"skip"`
		Platforms     []platform `yaml:"platforms"`
		Tags          selection  `yaml:"tags"`
		ToTag         template   `yaml:"to-tag"`
		Format        format     `yaml:"format"`
		CopyIfMissing bool       `yaml:"copy-if-missing"`
		Overwrite     bool       `yaml:"overwrite"`

		options patch.Options
		recipe  string // the fingerprint of options and Format
		// neighbours are the to-tag templates of all entries that write into From, if this one does.
		neighbours []template
	}
)

// Load reads a config and the patch sets that it names, which are relative to it.
// Their wheels come from index, which may be nil.
func Load(path string, index *rewrite.Index) (*Config, error) {
	config, err := load(path, index)
	if err != nil {
		return nil, configError{err}
	}
	return config, nil
}

func load(path string, index *rewrite.Index) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, strictyaml.MaxSize+1))
	if err != nil {
		return nil, err
	}
	entries, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	loaded := map[string]*rewrite.Set{}
	for _, e := range entries {
		if err := e.loadPatches(rewrite.LoadOptions{Dir: filepath.Dir(path), Packages: rewrite.PackageOptions{Index: index}}, loaded); err != nil {
			return nil, err
		}
	}
	return &Config{entries}, nil
}

func parse(path string, data []byte) ([]*entry, error) {
	// Look for a password before parsing, since a syntax error would quote its line.
	if at := login.FindIndex(data); at != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, 1+bytes.Count(data[:at[0]], []byte("\n")), errCredentials)
	}
	var file configFile
	if err := strictyaml.Decode(path, data, &file); err != nil {
		return nil, err
	}
	if len(file.Mirrors) == 0 {
		return nil, file.Errorf("mirrors", `"mirrors" is empty`)
	}
	results := map[string][]template{}
	for _, e := range file.Mirrors {
		if err := e.validate(); err != nil {
			return nil, err
		}
		if e.inPlace() {
			results[e.To.Name()] = append(results[e.To.Name()], e.ToTag)
		}
	}
	for _, e := range file.Mirrors {
		if e.inPlace() {
			e.neighbours = results[e.From.Name()]
		}
	}
	return file.Mirrors, nil
}

func (e *entry) validate() error {
	switch {
	case e.To.implied:
		return e.Errorf("to", `"to" must start with its registry, as in registry.example/ml/pytorch or docker.io/NAME/pytorch`)
	case e.Has("patches") && len(e.Patches) == 0:
		return e.Errorf("patches", `"patches" is empty; name a patch set, or leave the key out for torch`)
	case e.Has("platforms") && len(e.Platforms) == 0:
		return e.Errorf("platforms", `"platforms" is empty; name one, or leave the key out for all`)
	case e.inPlace() && e.ToTag == template{}:
		return e.Errorf("to", `"from" and "to" are one repository, so the results need tags of their own: add to-tag: '%s-patched'`, placeholder)
	}
	return e.Tags.validate()
}

func (e *entry) inPlace() bool { return e.From.Name() == e.To.Name() }

func (e *entry) loadPatches(opts rewrite.LoadOptions, loaded map[string]*rewrite.Set) (err error) {
	if len(e.Patches) == 0 {
		e.Patches = []string{"torch"}
	}
	// Platforms that are not chosen are dropped, so that the mirror serves nothing unpatched.
	// A chosen one may be absent, as old tags often have fewer.
	e.options = patch.Options{Skip: e.Skip, AllowMissing: e.CopyIfMissing, DropOthers: true, AllowAbsentPlatforms: true}
	for _, p := range e.Platforms {
		e.options.Platforms = append(e.options.Platforms, p.Platform)
	}
	for _, source := range e.Patches {
		if loaded[source] == nil {
			if loaded[source], err = rewrite.Load(source, opts); err != nil {
				return e.Errorf("patches", "%w", err)
			}
		}
		e.options.Sets = append(e.options.Sets, loaded[source])
	}
	if _, err := patch.New(e.options); err != nil {
		return e.Errorf("skip", "%w", err)
	}
	if e.recipe = recipeOf(e.options); e.Format.oci {
		e.recipe += "+oci"
	}
	return nil
}

// recipeOf is recorded in registries: a change to how it is made redoes every tag of every mirror.
func recipeOf(opts patch.Options) string {
	var sets, platforms []string
	for _, set := range opts.Sets {
		sets = append(sets, set.Fingerprint())
	}
	for _, p := range opts.Platforms {
		platforms = append(platforms, p.String())
	}
	text, _ := json.Marshal([][]string{sets, distinct(opts.Skip), distinct(platforms)}) // strings cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// distinct sorts words, and drops their repeats.
func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// Registries returns the hosts that the config reads from, and those that it writes to.
func (c *Config) Registries() (from, to []string) {
	for _, e := range c.entries {
		from, to = append(from, e.From.RegistryStr()), append(to, e.To.RegistryStr())
	}
	return distinct(from), distinct(to)
}

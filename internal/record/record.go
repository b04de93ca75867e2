// Package record keeps what each rule did, so that later runs can tell our
// patches from upstream's, show them, and take them off.
//
// A rule leaves a JSON file in a directory .layerpatch with the installation that
// it changed, where COPY --from and later layers carry it along. A rule that
// changes only the config leaves a label. Neither holds a file's content, a time,
// a host name or a credential. A record counts only while the files still have its hashes.
package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

const version = 1

// A Record is what one rule did in one installation, or to the config.
type Record struct {
	Version int `json:"version"`
	// Order counts an image's rules from 1: those that changed files, or else those that changed the config.
	Order       int               `json:"order"`
	Rule        string            `json:"rule"`
	Fingerprint string            `json:"fingerprint"`
	Reason      string            `json:"reason,omitempty"`
	Link        string            `json:"link,omitempty"`
	Package     string            `json:"package,omitempty"`
	Options     map[string]string `json:"options,omitempty"`
	Files       []File            `json:"files,omitempty"`
	Settings    []Setting         `json:"settings,omitempty"`

	// Path is the record's file. It is empty for one that is kept in a label.
	Path string `json:"-"`
}

// A File is one path that a rule changed.
type File struct {
	// Path starts at the root. As stored, it starts at the directory that holds .layerpatch.
	Path   string `json:"path"`
	Before State  `json:"before,omitempty"`
	After  State  `json:"after,omitempty"`
}

// A Setting is one field of the config that a rule changed.
type Setting struct {
	Field  string `json:"field"`
	Key    string `json:"key,omitempty"`
	Before State  `json:"before,omitempty"`
	After  State  `json:"after,omitempty"`
	// Was is the value before, unless that looks like a secret or does not fit the label.
	Was string `json:"was,omitempty"`
}

// To returns the change that gives the field a value.
func (s Setting) To(value string) manifest.Setting {
	return manifest.Setting{Field: s.Field, Key: s.Key, Value: value}
}

// secretWord ends a word of a name that credentials are kept under. It is in HF_TOKEN and
// --api-key, and not in TOKENIZERS_PARALLELISM, --max-num-batched-tokens or "authors".
const secretWord = `(token|secrets?|passw(or)?ds?|passphrase|credentials?|creds|keys?|auth|authorization|(\b|_)(pass|pwd|pat|dsn|webhook))`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWord + `([^a-z]|$)`)
	// secretValue matches a URL with a user, an option such as "--api-key", and an assignment such as "HF_TOKEN=" or "?token=".
	secretValue = regexp.MustCompile(`(?i)://[^/\s]*@|[\s"]--?[\w-]*` + secretWord + `(-[\w-]*)?["\s]|` + secretWord + `([_-][\w-]*)?\\?"?[=:]|PRIVATE KEY`)
)

// IsSecret reports whether a value of a setting's field looks like a credential, by the name or by the value.
func IsSecret(s manifest.Setting, value string) bool {
	if value == "" || s.Field == "Labels" && isOurLabel(s.Key) {
		return false
	}
	return secretName.MatchString(s.Key) || secretValue.MatchString(value)
}

// NewSetting records a change of the config from an old value.
func NewSetting(s manifest.Setting, old string) Setting {
	recorded := Setting{Field: s.Field, Key: s.Key, Before: ValueState(old), After: ValueState(s.Value), Was: old}
	if IsSecret(s, old) {
		recorded.Before, recorded.Was = Withheld, ""
	}
	return recorded
}

// Home is the directory that holds the record's .layerpatch: a .dist-info, a site or the top.
func (r *Record) Home() string { return path.Dir(path.Dir(r.Path)) }

// Site is the directory that the changed package is imported from.
func (r *Record) Site() string {
	if home := r.Home(); path.Ext(home) != ".dist-info" {
		return home
	}
	return path.Dir(r.Home())
}

// ID tells a record from all others of its image.
func (r *Record) ID() string { return r.Path + "\x00" + strconv.Itoa(r.Order) + r.Fingerprint }

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_.]+`)

// Place gives a new record its file, in the .layerpatch of a directory.
func (r *Record) Place(home string) {
	name := fmt.Sprintf("%d-%.60s", r.Order, unsafeInName.ReplaceAllString(r.Rule, "-"))
	if r.Package != "" && path.Ext(home) != ".dist-info" { // a site may hold several
		name += "-" + unsafeInName.ReplaceAllString(r.Package, "-")
	}
	r.Path = path.Join(home, python.NoteDir, name+".json")
}

// Write returns the change that stores a placed record.
func (r *Record) Write() change.Change {
	stored := r.stored()
	stored.Files = slices.Clone(r.Files)
	for i, f := range stored.Files {
		stored.Files[i].Path = python.Relative(r.Home(), f.Path)
	}
	text, _ := json.MarshalIndent(stored, "", " ") // strings and numbers cannot fail
	return change.Write(r.Path, append(text, '\n'))
}

func (r *Record) stored() Record {
	stored := *r
	stored.Version = version
	if u, err := url.Parse(r.Link); err == nil && u.User != nil {
		u.User = nil
		stored.Link = u.String()
	}
	return stored
}

const (
	labelPrefix = "layerpatch.config."
	// maxLabel is the size of key and value together from which containerd drops or refuses a label.
	maxLabel = 4096
)

// LabelKey is the name of the label of a record that has no file.
func (r *Record) LabelKey() string { return labelPrefix + strconv.Itoa(r.Order) }

// Label returns the setting that stores a record of settings. Old values that do not fit are left out.
func (r *Record) Label() (manifest.Setting, error) {
	stored := r.stored()
	stored.Settings = slices.Clone(r.Settings)
	for {
		text, _ := json.Marshal(stored) // strings and numbers cannot fail
		if len(r.LabelKey())+len(text) < maxLabel {
			return manifest.Setting{Field: "Labels", Key: r.LabelKey(), Value: manifest.Value(string(text))}, nil
		}
		longest := 0
		for i, s := range stored.Settings {
			if len(s.Was) > len(stored.Settings[longest].Was) {
				longest = i
			}
		}
		if stored.Settings[longest].Was == "" {
			return manifest.Setting{}, fmt.Errorf("its record does not fit a label of %d bytes; split the rule, or shorten its reason", maxLabel)
		}
		stored.Settings[longest].Was = ""
	}
}

// parse reads a stored record. Anyone can write one, so a bad one is no error: it says nothing.
func parse(name string, text []byte) *Record {
	r := &Record{Path: name}
	if json.Unmarshal(text, r) != nil || r.Version != version || r.Rule == "" || (name == "") != (len(r.Files) == 0) {
		return nil
	}
	for i, f := range r.Files {
		if r.Files[i].Path = rootpath.Join(r.Home(), f.Path); r.Files[i].Path == "." {
			return nil
		}
	}
	known := []string{"Env", "Labels", "Entrypoint", "Cmd", "User", "WorkingDir"}
	if slices.ContainsFunc(r.Settings, func(s Setting) bool { return !slices.Contains(known, s.Field) }) {
		return nil
	}
	return r
}

// Labels returns those of an image's labels that are ours.
func Labels(all map[string]string) map[string]string {
	ours := maps.Clone(all)
	maps.DeleteFunc(ours, func(key, _ string) bool { return !isOurLabel(key) })
	return ours
}

func isOurLabel(key string) bool {
	return key == manifest.SummaryKey || strings.HasPrefix(key, labelPrefix)
}

package record

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Ledger is the records of one image or directory, and tells which of them still hold.
type Ledger struct {
	// Records are the oldest first.
	Records []*Record

	fsys    fs.FS
	touches map[string][]touch // by an Item's Name, the oldest first
	byPrint map[string][]*Record
	states  map[string]State // of the items that have been looked at
}

// An Item is a file or a setting of a record. Directories are none: any rule may share those.
type Item struct {
	// Name is a file's path, or "config " and the setting's name.
	Name          string
	Before, After State
}

const settingPrefix = "config "

// String spells the item for a message.
func (i Item) String() string {
	if strings.HasPrefix(i.Name, settingPrefix) {
		return i.Name
	}
	return "/" + i.Name
}

// Items lists the record's files and settings.
func (r *Record) Items() []Item {
	var items []Item
	for _, f := range r.Files {
		if f.Before != Directory && f.After != Directory || cmp.Or(f.Before, Directory) != cmp.Or(f.After, Directory) {
			items = append(items, Item{f.Path, f.Before, f.After})
		}
	}
	for _, s := range r.Settings {
		items = append(items, Item{SettingName(s.To("")), s.Before, s.After})
	}
	return items
}

// SettingName is the Name of a setting's Item.
func SettingName(s manifest.Setting) string { return settingPrefix + s.Name() }

type touch struct {
	Item
	by *Record
}

// maxSize bounds a record's file. One for a wheel of 100,000 files has about 25 MB.
const maxSize = 64 << 20

// Load reads the records in a survey's file system, and in the labels of a config.
func Load(survey *python.Survey, config manifest.Runtime) (*Ledger, error) {
	var records []*Record
	for _, dir := range survey.NoteDirs() {
		entries, err := survey.FS.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if info, err := e.Info(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize || path.Ext(e.Name()) != ".json" {
				continue
			}
			name := path.Join(dir, e.Name())
			text, err := fs.ReadFile(survey.FS, name)
			if err != nil {
				return nil, err
			}
			records = append(records, parse(name, text))
		}
	}
	for key, text := range Labels(config.Labels) {
		if r := parse("", []byte(text)); r != nil && r.LabelKey() == key {
			records = append(records, r)
		}
	}
	records = slices.DeleteFunc(records, func(r *Record) bool { return r == nil })
	slices.SortFunc(records, func(a, b *Record) int { return cmp.Or(cmp.Compare(a.Order, b.Order), strings.Compare(a.Path, b.Path)) })

	l := &Ledger{fsys: survey.FS, touches: map[string][]touch{}, byPrint: map[string][]*Record{}, states: map[string]State{}}
	for _, r := range records {
		l.index(r)
		for _, s := range r.Settings {
			l.states[SettingName(s.To(""))] = ValueState(config.Get(s.To("")))
		}
	}
	return l, nil
}

func (l *Ledger) index(r *Record) {
	l.Records, l.byPrint[r.Fingerprint] = append(l.Records, r), append(l.byPrint[r.Fingerprint], r)
	for _, item := range r.Items() {
		l.touches[item.Name] = append(l.touches[item.Name], touch{item, r})
	}
}

// Add takes in the record of a change that has just been made.
func (l *Ledger) Add(r *Record) {
	l.index(r)
	for _, item := range r.Items() {
		l.states[item.Name] = item.After
	}
}

// NextOrder returns the Order of the next record of files, or of settings.
// The two are counted apart, so that changing the config takes no layer to be read.
func (l *Ledger) NextOrder(ofFiles bool) int {
	for _, r := range slices.Backward(l.Records) {
		if (r.Path != "") == ofFiles {
			return r.Order + 1
		}
	}
	return 1
}

// WithFingerprint returns the records of one action, the oldest first.
func (l *Ledger) WithFingerprint(fingerprint string) []*Record { return l.byPrint[fingerprint] }

// Touching returns the records that have an item, the oldest first.
func (l *Ledger) Touching(name string) []*Record {
	var records []*Record
	for _, t := range l.touches[name] {
		records = append(records, t.by)
	}
	return records
}

// State returns the present state of an item.
func (l *Ledger) State(name string) (state State, err error) {
	state, ok := l.states[name]
	if !ok {
		if state, err = StateOf(l.fsys, name, true); err == nil {
			l.states[name] = state
		}
	}
	return state, err
}

// Prefetch has a record's files read in one pass, ahead of the calls of [Ledger.State] for them.
func (l *Ledger) Prefetch(r *Record) error {
	var names []string
	for _, f := range r.Files {
		if _, known := l.states[f.Path]; !known {
			names = append(names, f.Path)
		}
	}
	return rootpath.Prefetch(l.fsys, names...)
}

// Trace reports whether an item is as its record left it, or as later rules have
// changed it from there. Those are returned, the newest first.
func (l *Ledger) Trace(r *Record, item Item) (holds bool, later []*Record, err error) {
	state, err := l.State(item.Name)
	if err != nil {
		return false, nil, err
	}
	for _, t := range slices.Backward(l.touches[item.Name]) {
		if t.by == r {
			break
		}
		if t.After == state {
			state, later = t.Before, append(later, t.by)
		}
	}
	return state == item.After, later, nil
}

// Before steps back through an item's records, the newest first, for as long as undo accepts them.
// It returns the state that the item had before those, and whether there was any to undo.
func (l *Ledger) Before(name string, undo func(*Record) bool) (state State, undone bool, err error) {
	if len(l.touches[name]) == 0 {
		return Absent, false, nil
	}
	state, err = l.State(name)
	for _, t := range slices.Backward(l.touches[name]) {
		if t.After != state || !undo(t.by) {
			break
		}
		state, undone = t.Before, true
	}
	return state, undone, err
}

// Holds is [Ledger.Trace] for all of a record's items.
func (l *Ledger) Holds(r *Record) (holds bool, later []*Record, err error) {
	if err := l.Prefetch(r); err != nil {
		return false, nil, err
	}
	for _, item := range r.Items() {
		holds, by, err := l.Trace(r, item)
		if !holds {
			return false, nil, err
		}
		for _, other := range by {
			if !slices.Contains(later, other) {
				later = append(later, other)
			}
		}
	}
	return true, later, nil
}

// InEffect reports whether any of what a rule did is still there. A rule that
// was backed out, or whose package was installed again, is not.
func (l *Ledger) InEffect(r *Record) (bool, error) {
	for _, item := range r.Items() {
		holds, _, err := l.Trace(r, item)
		if state, _ := l.State(item.Name); err != nil || holds && state != item.Before {
			return err == nil, err
		}
	}
	return false, nil
}

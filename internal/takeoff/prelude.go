package takeoff

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/layer"
)

// A history shows an image as it was before some of its layers.
type history struct {
	top   *layer.FS
	base  *layer.FS // what is left when our steps are popped
	depth int
	below map[int]*layer.FS
	// lastSeen has, by ID, the files that still had a record which base has lost with its package.
	lastSeen map[string]*layer.FS
}

// first returns the files of the first n layers.
func (h *history) first(n int) (_ *layer.FS, err error) {
	if n == h.depth {
		return h.top, nil
	}
	if h.below[n] == nil {
		h.below[n], err = h.top.Below(n)
	}
	return h.below[n], err
}

// before returns the files as they were until a record appeared. A later "chown -R" may have copied it up.
func (h *history) before(r *record.Record) (_ *layer.FS, err error) {
	fsys := cmp.Or(h.lastSeen[r.ID()], h.base)
	for err == nil {
		n, ok := fsys.LayerOf(r.Path)
		if !ok {
			break
		}
		fsys, err = h.first(n)
	}
	return fsys, err
}

// A prelude collects the changes that restore some rules' files and replay others.
type prelude struct {
	plan.Prelude
	sub     plan.Subject
	files   *overlay.FS
	history *history
	all     []*record.Record
}

func newPrelude(sub plan.Subject, h *history, all []*record.Record) *prelude {
	return &prelude{Prelude: plan.Prelude{Owners: map[string]string{}}, sub: sub, files: overlay.New(sub.FS), history: h, all: all}
}

func (p *prelude) result() plan.Prelude {
	p.Changes = p.files.Changes()
	return p.Prelude
}

// refuseSharing returns a conflict if a later rule, which is to stay, has changed a file of a rule that is
// to come off, or has patched a package that this rule installed.
func refuseSharing(off, staying []*record.Record) error {
	takenBy := map[string]*record.Record{}
	for _, r := range slices.Backward(off) {
		for _, item := range r.Items() {
			if item.After != record.Present || item.Before == record.Absent {
				takenBy[item.Name] = r
			}
		}
	}
	for _, r := range staying {
		for _, item := range append(r.Items(), record.Item{Name: path.Join(r.Home(), "RECORD")}) {
			if under := takenBy[item.Name]; under != nil && under.Order < r.Order {
				return shared(under, r, item)
			}
		}
	}
	return nil
}

func shared(off, staying *record.Record, item record.Item) error {
	return action.Conflictf("rule %s cannot come off alone: rule %s shares %s with it\n"+
		"take off both, with revert --rule %[1]s --rule %[2]s, and then apply %[2]s again; or give both to apply --replace",
		off.Rule, staying.Rule, item)
}

// A want is the state that a path is to get, and the files in which to find it so.
type want struct {
	state record.State
	of    *record.Record
	from  fs.FS // nil for a directory on disk, which keeps no earlier files
}

// exactState hashes the file where the record has only its size, as for one that a wheel overwrote.
func (w want) exactState(name string) (record.State, error) {
	if w.from == nil || !w.state.IsSize() {
		return w.state, nil
	}
	return record.StateOf(w.from, name, true)
}

// restore undoes rules that cannot be popped.
func (p *prelude) restore(records []*record.Record, ledger *record.Ledger) error {
	wants := map[string]want{}
	for _, r := range slices.Backward(records) {
		if isBare(r) {
			return unrecorded(r)
		}
		if err := ledger.Prefetch(r); err != nil {
			return err
		}
		var before fs.FS
		if p.history != nil && r.Path != "" {
			var err error
			if before, err = p.history.before(r); err != nil {
				return err
			}
		}
		for _, item := range r.Items() {
			now, err := ledger.State(item.Name)
			if err != nil {
				return err
			}
			if later, ok := wants[item.Name]; ok {
				if now, err = later.exactState(item.Name); err != nil {
					return err
				}
			}
			if now != item.After && now != item.Before {
				return action.Conflictf("rule %s cannot come off: %s has changed since, and restoring it would lose that", r.Rule, item)
			}
			wants[item.Name] = want{item.Before, r, before}
		}
		for _, f := range r.Files {
			wants[f.Path] = want{f.Before, r, before}
		}
		if r.Path != "" {
			wants[r.Path], wants[path.Dir(r.Path)] = want{of: r}, want{of: r}
		}
		if err := p.restoreSettings(r); err != nil {
			return err
		}
	}
	maps.DeleteFunc(wants, func(_ string, w want) bool { return w.of.Path == "" })
	return p.fetch(wants)
}

func unrecorded(r *record.Record) error {
	source, _, _ := strings.Cut(r.Fingerprint, " ")
	return action.Conflictf("rule %s was applied by a layerpatch that kept no record of its files; start again from the image that it was applied to, %s", r.Rule, source)
}

func (p *prelude) restoreSettings(r *record.Record) error {
	for _, s := range r.Settings {
		if record.ValueState(s.Was) != s.Before {
			return action.Conflictf("rule %s cannot come off: the value that %s had before was not kept, since it looked like a secret or was too long; start again from the unpatched image",
				r.Rule, s.To("").Name())
		}
		p.Settings = append(p.Settings, s.To(s.Was))
	}
	if r.Path == "" {
		p.Settings = append(p.Settings, manifest.Setting{Field: "Labels", Key: r.LabelKey()})
	}
	return nil
}

// replay puts on again the rules of the popped steps that are to stay.
func (p *prelude) replay(records []sighting, off []*record.Record) error {
	wants := map[string]want{}
	settings := map[string]manifest.Setting{}
	for _, s := range records {
		if isBare(s.Record) {
			return unrecorded(s.Record)
		}
		if s.Path == "" {
			label := manifest.Setting{Field: "Labels", Key: s.LabelKey()}
			label.Value = s.config.Runtime.Get(label)
			settings[label.Name()] = label
			for _, set := range s.Settings {
				settings[set.To("").Name()] = set.To(s.config.Runtime.Get(set.To("")))
			}
			continue
		}
		n, _ := s.fsys.LayerOf(s.Path)
		after, err := p.history.first(n + 1)
		if err != nil {
			return err
		}
		for _, f := range s.Files {
			wants[f.Path] = want{f.After, s.Record, after}
			if f.Before == record.Absent && s.Site() != s.Home() {
				p.Owners[f.Path] = s.Home()
			}
		}
		written, err := record.Snapshot(after, s.Path)
		if err != nil {
			return err
		}
		wants[s.Path] = want{record.StateAfter(written), s.Record, after}
	}
	for _, r := range off { // a wheel's RECORD, as it is replayed, may list what these rules added
		p.Unlisted = append(p.Unlisted, r.Path)
		for _, f := range r.Files {
			p.Unlisted = append(p.Unlisted, f.Path)
		}
	}
	p.Unlisted = slices.DeleteFunc(p.Unlisted, func(name string) bool { return name == "" })
	if err := p.replaySettings(records, settings); err != nil {
		return err
	}
	return p.fetch(wants)
}

// replaySettings checks that each value is the last staying rule's, and not that of one which comes off.
func (p *prelude) replaySettings(records []sighting, settings map[string]manifest.Setting) error {
	checked := map[string]bool{}
	for _, s := range slices.Backward(records) {
		for _, set := range s.Settings {
			name := set.To("").Name()
			if !checked[name] && record.ValueState(settings[name].Value) != set.After {
				return p.notFound(record.SettingName(set.To("")), s.Record)
			}
			checked[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		p.Settings = append(p.Settings, settings[name])
	}
	return nil
}

// fetch gives each path its wanted state. Removals go first, and of those the deepest, since a file may take a directory's place.
func (p *prelude) fetch(wants map[string]want) error {
	names := slices.Sorted(maps.Keys(wants))
	needed := map[fs.FS][]string{}
	for _, name := range slices.Backward(names) {
		w := wants[name]
		if _, inTop := rootpath.Below(p.sub.Top, name); !inTop {
			return action.Conflictf("rule %s changed /%s, which is outside the directory; name one that holds it too", w.of.Rule, name)
		}
		var err error
		if info, _ := p.files.Lstat(name); info != nil && info.IsDir() && w.state != record.Directory {
			_, err = p.files.RemoveIfEmpty(name, "__pycache__")
		} else if w.state == record.Absent {
			_, err = p.files.Apply(change.Remove(name))
		}
		if err != nil {
			return err
		}
		if w.state != record.Absent && w.from != nil {
			needed[w.from] = append(needed[w.from], name)
		}
	}
	for from, names := range needed {
		if err := rootpath.Prefetch(from, names...); err != nil {
			return err
		}
	}
	for _, name := range names {
		if w := wants[name]; w.state != record.Absent {
			if err := p.fetchOne(name, w); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *prelude) fetchOne(name string, w want) error {
	from := w.from
	if from == nil {
		from = p.sub.FS // the path may have the wanted state already
	}
	c, err := record.Snapshot(from, name)
	switch {
	case err != nil:
		return err
	case !w.state.Describes(c) || w.from == nil && c.Kind == change.File && !w.state.IsHash():
		return p.notFound(name, w.of)
	case c.Kind == change.File && python.IsPackageRecord(name):
		p.unlistBytecode(from, w.of)
	}
	_, err = p.files.Apply(c)
	return err
}

// unlistBytecode notes the bytecode that went with a package, and does not come back with its RECORD.
func (p *prelude) unlistBytecode(from fs.FS, r *record.Record) {
	dirs := map[string]bool{}
	for _, f := range r.Files {
		dirs[path.Join(path.Dir(f.Path), "__pycache__")] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		entries, _ := fs.ReadDir(from, dir) // most have none
		for _, e := range entries {
			p.Unlisted = append(p.Unlisted, path.Join(dir, e.Name()))
		}
	}
}

// notFound explains why no layer has an item as a rule found or left it.
func (p *prelude) notFound(name string, of *record.Record) error {
	item := record.Item{Name: name}
	for _, other := range p.all {
		if other.Rule != of.Rule && slices.ContainsFunc(other.Items(), func(i record.Item) bool { return i.Name == name }) {
			if other.Order < of.Order {
				return shared(of, other, item)
			}
			return shared(other, of, item)
		}
	}
	where := "no lower layer has"
	if p.history == nil {
		where = "a directory does not keep"
	}
	return action.Conflictf("rule %s cannot come off: %s %s as it was before; back a diff out with apply --reverse, or start again from the unpatched image", of.Rule, where, item)
}

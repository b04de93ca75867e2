package plan

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// commit puts an answer's edits on the overlay, with their record.
func (pl *planner) commit(ctx context.Context, index, order int, a *answer) error {
	rule := pl.Rules[index]
	r := &record.Record{Order: order, Rule: rule.Name, Fingerprint: pl.fingerprints[index], Reason: rule.Reason, Link: rule.Link, Options: a.Options}
	if len(a.Settings) > 0 {
		if err := pl.commitSettings(*r, a.Settings); err != nil {
			return err
		}
	}
	if len(a.Edits) == 0 {
		return nil
	}
	about := edited{outcome: len(pl.plan.Outcomes), prebuilt: a.Prebuilt}
	if a.In != nil {
		r.Package = a.In.Name
		if !a.In.Editable {
			about.owner = a.In.Metadata
		}
	}
	log := fileLog{}
	emptied := map[string]bool{}
	for _, edit := range a.Edits {
		_, about.read = a.opened.Load(edit.Path)
		edit.Path = a.locate(edit.Path)
		name, err := pl.write(edit, about, log)
		if errors.Is(err, overlay.ErrIsDir) {
			return action.Conflictf("/%s is a directory", edit.Path)
		} else if err != nil {
			return err
		}
		emptied[path.Dir(name)] = emptied[path.Dir(name)] || edit.Kind == change.Removal
	}
	if err := pl.prune(emptied, a.In, about, log); err != nil {
		return err
	}
	if r.Files = log.files(); len(r.Files) == 0 {
		return nil
	}
	home, err := pl.homeOf(ctx, r, a.In)
	if err != nil {
		return err
	}
	r.Place(home)
	pl.ledger.Add(r)
	pl.edited[r.Path] = edited{outcome: -1, prebuilt: true}
	_, err = pl.files.Apply(r.Write())
	return err
}

func (pl *planner) commitSettings(r record.Record, settings []manifest.Setting) error {
	r.Order = pl.ledger.NextOrder(false)
	for _, s := range settings {
		r.Settings = append(r.Settings, record.NewSetting(s, pl.Image.Runtime.Get(s)))
	}
	label, err := r.Label()
	if err != nil {
		return action.ConflictError(err.Error())
	}
	pl.ledger.Add(&r)
	return pl.set(append(slices.Clip(settings), label)...)
}

// set changes the config, which may put other directories on Python's path.
func (pl *planner) set(settings ...manifest.Setting) (err error) {
	if len(settings) > 0 {
		pl.plan.Settings, pl.current = append(pl.plan.Settings, settings...), nil
		pl.Image.Runtime, err = pl.Image.Runtime.With(settings...)
	}
	return err
}

// A fileLog collects the files of a record. It is nil where none is kept.
type fileLog map[string]*record.File

func (log fileLog) files() []record.File {
	var files []record.File
	for _, name := range slices.Sorted(maps.Keys(log)) {
		if f := log[name]; f.Before != f.After || f.Before != record.Absent && f.Before != record.Directory {
			files = append(files, *f)
		}
	}
	return files
}

// write makes one change, and returns its path without links.
func (pl *planner) write(c change.Change, about edited, log fileLog) (_ string, err error) {
	if c.Path, err = rootpath.ResolveDir(pl.files, c.Path); err != nil {
		return "", err
	}
	if pl.current != nil && pl.current.OutdatedBy(c) {
		pl.current = nil
	}
	if c.Kind == change.Removal {
		err = pl.noteRemoval(c.Path, about, log)
	} else {
		err = pl.noteWrite(c, about, log)
	}
	if err != nil {
		return "", err
	}
	return pl.files.Apply(c)
}

func (pl *planner) noteWrite(c change.Change, about edited, log fileLog) error {
	for dir := path.Dir(c.Path); log != nil && dir != "."; dir = path.Dir(dir) {
		if _, err := pl.files.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err := pl.note(change.Change{Path: dir, Kind: change.Directory}, about, log); err != nil {
			return err
		}
	}
	return pl.note(c, about, log)
}

// noteRemoval spells a tree out, since records list files.
func (pl *planner) noteRemoval(name string, about edited, log fileLog) error {
	info, err := pl.files.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.IsDir() {
		entries, err := pl.files.ReadDir(name)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := pl.noteRemoval(path.Join(name, e.Name()), about, log); err != nil {
				return err
			}
		}
	}
	if strings.Contains(name+"/", "/__pycache__/") {
		pl.unlisted = append(pl.unlisted, name)
		return nil
	}
	return pl.note(change.Remove(name), about, log)
}

func (pl *planner) note(c change.Change, about edited, log fileLog) error {
	about.read = about.read || pl.edited[c.Path].read
	pl.edited[c.Path] = about
	if log == nil {
		return nil
	}
	if log[c.Path] == nil {
		// Hashing a library or a model that no rule has read would take another pass over its layer.
		hash := about.read || path.Ext(c.Path) == ".py" || pl.ledger.Touching(c.Path) != nil
		before, err := record.StateOf(pl.files, c.Path, hash)
		if err != nil {
			return err
		}
		log[c.Path] = &record.File{Path: c.Path, Before: before}
	}
	log[c.Path].After = record.StateAfter(c)
	return nil
}

// prune removes, as git does, the directories of a package that have lost their last file. Left there,
// one would still import as a namespace package, and an empty .dist-info confuses importlib.metadata.
func (pl *planner) prune(dirs map[string]bool, in *python.Installation, about edited, log fileLog) error {
	prunable := func(dir string) bool {
		_, inTop := rootpath.Below(pl.Top, dir)
		if in == nil {
			return inTop && strings.Contains(dir+"/", ".dist-info/")
		}
		_, inSite := rootpath.Below(in.Root(), dir)
		return inTop && inSite && dir != "."
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(dirs))) {
		for lost := dirs[dir]; lost && prunable(dir); dir = path.Dir(dir) {
			var err error
			if lost, err = pl.files.IsEmpty(dir, "__pycache__", python.NoteDir); lost {
				_, err = pl.write(change.Remove(dir), about, log)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// homeOf returns the directory that keeps a record: the .dist-info of the package,
// so that the two are copied and uninstalled together; or else the site; or else the top.
func (pl *planner) homeOf(ctx context.Context, r *record.Record, in *python.Installation) (string, error) {
	var homes []string
	for _, f := range r.Files {
		if strings.HasSuffix(f.Path, ".dist-info/RECORD") && f.After != record.Absent && in != nil && path.Dir(path.Dir(f.Path)) == in.Site {
			homes = append(homes, path.Dir(f.Path))
		}
	}
	if in == nil {
		survey, err := pl.survey(ctx)
		if err != nil {
			return "", err
		}
		first, last := r.Files[0].Path, r.Files[len(r.Files)-1].Path
		site, ok := survey.SiteOf(first)
		if _, holdsAll := rootpath.Below(site, last); !ok || !holdsAll {
			return pl.Top, nil
		}
		if in, err = survey.Owner(first); err != nil {
			return "", err
		}
		if in == nil {
			in = &python.Installation{Site: site}
		}
	}
	isLeft := func(m python.Module) bool {
		_, err := pl.files.Lstat(m.Path)
		return err == nil
	}
	if !in.Editable && path.Ext(in.Metadata) == ".dist-info" && slices.ContainsFunc(in.Modules, isLeft) {
		homes = append(homes, in.Metadata)
	}
	for _, home := range homes {
		dir, _ := pl.files.Lstat(home)
		_, noRecord := pl.files.Stat(path.Join(home, "RECORD"))
		_, noMetadata := pl.files.Stat(path.Join(home, "METADATA"))
		if _, inTop := rootpath.Below(pl.Top, home); inTop && noRecord == nil && noMetadata == nil && dir.IsDir() {
			return home, nil
		}
	}
	if _, inTop := rootpath.Below(pl.Top, in.Root()); inTop {
		return in.Root(), nil
	}
	return pl.Top, nil
}

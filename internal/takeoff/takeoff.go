// Package takeoff takes our rules off an image or a directory, by their records.
//
// Steps of ours that are on top of the image are popped, and the rules in them that
// are to stay are put on again. A rule that lies under other layers is undone by
// restoring its files from the layers below it. Both come out as the prelude of a plan.
package takeoff

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
	"github.com/layerpatch/layerpatch/layer"
)

// A Choice says whether a rule is to come off. A rule of the first releases, which
// kept no records, is shown to it as a bare record: one with a name and no files.
type Choice func(*record.Record) bool

// A Result is where to start patching from.
type Result struct {
	// Image is the source less the popped steps, and Subject its files and config.
	Image   *manifest.Image
	FS      *layer.FS
	Subject plan.Subject
	Prelude plan.Prelude
	// Taken names the rules that come off, and Kept those that the prelude puts on again.
	Taken, Kept []string
	// Restored are those of Taken that Image still has, and that the prelude undoes.
	Restored []string
}

// Records returns an image's or directory's records, with a bare one for each rule that only the label knows.
func Records(ctx context.Context, sub plan.Subject) ([]*record.Record, *record.Ledger, error) {
	survey, err := sub.Survey(ctx)
	if err != nil {
		return nil, nil, err
	}
	ledger, err := record.Load(survey, sub.Runtime())
	if err != nil {
		return nil, nil, err
	}
	var bare []*record.Record
	for _, run := range record.ReadSummary(sub.Runtime().Labels).Runs() {
		for _, rule := range run.Rules {
			if !run.Recorded {
				bare = append(bare, &record.Record{Rule: rule, Fingerprint: run.Source + " " + rule})
			}
		}
	}
	return append(bare, ledger.Records...), ledger, nil
}

// isBare reports whether Records made r up from the label. A stored record counts its Order from 1.
func isBare(r *record.Record) bool { return r.Order == 0 }

// A level is the image with some of our steps popped.
type level struct {
	image  *manifest.Image
	config manifest.Config
}

// levels returns the image, and then each that one of our steps was pushed on.
func levels(image *manifest.Image) ([]level, error) {
	var all []level
	for image != nil {
		config, err := image.Settings()
		if err != nil {
			return nil, err
		}
		all = append(all, level{image, config})
		below := image.Pop()
		summary := record.ReadSummary(config.Runtime.Labels)
		if runs, last := summary.Runs(), len(summary)-1; below == nil && last >= 0 && !runs[last].Recorded {
			below = image.Drop(record.Comment(runs[last].Source), summary[:last].String())
		}
		image = below
	}
	return all, nil
}

// A sighting is a record, and the levels that have it. Level 0 is the image itself, and each pop gives the next.
type sighting struct {
	*record.Record
	fsys      *layer.FS // of the first level that has the record, as is config
	config    manifest.Config
	uncovered bool // only a pop has brought the record back: a later step had removed it
	goneFrom  int  // the next level that lacks the record, or the number of levels if no pop removes it
}

func sight(r *record.Record, fsys *layer.FS, all []level, from int) sighting {
	s := sighting{Record: r, fsys: fsys, config: all[from].config, uncovered: from > 0, goneFrom: from}
	has := func(l level) bool {
		switch {
		case isBare(r):
			return slices.ContainsFunc(record.ReadSummary(l.config.Runtime.Labels).Runs(), func(run record.Run) bool {
				return run.Source+" "+r.Rule == r.Fingerprint
			})
		case r.Path == "":
			return l.config.Runtime.Labels[r.LabelKey()] == s.config.Runtime.Labels[r.LabelKey()]
		}
		in, _ := fsys.LayerOf(r.Path)
		return in < l.image.Depth()
	}
	for s.goneFrom < len(all) && has(all[s.goneFrom]) {
		s.goneFrom++
	}
	return s
}

// FromImage takes the chosen rules off an image whose files are top. With a nil choice it takes off all.
// If they cannot come off, the error is an action.ConflictError.
func FromImage(ctx context.Context, image *manifest.Image, top *layer.FS, chosen Choice) (*Result, error) {
	all, err := levels(image)
	if err != nil {
		return nil, err
	}
	w := work{choice: chosen, seen: map[string]sighting{}, history: &history{top: top, depth: image.Depth(), below: map[int]*layer.FS{}, lastSeen: map[string]*layer.FS{}}}
	// Popping an upgrade brings back the records that it removed, and some of those may be chosen too.
	result := &Result{}
	for at, deepest := -1, 0; at < deepest; {
		at = deepest
		if result.FS, err = w.history.first(all[at].image.Depth()); err != nil {
			return nil, err
		}
		w.history.base = result.FS
		result.Image, result.Subject = all[at].image, plan.Subject{FS: result.FS, Top: ".", Image: &all[at].config}
		if w.base, w.ledger, err = Records(ctx, result.Subject); err != nil {
			return nil, err
		}
		for _, r := range w.base {
			if _, ok := w.seen[r.ID()]; !ok {
				w.seen[r.ID()] = sight(r, result.FS, all, at)
			}
			if s := w.seen[r.ID()]; w.chosen(r) && s.goneFrom < len(all) {
				deepest = max(deepest, s.goneFrom)
			}
		}
		if chosen == nil {
			deepest = len(all) - 1
		}
	}
	return result, w.finish(ctx, result)
}

// FromDir takes the chosen rules off a directory. Since a directory has no
// earlier content, that works only for rules that added files.
func FromDir(ctx context.Context, sub plan.Subject, chosen Choice) (_ *Result, err error) {
	w := work{choice: chosen}
	if w.base, w.ledger, err = Records(ctx, sub); err != nil {
		return nil, err
	}
	result := &Result{Subject: sub}
	return result, w.finish(ctx, result)
}

// work is what is known of the records once the base has been chosen.
type work struct {
	choice  Choice
	base    []*record.Record
	ledger  *record.Ledger      // of the base
	seen    map[string]sighting // by ID: the base's records, and those of the popped steps
	history *history            // nil for a directory
}

func (w *work) chosen(r *record.Record) bool { return w.choice == nil || w.choice(r) }

// withRemoved adds to the rules that are to be restored the chosen ones whose records they removed.
// Undoing an upgrade brings the old version back with its patches, and those may have to come off too.
func (w *work) withRemoved(ctx context.Context, sub plan.Subject, restored []*record.Record) ([]*record.Record, error) {
	for i := 0; i < len(restored) && w.history != nil; i++ { // the list grows
		removed := map[string]bool{}
		for _, f := range restored[i].Files {
			if f.After == record.Absent && path.Base(path.Dir(f.Path)) == python.NoteDir {
				removed[f.Path] = true
			}
		}
		if len(removed) == 0 {
			continue
		}
		before, err := w.history.before(restored[i])
		if err != nil {
			return nil, err
		}
		sub.FS = before
		earlier, _, err := Records(ctx, sub)
		if err != nil {
			return nil, err
		}
		for _, r := range earlier {
			if removed[r.Path] && w.chosen(r) {
				w.history.lastSeen[r.ID()], restored = before, append(restored, r)
			}
		}
	}
	slices.SortStableFunc(restored, func(a, b *record.Record) int { return cmp.Compare(a.Order, b.Order) })
	return restored, nil
}

// finish sorts the records into those to restore, to replay and to leave, and works out the prelude.
func (w *work) finish(ctx context.Context, result *Result) error {
	inBase := map[string]bool{}
	for _, r := range w.base {
		inBase[r.ID()] = true
	}
	var popped []sighting
	removedBy := map[string]*record.Record{} // a record's file → the popped rule that removed it with its package
	for _, s := range slices.SortedFunc(maps.Values(w.seen), func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.ID(), b.ID()))
	}) {
		if !inBase[s.ID()] {
			popped = append(popped, s)
			for _, f := range s.Files {
				removedBy[f.Path] = s.Record
			}
		}
	}
	var restored, staying []*record.Record
	var replayed []sighting
	for _, r := range w.base {
		// If no popped rule removed an uncovered record, then a popped revert did, and it has to be reverted again.
		if w.chosen(r) || w.seen[r.ID()].uncovered && removedBy[r.Path] == nil {
			restored = append(restored, r)
		} else {
			staying = append(staying, r)
		}
	}
	restored, err := w.withRemoved(ctx, result.Subject, restored)
	if err != nil {
		return err
	}
	off := slices.Clone(restored)
	for _, s := range popped {
		switch by := removedBy[s.Path]; {
		case w.chosen(s.Record):
			off = append(off, s.Record)
		case by == nil || w.chosen(by):
			replayed, staying = append(replayed, s), append(staying, s.Record)
		}
	}
	if err := refuseSharing(off, staying); err != nil {
		return err
	}
	p := newPrelude(result.Subject, w.history, slices.Concat(off, staying))
	if err := p.restore(restored, w.ledger); err != nil {
		return err
	}
	if err := p.replay(replayed, off); err != nil {
		return err
	}
	result.Prelude = p.result()
	for _, r := range off {
		result.Taken = appendNew(result.Taken, r.Rule)
	}
	for _, r := range restored {
		result.Restored = appendNew(result.Restored, r.Rule)
	}
	for _, s := range replayed {
		result.Kept = appendNew(result.Kept, s.Rule)
	}
	return nil
}

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

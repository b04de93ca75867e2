package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fvbommel/sortorder"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// plan returns the tags of all entries, in the config's order. An entry that
// yields none has a failed Tag in their place.
func (r *run) plan(ctx context.Context, entries []*entry) ([]*Tag, error) {
	listings := map[string]func() ([]string, error){}
	for _, e := range entries {
		listings[e.From.Name()] = sync.OnceValues(func() ([]string, error) { return r.Source.Tags(ctx, e.From.Repository) })
	}
	planned := make([][]*Tag, len(entries))
	each(ctx, entries, func(i int, e *entry) { planned[i] = e.plan(ctx, listings[e.From.Name()]) })
	return resolveClaims(ctx, slices.Concat(planned...))
}

func (e *entry) plan(ctx context.Context, listing func() ([]string, error)) (tags []*Tag) {
	names, err := e.search(ctx, listing)
	if err != nil {
		whole := &Tag{entry: e, Status: Pending}
		whole.fail(ctx, err)
		tags = append(tags, whole)
	}
	for _, listed := range e.Tags.List {
		names = append(names, string(listed))
	}
	slices.SortFunc(names, sortorder.NaturalCompare)
	for _, name := range slices.Compact(names) {
		t := &Tag{entry: e, from: name, to: e.ToTag.expand(name), Status: Pending}
		if err := errors.Join(descriptor.CheckTag(t.from), descriptor.CheckTag(t.to)); err != nil {
			t.fail(ctx, err)
		}
		tags = append(tags, t)
	}
	return tags
}

// search returns the tags that the filters select.
func (e *entry) search(ctx context.Context, listing func() ([]string, error)) ([]string, error) {
	if !e.Tags.searches() {
		return nil, nil
	}
	all, err := listing()
	if err != nil {
		return nil, err
	}
	if doubtful := e.doubtfulResults(all); len(doubtful) > 0 {
		zerolog.Ctx(ctx).Warn().Str("repository", e.From.Name()).Str("tags", strings.Join(doubtful, " ")).
			Msg("left out: to-tag makes such names; if they are sources, put them under list")
	}
	selected := e.Tags.filter(slices.DeleteFunc(slices.Clone(all), e.isResult))
	if len(selected) == 0 {
		return nil, configError{e.Errorf("tags", "none of the %d tags of %s is selected", len(all), e.From.Name())}
	}
	return selected, nil
}

// isResult reports whether to-tag could have made a tag, such as 2.10-patched. A mirror
// within one repository must not patch those again.
func (e *entry) isResult(tag string) bool {
	return slices.ContainsFunc(e.neighbours, func(t template) bool { _, ok := t.invert(tag); return ok })
}

// doubtfulResults returns the tags that look like results but have no source, such as 2.10-patched without 2.10.
func (e *entry) doubtfulResults(all []string) []string {
	explained := map[string]bool{}
	for _, t := range e.neighbours {
		for _, source := range all {
			explained[t.expand(source)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(tag string) bool {
		return explained[tag] || !e.isResult(tag) || !e.Tags.passes(tag) || slices.Contains(e.Tags.List, tagName(tag))
	})
}

// resolveClaims sees to it that each destination tag has one source. Entries may overlap if they agree.
func resolveClaims(ctx context.Context, planned []*Tag) ([]*Tag, error) {
	var tags []*Tag
	var unlisted []*entry
	claims := map[string]*Tag{}
	for _, t := range planned {
		first := claims[t.Destination()]
		switch {
		case t.to == "" && !errors.Is(t.Err, ErrConfig):
			unlisted = append(unlisted, t.entry)
		case t.to == "":
		case first == nil:
			claims[t.Destination()] = t
		case first.Source() == t.Source() && first.entry.agrees(t.entry):
			continue
		default:
			return nil, configError{t.entry.Errorf("to", "%s would be written both from %s and, by the entry on line %d, from %s; narrow the tags, or tell them apart with to-tag",
				t.Destination(), t.Source(), first.entry.Line(), first.Source())}
		}
		tags = append(tags, t)
	}
	for _, t := range claims {
		if i := slices.IndexFunc(unlisted, func(e *entry) bool { return e != t.entry && e.mayWrite(t) }); i >= 0 {
			t.fail(ctx, fmt.Errorf("held back: %s may also write this tag, and its tags could not be listed", unlisted[i].From.Name()))
		}
	}
	return tags, nil
}

func (e *entry) agrees(other *entry) bool {
	return e.recipe == other.recipe && e.CopyIfMissing == other.CopyIfMissing && e.Overwrite == other.Overwrite
}

// mayWrite reports whether the entry's filters could select a tag that goes where t does.
func (e *entry) mayWrite(t *Tag) bool {
	source, ok := e.ToTag.invert(t.to)
	return ok && e.To.Name() == t.entry.To.Name() && (e.ToTag.fixed || e.Tags.passes(source))
}

package place

import (
	"context"
	"maps"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/glob"
	"github.com/layerpatch/layerpatch/internal/unidiff"
)

// optionJIT is the key of the globs of --jit in a record, one on each line.
const optionJIT = "jit"

// placed is the action of a part.
type placed struct {
	index *unidiff.Index
	moves map[string]string
	// optional are the files that nothing runs, such as an installed changelog. Those are
	// patched if they match, and do not stand in the way if they have drifted.
	optional []string
	jit      glob.Set
}

func (pl placed) Fingerprint() string { return pl.index.Select(pl.moves).Fingerprint() }

func (pl placed) Reverse() action.Action {
	pl.index = pl.index.Reverse()
	return pl
}

func (pl placed) Apply(ctx context.Context, target action.Target) (action.Result, error) {
	result, err := pl.index.Select(pl.moves).Apply(ctx, target)
	if err == nil && result.Outcome == action.Conflict && len(pl.optional) > 0 {
		result, err = pl.withoutDrifted(ctx, target)
	}
	if len(pl.jit) > 0 {
		options := map[string]string{optionJIT: strings.Join(pl.jit, "\n")}
		maps.Copy(options, result.Options)
		result.Options = options
	}
	return result, err
}

// withoutDrifted applies the other files, and those optional ones that have the same outcome.
func (pl placed) withoutDrifted(ctx context.Context, target action.Target) (result action.Result, err error) {
	moves := maps.Clone(pl.moves)
	for _, name := range pl.optional {
		delete(moves, name)
	}
	want := action.Applied
	if len(moves) > 0 {
		if result, err = pl.index.Select(moves).Apply(ctx, target); err != nil || result.Outcome == action.Conflict {
			return result, err
		}
		want = result.Outcome
	}
	var skipped []string
	for _, name := range pl.optional {
		alone, err := pl.index.Select(map[string]string{name: pl.moves[name]}).Apply(ctx, action.Target{Tree: target.Tree})
		switch {
		case err != nil:
			return alone, err
		case alone.Outcome == want:
			moves[name] = pl.moves[name]
		default:
			skipped = append(skipped, name)
		}
	}
	if len(moves) == 0 {
		result = idle("the diff changes only files that nothing runs, and those do not match")
	} else {
		result, err = pl.index.Select(moves).Apply(ctx, target)
	}
	result.Skipped = append(result.Skipped, skipped...)
	return result, err
}

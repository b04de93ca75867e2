package mirror

import (
	"context"
	"os"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/layer"
)

// usableCache returns cache if it can be written, and else a temporary one:
// with none, a layer would be read again for each tag that has it.
func usableCache(ctx context.Context, cache layer.Cache) (_ layer.Cache, discard func()) {
	if cache.Dir != "" {
		err := probe(cache.Dir)
		if err == nil {
			return cache, func() {}
		}
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot write to the cache; using a temporary one")
	}
	dir, err := os.MkdirTemp("", "layerpatch-mirror-")
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("no temporary cache: shared layers may be read more than once")
		return cache, func() {}
	}
	cache.Dir = dir
	return cache, func() { _ = os.RemoveAll(dir) } // what is left is the system's to clear
}

func probe(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	made, err := os.MkdirTemp(dir, "probe-")
	if err != nil {
		return err
	}
	return os.Remove(made)
}

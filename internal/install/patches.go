package install

import (
	"context"
	"path"
	"slices"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
)

// checkPatches warns of the patches that go with the versions that are replaced.
func (r *run) checkPatches(ctx context.Context) error {
	ledger, err := record.Load(r.survey, manifest.Runtime{})
	if err != nil {
		return err
	}
	for _, s := range r.steps {
		if !s.changes() || s.wheel == nil || s.old == nil {
			continue
		}
		notes, metadata := path.Join(s.old.Info, python.NoteDir), path.Join(s.old.Info, "METADATA")
		for _, earlier := range ledger.Records {
			if path.Dir(earlier.Path) == notes && !slices.Contains(ledger.Touching(metadata), earlier) {
				zerolog.Ctx(ctx).Warn().Str("site", "/"+s.old.Site.Dir).
					Msgf("the patch %q goes with %s, unless a later rule applies it again", earlier.Rule, nameAndVersion(s.old))
			}
		}
	}
	return nil
}

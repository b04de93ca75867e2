package install

import (
	"context"
	"encoding/json"
	"path"
	"slices"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/python"
	"github.com/layerpatch/layerpatch/internal/record"
)

// checkPatches looks for patches that would go with the versions that are replaced. One of
// an earlier run gets a warning. One of this run is a conflict, since it is reported as applied.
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
		if rule := r.justPatched(s.old); rule != "" {
			s.conflict("the rule %s has just patched %s, and replacing it would undo that; install the package first, then patch it", rule, nameAndVersion(s.old))
		}
		for _, earlier := range ledger.Records {
			if s.changes() && path.Dir(earlier.Path) == notes && !slices.Contains(ledger.Touching(metadata), earlier) {
				zerolog.Ctx(ctx).Warn().Str("site", "/"+s.old.Site.Dir).
					Msgf("the patch %q goes with %s, unless a later rule applies it again", earlier.Rule, nameAndVersion(s.old))
			}
		}
	}
	return nil
}

// justPatched returns an earlier rule of this run that has written files of a distribution without installing it, or "".
func (r *run) justPatched(d *pyenv.Dist) string {
	files, ok := r.survey.FS.(*overlay.FS)
	if !ok {
		return ""
	} else if _, installed := files.Changed(path.Join(d.Info, "METADATA")); installed {
		return ""
	}
	notes := path.Join(d.Info, python.NoteDir)
	entries, _ := files.ReadDir(notes) // most packages have none
	for _, e := range entries {
		var patch record.Record
		name := path.Join(notes, e.Name())
		text, _ := files.ReadFile(name) // what is no record names no file
		if _, isNew := files.Changed(name); !isNew || json.Unmarshal(text, &patch) != nil {
			continue
		}
		for _, f := range patch.Files {
			if c, changed := files.Changed(path.Join(d.Info, f.Path)); changed && c.Kind == change.File && f.After.Describes(c) {
				return patch.Rule
			}
		}
	}
	return ""
}

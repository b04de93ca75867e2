package main

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

// The two views of a report's outcomes: log lines, and a table.

func (a *app) logOutcomes() {
	for _, image := range a.report.Images {
		log := a.console.Log
		if len(a.report.Images) > 1 {
			log = log.With().Str("platform", cmp.Or(image.Platform, image.Digest)).Logger()
		}
		logImage(log, image, len(a.report.Images) > 1)
	}
}

func logImage(log zerolog.Logger, image *patch.ImageReport, inIndex bool) {
	for _, o := range image.Outcomes {
		event := log.Info().Str("rule", o.Rule).Str("location", o.Location)
		for key, value := range map[string]string{"package": o.Package, "version": o.Version, "note": note(o)} {
			if value != "" {
				event.Str(key, value)
			}
		}
		event.Msg(string(o.Outcome))
		if len(o.Skipped) > 0 {
			log.Info().Str("rule", o.Rule).Str("files", strings.Join(o.Skipped, " ")).Msg("skipped")
		}
	}
	for _, change := range image.Changes {
		log.Debug().Str("path", change.Path).Str("kind", change.Kind).Msg(change.Action)
	}
	if image.LayerSize > 0 {
		log.Info().Int("files", len(image.Changes)).Str("size", humanize.Bytes(uint64(image.LayerSize))).Msg("new layer")
	}
	switch {
	case image.Status == patch.Dropped:
		log.Warn().Str("reason", image.Reason).Msg("dropped")
	case image.Status == patch.Carried && inIndex:
		log.Info().Str("reason", image.Reason).Msg("carried over unchanged")
	case inIndex:
		for _, missing := range image.Missing {
			log.Info().Str("rule", missing.Rule).Str("reason", missing.Detail).Msg("nothing to patch")
		}
	}
}

// note is the short remark on an outcome. A conflict's long one is in the error.
func note(o patch.Outcome) string {
	switch {
	case o.Upstream:
		return "no longer needed: upstream has the fix"
	case o.Outcome == rewrite.NotAffected:
		return o.Detail
	}
	return ""
}

// outcomeTable shows what a dry run found in some images. There "applied" means "would be".
func (a *app) outcomeTable(images []*patch.ImageReport) string {
	var rows [][]string
	for _, image := range images {
		platform := ""
		if len(images) > 1 {
			platform = cmp.Or(image.Platform, "-")
		}
		for _, o := range image.Outcomes {
			outcome, remark := string(o.Outcome), note(o)
			if o.Outcome == rewrite.Applied {
				remark = "unpatched: apply would change it"
			}
			if len(o.Skipped) > 0 {
				remark = strings.TrimPrefix(remark+"; skipped "+english.Plural(len(o.Skipped), "file", ""), "; ")
			}
			rows = append(rows, []string{platform, o.Rule, outcome, strings.TrimSpace(o.Package + " " + o.Version), o.Location, remark})
		}
		for _, missing := range image.Missing {
			rows = append(rows, []string{platform, missing.Rule, "-", "", "", missing.Detail})
		}
		if len(image.Outcomes)+len(image.Missing) == 0 && image.Reason != "" {
			rows = append(rows, []string{platform, "-", string(image.Status), "", "", image.Reason})
		}
	}
	return a.console.Table([]string{"PLATFORM", "RULE", "OUTCOME", "PACKAGE", "LOCATION", "NOTE"}, rows)
}

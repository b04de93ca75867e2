package main

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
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
		a.logImage(log, image)
	}
}

func (a *app) logImage(log zerolog.Logger, image *patch.ImageReport) {
	inIndex := len(a.report.Images) > 1
	for _, rule := range image.TakenOff {
		log.Info().Str("rule", rule).Msg("taken off")
	}
	for _, o := range image.Outcomes {
		event := log.Info().Str("rule", o.Rule).Str("location", o.Location)
		for key, value := range map[string]string{"package": o.Package, "version": o.Version, "note": note(o)} {
			if value != "" {
				event.Str(key, value)
			}
		}
		event.Msg(a.word(o.Outcome))
		if len(o.Skipped) > 0 {
			log.Info().Str("rule", o.Rule).Str("what", strings.Join(o.Skipped, " ")).Msg("skipped")
		}
	}
	for _, other := range image.LeftAlone {
		log.Info().Str("location", other.Path).Str("reason", other.Reason).Msg("left alone")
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

// word is an outcome as tables and logs say it. In a command that only looks, nothing is applied.
func (a *app) word(outcome rewrite.Outcome) string {
	if outcome == rewrite.Applied && a.report.DryRun {
		return "needed"
	}
	return string(outcome)
}

func (a *app) outcomeTable(rows [][]string) string {
	return a.console.Table([]string{"IMAGE", "PLATFORM", "RULE", "OUTCOME", "PACKAGE", "LOCATION", "NOTE"}, rows)
}

// outcomeRows returns what a dry run found in the images of one source, which is named only if there are several.
func (a *app) outcomeRows(source string, images []*patch.ImageReport) (rows [][]string) {
	for _, image := range images {
		platform := ""
		if len(images) > 1 {
			platform = cmp.Or(image.Platform, "-")
		}
		add := func(cells ...string) { rows = append(rows, append([]string{source, platform}, cells...)) }
		for _, o := range image.Outcomes {
			remark := note(o)
			if o.Outcome == rewrite.Applied {
				remark = o.Detail // such as the version that an install replaces
			}
			if len(o.Skipped) > 0 {
				remark = strings.TrimPrefix(remark+"; skipped "+strconv.Itoa(len(o.Skipped)), "; ")
			}
			add(o.Rule, a.word(o.Outcome), strings.TrimSpace(o.Package+" "+o.Version), o.Location, remark)
		}
		for _, missing := range image.Missing {
			add(missing.Rule, "-", "", "", missing.Detail)
		}
		for _, other := range image.LeftAlone {
			add("-", "left alone", "", other.Path, other.Reason)
		}
		if len(image.Outcomes)+len(image.Missing) == 0 && image.Reason != "" {
			add("-", string(image.Status), "", "", image.Reason)
		}
	}
	return rows
}

package main

import (
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/mirror"
	"github.com/layerpatch/layerpatch/patch"
)

// The three views of a mirror's tags: the report, the table and the error.

// A tagReport has for one tag the fields that a report has for one image.
type tagReport struct {
	Status      mirror.Status `json:"status"`
	Reason      string        `json:"reason,omitempty"`
	Error       string        `json:"error,omitempty"`
	Source      image         `json:"source"`
	Destination image         `json:"destination"`
	patch.Report
}

func (a *app) reportTags(tags []*mirror.Tag) {
	named := func(name string, digest v1.Hash) image {
		if digest == (v1.Hash{}) {
			return image{Name: name}
		}
		return image{Name: name, Digest: digest.String()}
	}
	a.report.Tags = make([]tagReport, len(tags))
	for i, t := range tags {
		r := tagReport{Status: t.Status, Reason: t.Reason, Source: named(t.Source(), t.SourceDigest), Destination: named(t.Destination(), t.Digest)}
		r.Images = []*patch.ImageReport{}
		if t.Report != nil {
			r.Images = t.Report.Images
		}
		if t.Err != nil {
			r.Error = t.Err.Error()
		}
		r.Changed = t.Status != mirror.Failed && t.Status != mirror.Pending && t.Digest != t.SourceDigest
		a.report.Changed = a.report.Changed || t.Status != mirror.Failed && t.Status != mirror.UpToDate
		a.report.Tags[i] = r
	}
}

func (a *app) tagTable(tags []*mirror.Tag) string {
	rows := make([][]string, len(tags))
	counts := map[mirror.Status]int{}
	for i, t := range tags {
		note := t.Reason
		if t.Err != nil {
			note, _, _ = strings.Cut(t.Err.Error(), "\n") // the log has all of it
		}
		rows[i] = []string{t.Source(), t.Destination(), string(t.Status), note}
		counts[t.Status]++
	}
	var totals []string
	for _, status := range []mirror.Status{mirror.Patched, mirror.Copied, mirror.UpToDate, mirror.Pending, mirror.Failed} {
		if counts[status] > 0 {
			totals = append(totals, fmt.Sprint(counts[status], " ", status))
		}
	}
	if len(totals) == 0 {
		return "no tag falls to this shard\n"
	}
	return a.console.Table([]string{"SOURCE", "DESTINATION", "STATUS", "NOTE"}, rows) + "\n" + strings.Join(totals, ", ") + "\n"
}

// A failedTagsError counts the failures, and matches each of them, which decides the exit code.
type failedTagsError struct {
	errs []error
	of   int
}

func (e failedTagsError) Error() string {
	return fmt.Sprintf("%d of %d tags failed", len(e.errs), e.of)
}
func (e failedTagsError) Unwrap() []error { return e.errs }

func tagsError(tags []*mirror.Tag) error {
	failed := failedTagsError{of: len(tags)}
	for _, t := range tags {
		if t.Err != nil {
			failed.errs = append(failed.errs, t.Err)
		}
	}
	if failed.errs == nil {
		return nil
	}
	return failed
}

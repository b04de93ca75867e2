package main

import (
	"encoding/json"
	"os"
	"time"

	"github.com/layerpatch/layerpatch/internal/compare"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/store"
)

const reportVersion = 1

// A report is what --report writes, for every command and whether or not it failed.
type report struct {
	Version  int    `json:"version"`
	Command  string `json:"command"`
	ExitCode int    `json:"exitCode"`
	Error    string `json:"error,omitempty"`
	// DryRun says that the command only looked, so that "applied" means "would be".
	DryRun      bool  `json:"dryRun,omitempty"`
	Source      image `json:"source,omitzero"`
	Destination image `json:"destination,omitzero"`
	patch.Report
	// Sources are those of a command that takes several, and Differences what diff found between its two.
	Sources     []sourceReport  `json:"sources,omitzero"`
	Differences *compare.Result `json:"differences,omitzero"`
	Tags        []tagReport     `json:"tags,omitzero"`
	// LeftBehind names the source's signatures and other attachments, which do not hold for the result.
	LeftBehind []string `json:"leftBehind,omitempty"`
	BytesRead  int64    `json:"bytesRead"`
	Seconds    float64  `json:"seconds"`
}

type sourceReport struct {
	Source image  `json:"source"`
	Error  string `json:"error,omitempty"`
	*patch.Report
}

type image struct {
	Name   string `json:"name"`
	Digest string `json:"digest,omitempty"`
}

func (a *app) writeReport(failure error) error {
	if a.output.report == "" || a.report.Command == "" {
		return nil
	}
	r := a.report
	r.Version, r.ExitCode = reportVersion, exitCode(failure)
	r.BytesRead, r.Seconds = a.console.BytesRead(), time.Since(a.started).Round(time.Millisecond).Seconds()
	if failure != nil {
		r.Error = failure.Error()
	}
	if r.Images == nil {
		r.Images = []*patch.ImageReport{}
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if a.output.report == store.Pipe {
		return a.console.Print(string(text))
	}
	return os.WriteFile(a.output.report, text, 0o666)
}

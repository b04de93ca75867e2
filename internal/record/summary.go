package record

import (
	"encoding/json"
	"slices"

	"github.com/layerpatch/layerpatch/internal/manifest"
)

// A Run is one entry of the label [manifest.SummaryKey]. It has no date and no
// version of layerpatch, so that the same edits always give the same digest.
type Run struct {
	// Version is the format's.
	Version int `json:"version"`
	// Source is the digest of the image that was patched.
	Source string `json:"source"`
	// Rules are those that changed something. More counts those that the label has no room for.
	Rules []string `json:"rules"`
	More  int      `json:"more,omitempty"`
	// Recorded says that each rule left a record. The first releases kept none.
	Recorded bool `json:"recorded,omitempty"`
}

// Comment is what the image's history says of a run on source.
func Comment(source string) string { return "applied to " + source }

// A Summary is the label's entries, oldest first. They keep whatever later formats have put in them.
type Summary []json.RawMessage

// ReadSummary reads the label. Anyone can write one, so a bad one is no error: it says nothing.
func ReadSummary(labels map[string]string) Summary {
	var s Summary
	var runs []Run
	if text := []byte(labels[manifest.SummaryKey]); json.Unmarshal(text, &runs) != nil || json.Unmarshal(text, &s) != nil {
		return nil
	}
	return s
}

// Runs parses the entries.
func (s Summary) Runs() []Run {
	var runs []Run
	for _, raw := range s {
		var run Run
		_ = json.Unmarshal(raw, &run) // ReadSummary has checked it
		runs = append(runs, run)
	}
	return runs
}

func (r Run) encode() json.RawMessage {
	raw, _ := json.Marshal(r) // strings and numbers cannot fail
	return raw
}

// Without returns the summary less some rules, and less the runs that have no others.
func (s Summary) Without(rules []string) Summary {
	var kept Summary
	for i, run := range s.Runs() {
		had := len(run.Rules)
		run.Rules = slices.DeleteFunc(run.Rules, func(rule string) bool { return slices.Contains(rules, rule) })
		switch len(run.Rules) {
		case had:
			kept = append(kept, s[i])
		case 0:
		default:
			kept = append(kept, run.encode())
		}
	}
	return kept
}

// With returns the summary with one more run. To fit the label, the oldest runs go, and then the last rules.
func (s Summary) With(source string, rules []string) Summary {
	run := Run{Version: version, Source: source, Rules: rules, Recorded: true}
	for {
		with := append(slices.Clip(s), run.encode())
		excess := len(manifest.SummaryKey) + len(with.String()) - maxLabel
		switch {
		case excess < 0:
			return with
		case len(s) > 0:
			s = s[1:]
		default:
			for ; excess >= 0 && len(run.Rules) > 0; run.More++ {
				last := len(run.Rules) - 1
				excess, run.Rules = excess-len(run.Rules[last])-len(`"",`), run.Rules[:last]
			}
		}
	}
}

// String returns the label's text, which is empty if there are no runs.
func (s Summary) String() string {
	if len(s) == 0 {
		return ""
	}
	text, _ := json.Marshal(s) // the entries are valid JSON
	return string(text)
}

// IsRecorded reports whether every run has left records, so that a file without one is not of our making.
func (s Summary) IsRecorded() bool {
	return !slices.ContainsFunc(s.Runs(), func(run Run) bool { return !run.Recorded })
}

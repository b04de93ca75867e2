package patch

import "encoding/json"

// ProvenanceKey is the label, and the annotation, in which a patched image
// lists its patches: a JSON array of [Provenance], oldest first.
const ProvenanceKey = "layerpatch.patches"

const provenanceVersion = 1

// A Provenance records one patch. It has no date and no version of layerpatch,
// so that the same edits always give the same digest.
type Provenance struct {
	// Version is the format's.
	Version int `json:"version"`
	// Source is the digest of the image that was patched.
	Source string `json:"source"`
	// Rules are those that changed something.
	Rules []string `json:"rules"`
}

// readProvenance reads a label. Anyone can write one, so a bad one is no error: it says nothing.
func readProvenance(label string) []Provenance {
	var records []Provenance
	if json.Unmarshal([]byte(label), &records) != nil {
		return nil
	}
	return records
}

// appendProvenance adds to a label, and keeps whatever later formats have put in its records.
func appendProvenance(label string, record Provenance) (string, error) {
	var records []json.RawMessage
	if json.Unmarshal([]byte(label), &records) != nil {
		records = nil
	}
	raw, err := json.Marshal(record)
	if err != nil {
		return "", err
	}
	raw, err = json.Marshal(append(records, raw))
	return string(raw), err
}

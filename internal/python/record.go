package python

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"path"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/internal/splice"
)

// updateRecords rewrites the rows of the changed files in every *.dist-info/RECORD.
func (s *Survey) updateRecords(changes *changeSet) ([]Change, error) {
	added := map[string][]Change{} // by metadata directory
	for _, change := range changes.sorted() {
		if in := change.AddedTo; in != nil && !in.Editable {
			added[in.metadata] = append(added[in.metadata], change)
		}
	}
	var updates []Change
	for _, site := range s.sortedSites() {
		for _, e := range site.entries {
			if !isDistInfo(e) {
				continue
			}
			metadata := path.Join(site.dir, e.Name())
			name := path.Join(changes.resolveDir(metadata), "RECORD")
			if _, patched := changes.byPath[name]; patched {
				continue // a rule has edited it, and knows best
			}
			old, err := s.read(name)
			if err != nil {
				return nil, err
			}
			if old == nil {
				continue
			}
			if record := updateRecord(old, site.dir, changes, added[metadata]); record != nil {
				updates = append(updates, Change{Path: name, Content: record})
			}
		}
	}
	return uniqueByPath(updates), nil
}

// updateRecord returns the new RECORD, or nil if it stays as it is. Other rows keep their bytes.
func updateRecord(record []byte, site string, changes *changeSet, added []Change) []byte {
	newline := "\n"
	if bytes.Contains(record, []byte("\r\n")) {
		newline = "\r\n"
	}
	var edits []splice.Splice
	listed := map[string]bool{}
	offset := 0
	for line := range bytes.Lines(record) {
		start := offset
		offset += len(line)
		// Nearly every row is dismissed by its base name, without being parsed.
		if file, _, _ := bytes.Cut(line, []byte(",")); line[0] != '"' && !changes.bases[string(file[bytes.LastIndexByte(file, '/')+1:])] {
			continue
		}
		row, err := csv.NewReader(bytes.NewReader(line)).Read()
		if err != nil {
			continue
		}
		change, ok := changes.find(site, row[0])
		listed[change.Path] = true
		switch {
		case ok && change.Delete:
			edits = append(edits, splice.At(start, offset, ""))
		case ok && len(row) > 1 && row[1] != "": // a row may have no hash, and then stays true
			edits = append(edits, splice.At(start, start+len(bytes.TrimRight(line, "\r\n")), recordRow(row[0], change.Content)))
		}
	}
	// New rows go first, where no missing final newline is in the way.
	var rows strings.Builder
	for _, change := range added {
		if !listed[change.Path] {
			rows.WriteString(recordRow(relative(site, change.Path), change.Content) + newline)
		}
	}
	if rows.Len() > 0 {
		edits = append(edits, splice.At(0, 0, rows.String()))
	}
	return splice.Apply(record, edits)
}

func recordRow(name string, content []byte) string {
	sum := sha256.Sum256(content)
	var row strings.Builder
	// A Builder does not fail.
	_ = csv.NewWriter(&row).WriteAll([][]string{{name, "sha256=" + base64.RawURLEncoding.EncodeToString(sum[:]), strconv.Itoa(len(content))}})
	return strings.TrimSuffix(row.String(), "\n")
}

// relative spells name from dir. Both are clean paths from the root.
func relative(dir, name string) string {
	up := 0
	for ; dir != "." && !strings.HasPrefix(name, dir+"/"); dir = path.Dir(dir) {
		up++
	}
	return strings.Repeat("../", up) + strings.TrimPrefix(name, dir+"/")
}

// uniqueByPath drops the repeats that come of one record being linked into several sites.
func uniqueByPath(changes []Change) []Change {
	set := changeSet{byPath: map[string]Change{}, bases: map[string]bool{}}
	set.add(changes...)
	return set.sorted()
}

package python

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"path"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/splice"
)

// A Row is what a RECORD says of one file. The zero Row describes none.
type Row struct {
	Hash string // as in "sha256=…", and empty if the row has none
	Size int64
}

// Describes reports whether the row has the hash of content.
func (r Row) Describes(content []byte) bool { return r.Hash == recordHash(sha256.Sum256(content)) }

func recordHash(sum [sha256.Size]byte) string {
	return "sha256=" + base64.RawURLEncoding.EncodeToString(sum[:])
}

// Shipped returns the rows of an installation's RECORD, by path. There are none for a nil installation.
func (s *Survey) Shipped(in *Installation) (map[string]Row, error) {
	if in == nil || in.Metadata == "" {
		return nil, nil
	}
	if in.shipped != nil {
		return in.shipped, nil
	}
	text, err := s.read(in.Metadata, "RECORD")
	if err != nil {
		return nil, err
	}
	in.shipped = map[string]Row{}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord, reader.ReuseRecord = -1, true
	for row, err := reader.Read(); err == nil; row, err = reader.Read() { // a damaged row ends what can be known
		if len(row) == 3 && row[1] != "" {
			size, _ := strconv.ParseInt(row[2], 10, 64)
			in.shipped[rootpath.Join(in.Site, row[0])] = Row{row[1], size}
		}
	}
	return in.shipped, nil
}

// updateRecords rewrites the rows of the changed files in every *.dist-info/RECORD.
func (s *Survey) updateRecords(changes *changeSet) ([]change.Change, error) {
	var listed []string
	for _, site := range s.sortedSites() {
		for _, e := range site.entries {
			if isDistInfo(e) {
				listed = append(listed, path.Join(site.dir, e.Name()))
			}
		}
	}
	updates, err := rewriteEach(listed, func(metadata string) (*change.Change, error) {
		name := path.Join(changes.resolveDir(metadata), "RECORD")
		old, err := s.read(name)
		if old == nil {
			return nil, err
		}
		if record := updateRecord(old, path.Dir(metadata), changes, changes.added[metadata]); record != nil && !bytes.Equal(record, old) {
			return new(change.Write(name, record)), err
		}
		return nil, err
	})
	return uniqueByPath(updates), err
}

// updateRecord returns the new RECORD, or nil if it stays as it is. Other rows keep their bytes.
func updateRecord(record []byte, site string, changes *changeSet, added []change.Change) []byte {
	newline := "\n"
	if bytes.Contains(record, []byte("\r\n")) {
		newline = "\r\n"
	}
	var edits []splice.Splice
	listed := map[string]bool{}
	offset, buffered := 0, bufio.NewReader(nil) // which csv would make anew for each row
	for line := range bytes.Lines(record) {
		start := offset
		offset += len(line)
		// Nearly every row is dismissed by its base name, without being parsed.
		if file, _, _ := bytes.Cut(line, []byte(",")); line[0] != '"' && !changes.hasBase(file) {
			continue
		}
		buffered.Reset(bytes.NewReader(line))
		row, err := csv.NewReader(buffered).Read()
		if err != nil {
			continue
		}
		c, ok := changes.find(site, row[0])
		listed[c.Path] = true
		switch {
		case ok && c.Kind == change.Removal:
			edits = append(edits, splice.At(start, offset, ""))
		case ok && len(row) > 1 && row[1] != "": // a row may have no hash, and then stays true
			edits = append(edits, splice.At(start, start+len(bytes.TrimRight(line, "\r\n")), recordRow(row[0], c.Content)))
		}
	}
	// New rows go first, where no missing final newline is in the way.
	var rows strings.Builder
	for _, c := range added {
		if !listed[c.Path] {
			rows.WriteString(recordRow(Relative(site, c.Path), c.Content) + newline)
		}
	}
	if rows.Len() > 0 {
		edits = append(edits, splice.At(0, 0, rows.String()))
	}
	return splice.Apply(record, edits)
}

func recordRow(name string, content change.Content) string {
	var row strings.Builder
	// A Builder does not fail.
	_ = csv.NewWriter(&row).WriteAll([][]string{{name, recordHash(content.SHA256), strconv.FormatInt(content.Size, 10)}})
	return strings.TrimSuffix(row.String(), "\n")
}

// Relative spells name from dir. Both are clean paths from the root.
func Relative(dir, name string) string {
	up := 0
	for ; dir != "." && !strings.HasPrefix(name, dir+"/"); dir = path.Dir(dir) {
		up++
	}
	return strings.Repeat("../", up) + strings.TrimPrefix(name, dir+"/")
}

package wheel

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A Row is one line of a RECORD.
type Row struct {
	// Path is relative to the directory that the .dist-info is in, or absolute.
	Path string
	// Hash is as in "sha256=47DEQpj8…". It and Size may be empty.
	Hash, Size string
}

// Hash spells a SHA-256 as a RECORD does.
func Hash(sum [32]byte) string { return "sha256=" + base64.RawURLEncoding.EncodeToString(sum[:]) }

// ParseRecord reads a RECORD.
func ParseRecord(text []byte) ([]Row, error) {
	r := csv.NewReader(bytes.NewReader(text))
	r.FieldsPerRecord, r.LazyQuotes, r.ReuseRecord = -1, true, true
	var rows []Row
	for {
		fields, err := r.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, fmt.Errorf("RECORD: %w", err)
		}
		var row [3]string
		copy(row[:], fields)
		rows = append(rows, Row{row[0], strings.TrimRight(row[1], "="), row[2]})
	}
}

// FormatRecord writes rows as pip does: sorted, with CRLF.
func FormatRecord(rows []Row) []byte {
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	w.UseCRLF = true
	for _, row := range slices.SortedFunc(slices.Values(rows), func(a, b Row) int { return strings.Compare(a.Path, b.Path) }) {
		_ = w.Write([]string{row.Path, row.Hash, row.Size}) // to memory
	}
	w.Flush()
	return text.Bytes()
}

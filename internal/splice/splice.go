// Package splice replaces ranges of a text, and keeps every other byte.
package splice

import (
	"cmp"
	"slices"
)

// A Splice replaces the bytes from Start to End.
type Splice struct {
	Start, End int
	Text       string
}

// At returns a Splice.
func At(start, end int, text string) Splice { return Splice{start, end, text} }

// Apply returns a spliced copy of data, or nil if there are no splices. They must not overlap.
func Apply(data []byte, splices []Splice) []byte {
	if len(splices) == 0 {
		return nil
	}
	slices.SortStableFunc(splices, func(a, b Splice) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	size := len(data)
	for _, s := range splices {
		size += len(s.Text) - (s.End - s.Start)
	}
	out := make([]byte, 0, size)
	done := 0
	for _, s := range splices {
		out = append(append(out, data[done:s.Start]...), s.Text...)
		done = s.End
	}
	return append(out, data[done:]...)
}

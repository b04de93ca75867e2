package python

import (
	"cmp"
	"slices"
)

// A splice replaces the bytes from start to end.
type splice struct {
	start, end int
	text       string
}

// applySplices returns nil if there are none. They must not overlap.
func applySplices(data []byte, splices []splice) []byte {
	if len(splices) == 0 {
		return nil
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	out := make([]byte, 0, len(data))
	done := 0
	for _, s := range splices {
		out = append(append(out, data[done:s.start]...), s.text...)
		done = s.end
	}
	return append(out, data[done:]...)
}

package layer

import (
	"archive/tar"
	"fmt"
	"slices"
	"sync"
)

// Marks let a search skip the files that it has read in an earlier run. Like a scan, they
// depend on a layer's digest alone, and are kept in the cache: a bit for each entry and key.
type marks struct {
	mu    sync.Mutex
	bits  map[string][]byte
	grown []string // the keys with bits that the cache lacks
}

// Mark notes that a regular file's content has a property, such as "lacks the word TODO".
// The key must change whenever the meaning of that property does.
func (i info) Mark(key string) {
	i.withMarks(key, func(m *marks, bits []byte) {
		bits[i.index/8] |= 1 << (i.index % 8)
		if !slices.Contains(m.grown, key) {
			m.grown = append(m.grown, key)
		}
	})
}

// Marked reports whether Mark is known to have been called with key, for this entry of this layer.
func (i info) Marked(key string) (marked bool) {
	i.withMarks(key, func(_ *marks, bits []byte) { marked = bits[i.index/8]>>(i.index%8)&1 == 1 })
	return marked
}

// withMarks calls use, for a regular file, with its layer's bits for key. They come from the cache if need be.
func (i info) withMarks(key string, use func(*marks, []byte)) {
	if i.kind != tar.TypeReg {
		return
	}
	src := i.fsys.layers[i.layer]
	m := &src.shared.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bits[key] == nil {
		m.bits[key] = make([]byte, len(src.shared.scan.entries)/8+1)
		copy(m.bits[key], src.scanner.Note(src.marksNote(key)))
	}
	use(m, m.bits[key])
}

func (s *source) saveMarks() {
	m := &s.shared.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range m.grown {
		s.scanner.SetNote(s.marksNote(key), m.bits[key])
	}
	m.grown = nil
}

func (s *source) marksNote(key string) string { return fmt.Sprintln("marks", entryName(s.id), key) }

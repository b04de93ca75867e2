package layer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/layerpatch/layerpatch/internal/spool"
)

// A source is one layer of one open image.
type source struct {
	ctx     context.Context // of Scanner.Open, since io/fs passes none
	scanner *Scanner
	blob    Blob
	id      identity
	shared  *sharedScan
	// scannedHere means that the shared scan was made from blob, which thus needs no proof.
	scannedHere bool

	mu       sync.Mutex
	again    []*scan // later passes, for content that the shared scan lacks
	damaged  bool    // the shared scan's spool cannot be trusted
	repaired bool    // a later pass has replaced the damaged scan in the cache
}

// content is one file of a layer.
type content struct {
	*source
	index int // of the entry
}

// ReadAt reads within the file. The caller keeps to its size.
func (c content) ReadAt(p []byte, offset int64) (int, error) {
	if head := c.shared.scan.entries[c.index].inline; offset+int64(len(p)) <= int64(len(head)) {
		return copy(p, head[offset:]), nil
	}
	for {
		s, err := c.find()
		if err != nil {
			return 0, err
		}
		n, err := s.spool.ReadAt(p, s.entries[c.index].kept+offset)
		if !errors.Is(err, spool.ErrDamaged) || s != c.shared.scan {
			return n, err
		}
		zerolog.Ctx(c.ctx).Debug().Err(err).Stringer("layer", c.id.digest).Msg("cached scan not used")
		c.mu.Lock()
		c.damaged = true
		c.mu.Unlock()
	}
}

// find returns a scan that has the file, and reads the layer again if none does.
func (c content) find() (*scan, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.holder(c.index); s != nil {
		return s, nil
	}
	// If the first scan had no room for a.py, b.py is probably needed next. So the pass keeps all text with that ending.
	name := c.shared.scan.entries[c.index].name
	return c.readAgain(selection{map[int]bool{c.index: true}, cmp.Or(path.Ext(name), path.Base(name))})
}

// prefetch makes one pass for all of the entries that no scan has kept.
func (s *source) prefetch(indexes []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	needed := map[int]bool{}
	for _, index := range indexes {
		if s.shared.scan.entries[index].size > headSize && s.holder(index) == nil {
			needed[index] = true
		}
	}
	if len(needed) == 0 {
		return nil
	}
	_, err := s.readAgain(selection{needed, noText})
	return err
}

// holder returns a scan that has kept an entry's content, or nil. The caller holds mu.
func (s *source) holder(index int) *scan {
	if !s.damaged && s.shared.scan.has(index) {
		return s.shared.scan
	}
	if i := slices.IndexFunc(s.again, func(again *scan) bool { return again.has(index) }); i >= 0 {
		return s.again[i]
	}
	return nil
}

func (s *scan) has(index int) bool { return s.entries[index].kept != notKept }

// readAgain makes another pass over the layer. The caller holds mu.
func (s *source) readAgain(sel selection) (*scan, error) {
	first, cache := s.shared.scan, Cache{}
	if s.damaged && !s.repaired {
		sel.suffix, cache, s.repaired = "", s.scanner.cache, true // this pass replaces the cache's entry
	}
	again, err := s.scanner.read(s.ctx, s, sel, cache, &budget{})
	if err != nil {
		return nil, err
	}
	for index := range sel.needed {
		if len(again.entries) != len(first.entries) || !again.has(index) || again.entries[index].size != first.entries[index].size {
			again.spool.Close()
			return nil, fmt.Errorf("layer %s: %w: prune the cache", s.id.digest, spool.ErrDamaged)
		}
	}
	s.again = append(s.again, again)
	return again, nil
}

func (s *source) close() {
	for _, scanned := range s.again {
		scanned.spool.Close()
	}
	s.saveMarks()
	s.scanner.release(s.id)
}

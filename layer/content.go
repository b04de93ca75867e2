package layer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/rs/zerolog"
)

// A source is one layer of one open image.
type source struct {
	ctx     context.Context // of Scanner.Open, since io/fs passes none
	scanner *Scanner
	blob    Blob
	id      identity
	shared  *sharedScan

	mu      sync.Mutex
	again   []*scan // later passes, for content that the shared scan lacks
	damaged bool    // the shared scan's spool cannot be trusted
}

// content is one file of a layer.
type content struct {
	*source
	index int // of the entry
}

// ReadAt reads within the file. The caller keeps to its size.
func (c content) ReadAt(p []byte, offset int64) (int, error) {
	for {
		s, err := c.find()
		if err != nil {
			return 0, err
		}
		n, err := s.spool.ReadAt(p, s.entries[c.index].kept+offset)
		if !errors.Is(err, errDamaged) || s != c.shared.scan {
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
	hasIt := func(s *scan) bool { return s.entries[c.index].kept != notKept }
	if !c.damaged && hasIt(c.shared.scan) {
		return c.shared.scan, nil
	}
	if i := slices.IndexFunc(c.again, hasIt); i >= 0 {
		return c.again[i], nil
	}

	// Whoever needs one file often needs its like next, so those come along.
	needed := c.shared.scan.entries[c.index]
	sel, cache := selection{needed: needed, suffix: path.Ext(needed.name)}, Cache{}
	switch {
	case c.damaged && hasIt(c.shared.scan) && len(c.again) == 0:
		sel.suffix, cache = "", c.scanner.cache // this pass replaces the entry
	case sel.suffix == "":
		sel.suffix = path.Base(needed.name)
	}
	s, err := c.scanner.read(c.ctx, c.source, sel, cache, &budget{})
	if err != nil {
		return nil, err
	}
	if len(s.entries) != len(c.shared.scan.entries) || !hasIt(s) || s.entries[c.index].size != needed.size {
		s.spool.close()
		return nil, fmt.Errorf("layer %s: %w: prune the cache", c.id.digest, errDamaged)
	}
	c.again = append(c.again, s)
	return s, nil
}

func (s *source) close() {
	for _, scanned := range s.again {
		scanned.spool.close()
	}
	s.scanner.release(s.id)
}

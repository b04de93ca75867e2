package layer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/layerpatch/layerpatch/internal/blobtar"
	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/spool"
)

// A scan is what one pass over a layer found. It does not change afterwards.
type scan struct {
	id identity
	// entries are in the order of the tar. As values they would be in memory twice whenever the slice grows.
	entries     []*entry
	headerBytes int
	spool       *spool.Spool
	challenge   *challenge
}

// A selection says which content a pass keeps. The zero value keeps all text.
type selection struct {
	needed map[int]bool // the entries to keep whatever they hold, by index
	suffix string       // of the names of the text files to keep
}

// noText is a suffix that no name has.
const noText = "/"

// A pass is one reading of a layer, which builds a scan.
type pass struct {
	*scan
	selection
	budget    *budget
	shared    map[attrs]*attrs
	lastAttrs *attrs
	head      [512]byte
}

// scanBlob reads a layer once, and keeps the selected content in sp. The origin is as for a [Prover].
func scanBlob(ctx context.Context, src blobtar.Source, origin string, sel selection, sp *spool.Spool, b *budget) (*scan, error) {
	id := identity{src.Digest, src.Size}
	p := &pass{scan: &scan{id: id, spool: sp, challenge: newChallenge(origin, id.size)}, selection: sel, budget: b, shared: map[attrs]*attrs{}}
	src.Observe = p.challenge.observe
	err := blobtar.Read(ctx, src, p.readEntries)
	if err := cmp.Or(err, sp.Flush()); err != nil {
		b.refund(len(p.entries), p.headerBytes)
		return nil, fmt.Errorf("layer %s: %w", id.digest, err)
	}
	return p.scan, nil
}

func (p *pass) readEntries(tr *blobtar.Reader) error {
	skipped := &entry{kept: notKept}
	var entries slab[entry]
	for {
		header, err := tr.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		e, err := p.entryOf(header)
		if err != nil {
			return err
		}
		if e.size > 0 {
			if err := p.keep(&e, tr); err != nil {
				return err
			}
		}
		if p.suffix != "" && e.kept == notKept {
			p.entries = append(p.entries, skipped) // the first pass has its header
			continue
		}
		p.entries = append(p.entries, entries.new(e))
	}
}

func (p *pass) entryOf(h *tar.Header) (entry, error) {
	if max(len(h.Name), len(h.Linkname)) > maxPath {
		return entry{}, fmt.Errorf("%.80s…: %w of %d bytes in a path", h.Name, ErrLimit, maxPath)
	}
	e := entry{name: cleanName(h.Name), kind: h.Typeflag, kept: notKept, sec: h.ModTime.Unix(), nsec: int32(h.ModTime.Nanosecond())}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.kind, e.size = tar.TypeReg, h.Size
	case tar.TypeChar:
		if h.Devmajor == 0 && h.Devminor == 0 { // which is how overlayfs itself spells a whiteout
			e.name = path.Join(path.Dir(e.name), whiteoutPrefix+path.Base(e.name))
		}
	case tar.TypeSymlink:
		e.inline = h.Linkname
	case tar.TypeLink:
		e.inline = cleanName(h.Linkname)
	}
	cost := len(e.name) + len(e.inline)
	if key := attrsOf(h); p.lastAttrs == nil || key != *p.lastAttrs {
		if p.lastAttrs = p.shared[key]; p.lastAttrs == nil {
			p.lastAttrs = new(key)
			p.shared[key] = p.lastAttrs
			cost += key.bytes()
		}
	}
	e.attrs = p.lastAttrs
	p.headerBytes += cost
	return e, p.budget.spend(1, cost)
}

// cleanName is rootpath.Clean, but holds on to no more of name than it returns.
func cleanName(name string) string {
	if clean := rootpath.Clean(name); len(name)-len(clean) <= len("./"+"/") {
		return clean
	}
	return strings.Clone(rootpath.Clean(name))
}

// keep spools a file's content if it is selected, and otherwise notes its first bytes.
func (p *pass) keep(e *entry, content io.Reader) error {
	head := p.head[:min(e.size, int64(len(p.head)))]
	if _, err := io.ReadFull(content, head); err != nil {
		return err
	}
	isText := bytes.IndexByte(head, 0) < 0
	wanted := isText && e.size <= maxKeptFile && p.spool.HasRoom() && strings.HasSuffix(e.name, p.suffix)
	if !wanted && !p.needed[len(p.entries)] {
		e.inline = string(head[:min(len(head), headSize)])
		return nil
	}
	e.kept = p.spool.Size
	if _, err := p.spool.Write(head); err != nil {
		return err
	}
	return p.spool.Add(content, e.size-int64(len(head)))
}

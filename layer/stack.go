package layer

import (
	"archive/tar"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// A node is one path of the stacked file system.
type node struct {
	*entry
	children map[string]*node
	layer    int32 // that holds the content
	index    int32 // of the entry in that layer
	touched  int32 // the last layer to write this path, or one below it
	cleared  int32 // one more than the last layer to hide this directory's lower content
}

// impliedDir is what runtimes make of a directory that no tar has an entry for.
func impliedDir() *entry {
	return &entry{kind: tar.TypeDir, attrs: &attrs{mode: 0o755}}
}

func (e *entry) isImplied() bool { return e.name == "" }

// step is the rootpath.Step of a tree in which nil is a path that does not exist.
func step(dir *node, name string) (*node, string, error) {
	if dir == nil {
		return nil, "", nil
	}
	child := dir.children[name]
	if child != nil && child.kind == tar.TypeSymlink {
		return child, child.inline, nil
	}
	return child, "", nil
}

// A stacker applies layers in order, as unpacking them would.
type stacker struct {
	root    *node
	implied *entry
	nodes   int
	dirs    int
	layer   int32

	// Tars list a directory's files together, so the last parent is remembered.
	lastDir    string
	lastParent *node
}

func stack(ctx context.Context, layers []*source) (*node, error) {
	s := &stacker{implied: impliedDir()}
	s.root = &node{entry: s.implied}
	for number, src := range layers {
		s.layer, s.lastParent = int32(number), nil
		for i, e := range src.shared.scan.entries {
			if err := s.apply(e, int32(i)); err != nil {
				return nil, fmt.Errorf("layer %s: %s: %w", src.id.digest, e.name, err)
			}
			if i%1024 == 0 && ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
		}
	}
	return s.root, nil
}

func (s *stacker) apply(e *entry, index int32) error {
	dir, base := path.Split(e.name)
	switch {
	case e.kind == tar.TypeXGlobalHeader:
		return nil
	case e.name == ".":
		if e.kind == tar.TypeDir {
			s.root.entry = e
		}
		return nil
	case strings.HasPrefix(base, whiteoutPrefix):
		return s.whiteout(dir, base)
	}

	parent, err := s.parent(dir)
	if err != nil {
		return err
	}
	old := parent.children[base]
	if old != nil && old.kind == tar.TypeDir && e.kind == tar.TypeDir {
		old.entry, old.touched = e, s.layer
		return nil
	}
	n := &node{entry: e, layer: s.layer, index: index, touched: s.layer}
	if e.kind == tar.TypeLink {
		target, err := lookup(s.root, e.inline, false)
		if err != nil || target.kind == tar.TypeDir {
			return fmt.Errorf("%w: a hard link to %s, which is no file", ErrCorrupt, e.inline)
		}
		n.entry, n.layer, n.index = target.entry, target.layer, target.index
	}
	if old != nil || n.kind == tar.TypeSymlink {
		s.lastParent = nil // the way there may have changed
	}
	return s.add(parent, base, n)
}

// parent returns the directory that an entry goes into, and makes it if need be.
//
// A parent that is a link, and has no entry of its own, is followed, as umoci
// and the OCI specification's "applying changesets" have it. Overlayfs would
// hide the link instead; no image builder writes such a layer.
func (s *stacker) parent(dir string) (*node, error) {
	if s.lastParent != nil && dir == s.lastDir {
		return s.lastParent, nil
	}
	resolved, _, err := rootpath.Walk(s.root, dir, step)
	if err != nil {
		return nil, err
	}
	if len(resolved) > maxPath {
		return nil, fmt.Errorf("%w of %d bytes in a path", ErrLimit, maxPath)
	}
	parent := s.root
	if resolved != "." {
		for name := range strings.SplitSeq(resolved, "/") {
			child := parent.children[name]
			if child == nil || child.kind != tar.TypeDir {
				child = &node{entry: s.implied}
				if err := s.add(parent, strings.Clone(name), child); err != nil {
					return nil, err
				}
			}
			child.touched, parent = s.layer, child
		}
	}
	s.lastDir, s.lastParent = dir, parent
	return parent, nil
}

func (s *stacker) add(parent *node, name string, n *node) error {
	if s.nodes++; s.nodes > maxEntries {
		return errTooManyEntries()
	}
	if parent.children == nil {
		if s.dirs++; s.dirs > maxDirectories {
			return fmt.Errorf("%w of %d directories in an image", ErrLimit, maxDirectories)
		}
		parent.children = map[string]*node{}
	}
	parent.children[name] = n
	return nil
}

func (s *stacker) whiteout(dir, base string) error {
	_, parent, err := rootpath.Walk(s.root, dir, step)
	if err != nil || parent == nil {
		return err
	}
	s.lastParent = nil
	if base == opaqueMarker {
		s.hideBelow(parent)
	} else {
		s.hide(parent, strings.TrimPrefix(base, whiteoutPrefix))
	}
	return nil
}

// hide removes what lower layers put at a name, and leaves what this one did.
func (s *stacker) hide(parent *node, name string) {
	if n := parent.children[name]; n != nil && n.touched == s.layer {
		s.hideBelow(n)
	} else {
		delete(parent.children, name)
	}
}

func (s *stacker) hideBelow(dir *node) {
	if dir.cleared > s.layer {
		return
	}
	dir.cleared = s.layer + 1
	for name := range dir.children {
		s.hide(dir, name)
	}
}

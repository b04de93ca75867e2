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
	children *children
	layer    int32 // that holds the content
	index    int32 // of the entry in that layer
	touched  int32 // the last layer to write this path, or one below it
	opaque   bool  // this directory hides the lower layers' content
}

// impliedDir is what Docker and Podman make of a directory that a layer has files in
// but no entry for. containerd gives it the lower layer's owner and mode, if there is one.
func impliedDir() *entry {
	return &entry{kind: tar.TypeDir, attrs: &attrs{mode: 0o755}}
}

func (e *entry) isImplied() bool { return e.name == "" }

// step is the rootpath.Step of a tree in which nil is a path that does not exist.
func step(dir *node, name string) (*node, string, error) {
	if dir == nil {
		return nil, "", nil
	}
	next := dir.children.get(name)
	if next != nil && next.kind == tar.TypeSymlink {
		return next, next.inline, nil
	}
	return next, "", nil
}

// stack returns the tree that overlayfs makes of the layers. As in a runtime, each layer
// is unpacked by itself and then laid over those below. That is not the same as to unpack
// them all into one tree, as umoci does: there, a file a/b would pass through a lower
// layer's link a, and here it makes a directory a that hides the link.
func stack(ctx context.Context, layers []*source) (*node, error) {
	root := &node{entry: impliedDir()}
	var total census
	for number, src := range layers {
		u := newUnpacker(root, int32(number))
		for i, e := range src.shared.scan.entries {
			if err := u.unpack(e, int32(i)); err != nil {
				return nil, fmt.Errorf("layer %s: %s: %w", src.id.digest, e.name, err)
			}
			if i%1024 == 0 && ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
		}
		if u.root.isImplied() {
			u.root.entry = root.entry
		}
		u.merge(root, u.root)
		for _, w := range u.whiteouts {
			if w.dir.children.get(w.name) == u.whiteout { // in a directory that had nothing below it to hide
				w.dir.children.set(w.name, nil)
			}
		}
		if err := total.add(u.census); err != nil {
			return nil, fmt.Errorf("layer %s: %w", src.id.digest, err)
		}
	}
	return root, nil
}

// A census counts what a tree's memory depends on.
type census struct{ paths, fullDirs int }

func (c *census) add(more census) error {
	if c.paths += more.paths; c.paths > maxEntries {
		return errTooManyEntries()
	}
	if c.fullDirs += more.fullDirs; c.fullDirs > maxDirectories {
		return fmt.Errorf("%w of %d directories in an image", ErrLimit, maxDirectories)
	}
	return nil
}

// An unpacker builds the tree of one layer. What runtimes refuse to unpack, such as a
// whiteout for a file of the same layer, it reads as the OCI specification describes it.
type unpacker struct {
	root, below *node
	layer       int32
	census      census
	implied     *entry
	whiteout    *node // stands for every whiteout in the tree
	whiteouts   []slot
	nodes       slab[node]

	// Tars list a directory's files together, so the last parent is remembered.
	lastDir    string
	lastParent *node
}

// A slot is a name in a directory.
type slot struct {
	dir  *node
	name string
}

func newUnpacker(below *node, layer int32) *unpacker {
	u := &unpacker{below: below, layer: layer, implied: impliedDir(), whiteout: &node{entry: &entry{kind: tar.TypeChar}}}
	u.root = &node{entry: u.implied, touched: layer}
	return u
}

func (u *unpacker) unpack(e *entry, index int32) error {
	if e.name == "." && e.kind == tar.TypeDir {
		u.root.entry = e
	}
	if e.name == "." || e.kind == tar.TypeXGlobalHeader {
		return nil
	}
	dir, base := path.Split(e.name)
	parent, err := u.parent(dir)
	if err != nil {
		return err
	}
	if strings.HasPrefix(base, whiteoutPrefix) {
		return u.hide(parent, base)
	}

	old := parent.children.get(base)
	if old != nil && old.kind == tar.TypeDir && e.kind == tar.TypeDir {
		old.entry = e
		return nil
	}
	n := u.nodes.new(node{entry: e, layer: u.layer, index: index, touched: u.layer})
	if e.kind == tar.TypeLink {
		target, err := lookup(u.root, e.inline, false)
		if err != nil || target == u.whiteout {
			target, err = lookup(u.below, e.inline, false)
		}
		if err != nil || target.kind == tar.TypeDir {
			return fmt.Errorf("%w: a hard link to %s, which is no file", ErrCorrupt, e.inline)
		}
		n.entry, n.layer, n.index = target.entry, target.layer, target.index
	}
	if old != nil || n.kind == tar.TypeSymlink {
		u.lastParent = nil // the way there may have changed
	}
	return u.add(parent, base, n)
}

// parent returns the directory that an entry goes into, and makes it if need be.
func (u *unpacker) parent(dir string) (*node, error) {
	if u.lastParent != nil && dir == u.lastDir {
		return u.lastParent, nil
	}
	resolved, parent, err := rootpath.Walk(u.root, dir, step)
	if err != nil {
		return nil, err
	}
	if len(resolved) > maxPath {
		return nil, fmt.Errorf("%w of %d bytes in a path", ErrLimit, maxPath)
	}
	if parent == nil || parent.kind != tar.TypeDir {
		parent = u.root
		for name := range strings.SplitSeq(resolved, "/") {
			child := parent.children.get(name)
			if child == nil || child.kind != tar.TypeDir {
				child = &node{entry: u.implied, touched: u.layer, opaque: child != nil}
				if err := u.add(parent, strings.Clone(name), child); err != nil {
					return nil, err
				}
			}
			parent = child
		}
	}
	u.lastDir, u.lastParent = dir, parent
	return parent, nil
}

func (u *unpacker) add(parent *node, name string, n *node) error {
	more := census{paths: 1}
	if parent.children == nil {
		parent.children, more.fullDirs = new(children), 1
	}
	parent.children.set(name, n)
	return u.census.add(more)
}

// hide unpacks a whiteout or an opaque marker. Neither hides anything of its own layer.
func (u *unpacker) hide(parent *node, marker string) error {
	name := strings.TrimPrefix(marker, whiteoutPrefix)
	switch own := parent.children.get(name); {
	case marker == opaqueMarker:
		parent.opaque = true
	case own != nil:
		own.opaque = true
	default:
		u.whiteouts = append(u.whiteouts, slot{parent, name})
		return u.add(parent, name, u.whiteout)
	}
	return nil
}

// merge lays the directory upper over lower. Overlayfs does so to the root even if it is opaque.
func (u *unpacker) merge(lower, upper *node) {
	lower.entry, lower.touched = upper.entry, upper.touched
	if lower.children == nil {
		lower.children = upper.children
		return
	}
	if upper.children != nil {
		u.census.fullDirs--
	}
	for _, c := range upper.children.list() {
		if old := lower.children.get(c.name); c.node == u.whiteout {
			lower.children.set(c.name, nil)
		} else if old != nil && old.kind == tar.TypeDir && c.kind == tar.TypeDir && !c.opaque {
			u.census.paths--
			u.merge(old, c.node)
		} else {
			lower.children.set(c.name, c.node)
		}
	}
}

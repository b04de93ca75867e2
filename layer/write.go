package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A record is one entry of a new layer's tar.
type record struct {
	header  *tar.Header
	content change.Content
}

// records returns the tar entries that make the changes on top of the image.
func (f *FS) records(changes []change.Change) ([]record, error) {
	root := &staged{header: f.root.header(""), lower: f.root}
	for _, c := range changes {
		if err := root.apply(c); err != nil {
			return nil, fmt.Errorf("write /%s: %w", c.Path, err)
		}
	}
	return root.appendChildren(nil, ""), nil
}

// A staged is one path of the image, as the changes so far have left it. The
// tree of them holds only the paths that a change has passed through.
type staged struct {
	header   *tar.Header // nil if nothing is at the path
	content  change.Content
	children map[string]*staged
	lower    *node // what the image has at the path, or nil
	changed  bool
	emptied  bool // a removal has taken all that the image has below the path
}

func (s *staged) is(kind byte) bool { return s.header != nil && s.header.Typeflag == kind }

func (s *staged) child(name string) *staged {
	if c := s.children[name]; c != nil {
		return c
	}
	c := &staged{emptied: s.emptied}
	if s.lower != nil {
		c.lower = s.lower.children.get(name)
	}
	if c.lower != nil && !s.emptied {
		c.header = c.lower.header("")
	}
	if s.children == nil {
		s.children = map[string]*staged{}
	}
	s.children[name] = c
	return c
}

// follow returns the path without links that leads from the root s where name does, and what is there.
func (s *staged) follow(name string) (string, *staged, error) {
	return rootpath.Walk(s, name, func(dir *staged, name string) (*staged, string, error) {
		c := dir.child(name)
		if c.is(tar.TypeSymlink) {
			return c, c.header.Linkname, nil
		}
		return c, "", nil
	})
}

// apply makes one change in the tree whose root is s.
func (s *staged) apply(c change.Change) error {
	name := rootpath.Clean(c.Path)
	if name == "." {
		return errors.New("a layer cannot change the root directory itself")
	}
	// Under overlayfs a directory of the new layer would hide a link of that
	// name, so the change goes where the links above it lead.
	dir, parent, err := s.follow(path.Dir(name))
	if err != nil {
		return err
	}
	at := parent.child(path.Base(name))
	if c.Kind == change.Removal {
		*at = staged{lower: at.lower, emptied: true}
		return nil
	}
	if err := checkName(path.Join(dir, path.Base(name))); err != nil {
		return err
	}
	if err := s.mkdirAll(dir); err != nil {
		return err
	}

	switch {
	case c.Kind == change.Directory:
		at.mkdir(parent)
	case at.is(tar.TypeDir):
		return rootpath.ErrIsDir
	case c.Kind == change.Link:
		if c.Target == "" || len(c.Target) > maxPath {
			return fmt.Errorf("a link's target must have 1 to %d bytes", maxPath)
		}
		at.replace(newHeader(tar.TypeSymlink, 0o777, parent))
		at.header.Linkname = c.Target
		return nil
	default:
		at.replace(s.fileHeader(name, parent))
		at.header.Size, at.content = c.Content.Size, c.Content
	}
	if mode := at.header.Mode&^0o777 | int64(c.Mode.Perm()); c.Mode != 0 && mode != at.header.Mode {
		at.header.Mode, at.changed = mode, true
	}
	return nil
}

func checkName(name string) error {
	if strings.Contains("/"+name, "/"+whiteoutPrefix) {
		return fmt.Errorf("a layer cannot hold a name that starts with %q", whiteoutPrefix)
	}
	if len(name) > maxPath {
		return fmt.Errorf("%w of %d bytes in a path", ErrLimit, maxPath)
	}
	return nil
}

// mkdirAll makes a directory below the root s. Its path passes through no link.
func (s *staged) mkdirAll(dir string) error {
	if dir == "." {
		return nil
	}
	for name := range strings.SplitSeq(dir, "/") {
		c := s.child(name)
		if c.header != nil && !c.is(tar.TypeDir) {
			return fmt.Errorf("%s: %w", name, rootpath.ErrNotDir)
		}
		c.mkdir(s)
		s = c
	}
	return nil
}

func (s *staged) mkdir(parent *staged) {
	if !s.is(tar.TypeDir) {
		s.header, s.content, s.changed = newHeader(tar.TypeDir, 0o755, parent), change.Content{}, true
	}
}

// fileHeader returns the header for new content at a path below the root s: that of
// the file which a program finds there now, through a link too, or else a new one.
func (s *staged) fileHeader(name string, parent *staged) *tar.Header {
	_, old, err := s.follow(name)
	if err != nil || !old.is(tar.TypeReg) {
		return newHeader(tar.TypeReg, 0o644, parent)
	}
	header := *old.header
	if !old.changed {
		header.ModTime = header.ModTime.Add(time.Second)
	}
	return &header
}

// replace puts a file or a link at the path. It never has the time of the image's file there,
// or a cache that goes by time and size, as Python's bytecode does, could miss the change.
func (s *staged) replace(header *tar.Header) {
	if s.lower != nil && s.lower.kind == tar.TypeReg && header.ModTime.Unix() == s.lower.sec {
		header.ModTime = header.ModTime.Add(time.Second)
	}
	s.header, s.content, s.changed = header, change.Content{}, true
}

func newHeader(kind byte, mode fs.FileMode, parent *staged) *tar.Header {
	like := parent.header
	return &tar.Header{
		Typeflag: kind, Mode: int64(mode), ModTime: like.ModTime, Format: tar.FormatPAX,
		Uid: like.Uid, Gid: like.Gid, Uname: like.Uname, Gname: like.Gname,
	}
}

// appendChildren appends the records of all that has changed in the directory s, whose path ends in a slash.
func (s *staged) appendChildren(records []record, dir string) []record {
	if s.emptied && s.lower != nil {
		// Each name gets its own whiteout, which the OCI specification prefers to an opaque marker.
		for _, c := range s.lower.children.list() {
			s.child(c.name)
		}
	}
	names := slices.Sorted(maps.Keys(s.children))
	for _, name := range names { // the specification asks for whiteouts before their siblings
		if c := s.children[name]; c.header == nil && c.lower != nil {
			whiteout := &tar.Header{Typeflag: tar.TypeReg, Name: dir + whiteoutPrefix + name, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
			records = append(records, record{header: whiteout})
		}
	}
	for _, name := range names {
		if c := s.children[name]; c.is(tar.TypeDir) {
			records = c.appendDir(records, dir+name+"/")
		} else if c.changed {
			c.header.Name = dir + name
			records = append(records, record{c.header, c.content})
		}
	}
	return records
}

// appendDir repeats the entry of a directory above a change, or runtimes would reset its owner
// and mode. If the image's last layer with the directory has no entry for it, runtimes already
// differ: it is 0755 in Docker, and keeps its lower mode in containerd. Only no entry suits both.
func (s *staged) appendDir(records []record, name string) []record {
	start := len(records)
	if s.changed || !s.lower.isImplied() {
		s.header.Name = name
		records = append(records, record{header: s.header})
	}
	own := len(records)
	if records = s.appendChildren(records, name); len(records) == own && !s.changed {
		return records[:start]
	}
	return records
}

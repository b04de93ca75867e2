package layer

import (
	"archive/tar"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

// An entry is one tar header, made small: an image can hold a million.
type entry struct {
	name string // clean, as in io/fs
	// inline is a symbolic link's target as written, a hard link's target made
	// clean, or the first headSize bytes of a regular file that is not kept.
	inline string
	attrs  *attrs
	size   int64
	kept   int64 // where the content starts in the spool, or notKept
	sec    int64
	nsec   int32
	kind   byte // a tar type flag
}

const (
	notKept = -1
	// headSize covers the header of a .pyc file (PEP 552), and the magic numbers of most formats.
	headSize = 16
)

// attrs are what most entries have in common with many others, and share.
type attrs struct {
	mode         int64
	uid, gid     int
	uname, gname string
	records      string // extended attributes and ACLs, from packRecords
}

func (a *attrs) bytes() int {
	const fixed = 128 // the struct and its slot in the table that finds it
	return fixed + len(a.uname) + len(a.gname) + len(a.records)
}

func attrsOf(h *tar.Header) attrs {
	return attrs{mode: h.Mode & 0o7777, uid: h.Uid, gid: h.Gid, uname: h.Uname, gname: h.Gname, records: packRecords(h.PAXRecords)}
}

// packRecords makes one comparable value of the PAX records that describe the
// file and not the archive.
func packRecords(records map[string]string) string {
	if len(records) == 0 {
		return ""
	}
	var packed []byte
	for _, key := range slices.Sorted(maps.Keys(records)) {
		// Overlayfs keeps its own state in these. Copied to a directory of the
		// new layer, "opaque" would hide all that is below.
		if strings.HasPrefix(key, "SCHILY.xattr.trusted.overlay.") || strings.HasPrefix(key, "SCHILY.xattr.user.overlay.") {
			continue
		}
		if strings.HasPrefix(key, "SCHILY.xattr.") || strings.HasPrefix(key, "SCHILY.acl.") {
			packed = appendString(appendString(packed, key), records[key])
		}
	}
	return string(packed)
}

func unpackRecords(packed string) map[string]string {
	if packed == "" {
		return nil
	}
	records := map[string]string{}
	for d := (decoder{rest: packed}); d.rest != ""; {
		key := d.string()
		records[key] = d.string()
	}
	return records
}

func (e *entry) header(name string) *tar.Header {
	h := &tar.Header{
		Typeflag:   e.kind,
		Name:       name,
		Size:       e.size,
		Mode:       e.attrs.mode,
		Uid:        e.attrs.uid,
		Gid:        e.attrs.gid,
		Uname:      e.attrs.uname,
		Gname:      e.attrs.gname,
		ModTime:    time.Unix(e.sec, int64(e.nsec)),
		PAXRecords: unpackRecords(e.attrs.records),
		Format:     tar.FormatPAX, // without a format, the writer rounds times to seconds
	}
	if e.kind == tar.TypeSymlink {
		h.Linkname = e.inline
	}
	return h
}

// info shows an entry as an fs.FileInfo and an fs.DirEntry.
type info struct {
	base string
	*node
	fsys *FS
}

// SameFile reports whether two FileInfos, of one [FS] or of two, are the same
// entry of the same layer. Their content and attributes are then equal, unread.
// It is false for directories, whose content may come from any layer.
func SameFile(a, b fs.FileInfo) bool {
	x, xOK := a.(info)
	y, yOK := b.(info)
	return xOK && yOK && !x.IsDir() && x.fsys.originOf(x.node) == y.fsys.originOf(y.node)
}

// AtHand reports whether a file can be read without another pass over its layer.
// It is true for whatever is no FileInfo of an [FS].
func AtHand(file fs.FileInfo) bool {
	i, ok := file.(info)
	return !ok || i.kept != notKept || i.size <= headSize
}

func (i info) Name() string               { return i.base }
func (i info) Size() int64                { return i.size }
func (i info) ModTime() time.Time         { return time.Unix(i.sec, int64(i.nsec)) }
func (i info) IsDir() bool                { return i.kind == tar.TypeDir }
func (i info) Type() fs.FileMode          { return i.Mode().Type() }
func (i info) Info() (fs.FileInfo, error) { return i, nil }
func (i info) Sys() any                   { return i.header(i.base) }

func (i info) Mode() fs.FileMode {
	return (&tar.Header{Typeflag: i.kind, Mode: i.attrs.mode}).FileInfo().Mode()
}

// A slab allocates values many at a time, for those that there are millions of.
type slab[T any] []T

func (s *slab[T]) new(value T) *T {
	if len(*s) == cap(*s) {
		*s = make([]T, 0, min(2*cap(*s)+8, 1024))
	}
	*s = append(*s, value)
	return &(*s)[len(*s)-1]
}

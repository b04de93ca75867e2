// Package testimage builds small images, so that a test's case fits on a
// screen. Its inputs are literals, so it panics on a bad one.
package testimage

import (
	"archive/tar"
	"bytes"
	"maps"
	"path"
	"time"
)

// An Entry is one entry of a layer's tar.
type Entry struct {
	tar.Header
	Content string
}

// Epoch is the time of every entry.
var Epoch = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

func entry(kind byte, name, link string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: link, Mode: mode, ModTime: Epoch, Format: tar.FormatPAX}}
}

// File is a regular file.
func File(name, content string) Entry {
	e := entry(tar.TypeReg, name, "", 0o644)
	e.Content = content
	return e
}

// Dir is a directory.
func Dir(name string) Entry { return entry(tar.TypeDir, name+"/", "", 0o755) }

// Symlink is a symbolic link.
func Symlink(name, target string) Entry { return entry(tar.TypeSymlink, name, target, 0o777) }

// Hardlink is another name for a file.
func Hardlink(name, target string) Entry { return entry(tar.TypeLink, name, target, 0o644) }

// Whiteout hides what lower layers have at name.
func Whiteout(name string) Entry { return File(path.Join(path.Dir(name), ".wh."+path.Base(name)), "") }

// Opaque hides what lower layers have in dir.
func Opaque(dir string) Entry { return File(path.Join(dir, ".wh..wh..opq"), "") }

// With sets an entry's mode and owner.
func (e Entry) With(mode int64, uid, gid int) Entry {
	e.Mode, e.Uid, e.Gid = mode, uid, gid
	return e
}

// Xattr adds an extended attribute.
func (e Entry) Xattr(name, value string) Entry {
	records := map[string]string{"SCHILY.xattr." + name: value}
	maps.Copy(records, e.PAXRecords)
	e.PAXRecords = records
	return e
}

// Tar returns the entries as an uncompressed tar.
func Tar(entries ...Entry) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		e.Size = int64(len(e.Content))
		check(w.WriteHeader(&e.Header))
		must(w.Write([]byte(e.Content)))
	}
	check(w.Close())
	return buf.Bytes()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

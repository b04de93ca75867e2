// Package cachedir lists and prunes a directory of cached files that processes share.
package cachedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// DraftLife is how long a draft may go unwritten before it counts as left
// by a killed process. A mistake only costs a slow writer its cache entry.
const DraftLife = time.Hour

// A Dir is the part of a cache that holds one kind of file.
type Dir struct {
	Cache   string                 // the cache's directory; if it is empty, nothing is cached
	Name    string                 // of the directory in it, such as "scans"
	Suffix  string                 // of the cache's own files; no others are listed or removed
	IsDraft func(name string) bool // whether a file is not yet an entry
}

// List returns the entries and drafts.
func (d Dir) List() ([]fs.FileInfo, error) {
	if d.Cache == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(filepath.Join(d.Cache, d.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []fs.FileInfo
	for _, e := range entries {
		if file, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), d.Suffix) {
			files = append(files, file)
		}
	}
	return files, err
}

// Prune keeps the entries used last that fit in keep bytes, and returns what it removed.
// It removes drafts too, but with spareLive not those that may still have a writer.
func (d Dir) Prune(keep int64, spareLive bool) (removed []fs.FileInfo, _ error) {
	files, err := d.List()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		switch isDraft := d.IsDraft(file.Name()); {
		case isDraft && spareLive && time.Since(file.ModTime()) < DraftLife:
		case !isDraft && file.Size() <= keep:
			keep -= file.Size()
		default:
			if err := os.Remove(filepath.Join(d.Cache, d.Name, file.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return removed, err
			}
			removed = append(removed, file)
		}
	}
	return removed, nil
}

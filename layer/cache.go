package layer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/cachedir"
	"github.com/layerpatch/layerpatch/internal/spool"
)

// DefaultCacheSize is the size that a Cache stays under unless it is given another.
const DefaultCacheSize = 4 << 30

const (
	scansDir = "scans"
	// entrySuffix changes whenever the format of a scan does, or what it keeps.
	entrySuffix = ".v6.scan"
	draftSuffix = ".draft.scan"
)

// A Cache is a directory of scans, one file for each layer digest, readable by
// its owner alone. Any number of processes may share it: a file appears whole,
// by a rename, and is never written again. One that is damaged is a miss.
type Cache struct {
	// Dir is the directory. If it is empty, nothing is cached.
	Dir string
	// MaxSize bounds the cache in bytes, by dropping the scans that were used
	// longest ago. Zero means DefaultCacheSize.
	MaxSize int64
}

// A Usage is a number of scans, and their size in bytes.
type Usage struct {
	Scans int
	Size  int64
}

// Usage measures the cache.
func (c Cache) Usage() (Usage, error) { return usageOf(c.scans().List()) }

// Prune removes scans, those used longest ago first, until at most keep bytes
// are left. It returns what it removed.
func (c Cache) Prune(keep int64) (Usage, error) { return usageOf(c.scans().Prune(keep, keep > 0)) }

func usageOf(files []fs.FileInfo, err error) (Usage, error) {
	var usage Usage
	for _, file := range files {
		usage.Size += file.Size()
		if !isDraft(file.Name()) && !strings.HasSuffix(file.Name(), noteSuffix) {
			usage.Scans++
		}
	}
	return usage, err
}

func (c Cache) maxSize() int64 { return cmp.Or(c.MaxSize, DefaultCacheSize) }

func (c Cache) scans() cachedir.Dir {
	return cachedir.Dir{Cache: c.Dir, Name: scansDir, Suffix: ".scan", IsDraft: isDraft}
}

func isDraft(name string) bool { return strings.HasSuffix(name, draftSuffix) }

// open returns the directory of scans. Files opened through an os.Root can be
// renamed and removed while they are open, on Windows too.
func (c Cache) open() (*os.Root, error) {
	if c.Dir == "" {
		return nil, errNoCache
	}
	dir := filepath.Join(c.Dir, scansDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

var errNoCache = errors.New("no cache")

func entryName(id identity) string {
	return id.digest.Algorithm + "-" + id.digest.Hex + entrySuffix
}

func (c Cache) load(id identity) (*scan, error) {
	root, err := c.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.Open(entryName(id))
	if err != nil {
		return nil, err
	}
	s, err := readScan(file, id)
	if err != nil {
		file.Close()
		return nil, err
	}
	_ = root.Chtimes(entryName(id), time.Time{}, time.Now()) // a read-only cache is still good to read
	return s, nil
}

// A draft is a spool that can become a cache entry, if its file is in the cache.
type draft struct {
	*spool.Spool
	root *os.Root // the directory of the file, or nil once the file has no name
	name string
	err  error // why the file is not in the cache
}

// draft never fails: without the cache it spools to a temporary file that has
// no name, and without that to memory.
func (c Cache) draft() *draft {
	d := &draft{Spool: &spool.Spool{}, name: "layerpatch-" + rand.Text() + draftSuffix}
	if d.err = d.create(c.open()); d.err != nil {
		d.DiskErr = d.create(os.OpenRoot(os.TempDir()))
		d.abandon()
	}
	return d
}

func (d *draft) create(root *os.Root, err error) error {
	if err != nil {
		return err
	}
	if d.File, err = root.OpenFile(d.name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		root.Close()
		return err
	}
	d.root = root
	return nil
}

// publish makes a scan the cache's entry for its layer. There is no fsync,
// since the checksums turn a torn file into a miss.
func (d *draft) publish(s *scan) error {
	if d.err != nil {
		return d.err
	}
	if err := s.writeIndex(); err != nil {
		return err
	}
	return d.root.Rename(d.name, entryName(s.id))
}

// abandon takes the draft's name away, unless it was published. The spool stays readable.
func (d *draft) abandon() {
	if d.root != nil {
		_ = d.root.Remove(d.name) // if that fails, Prune removes the draft later
		d.root.Close()
		d.root = nil
	}
}

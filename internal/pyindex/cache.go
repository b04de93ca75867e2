package pyindex

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/cachedir"
)

const (
	wheelsDir   = "wheels"
	draftPrefix = "layerpatch-draft-"
)

// A Cache is a directory of wheels, named by their SHA-256. Processes may share it:
// a file appears whole, by a rename, and its hash is checked on every use.
type Cache struct {
	// Dir is the directory that has "wheels" in it. If it is empty, nothing is cached.
	Dir string
	// MaxSize bounds the wheels in bytes, by dropping those used longest ago. Zero is no bound.
	MaxSize int64
}

// A Usage is a number of wheels, and their size in bytes.
type Usage struct {
	Wheels int
	Size   int64
}

// Usage measures the cache.
func (c Cache) Usage() (Usage, error) { return usageOf(c.wheels().List()) }

// Prune keeps the wheels used last that fit in keep bytes, and returns what it removed.
func (c Cache) Prune(keep int64) (Usage, error) { return usageOf(c.wheels().Prune(keep, true)) }

func usageOf(files []fs.FileInfo, err error) (Usage, error) {
	usage := Usage{Wheels: len(files)}
	for _, file := range files {
		usage.Size += file.Size()
	}
	return usage, err
}

func (c Cache) wheels() cachedir.Dir {
	return cachedir.Dir{Cache: c.Dir, Name: wheelsDir, Suffix: ".whl", IsDraft: func(name string) bool { return strings.HasPrefix(name, draftPrefix) }}
}

func (c Cache) open(h Hash) (*os.File, error) {
	if c.Dir == "" || h.Algorithm != "sha256" {
		return nil, fs.ErrNotExist
	}
	name := filepath.Join(c.Dir, wheelsDir, h.Hex+".whl")
	_ = os.Chtimes(name, time.Time{}, time.Now()) // a read-only cache is still good to read
	return os.Open(name)
}

// A draft is a download. Its file stays readable when it has lost its name.
type draft struct {
	cache Cache    // zero for a temporary file
	root  *os.Root // through which an open file can be renamed and removed, on Windows too
	name  string
	file  *os.File
}

// draft creates a file in the cache or, if there is none to write to, a temporary one.
func (c Cache) draft() (*draft, error) {
	if dir := filepath.Join(c.Dir, wheelsDir); c.Dir != "" && os.MkdirAll(dir, 0o700) == nil {
		if d, err := newDraft(c, dir); err == nil {
			return d, nil
		}
	}
	return newDraft(Cache{}, os.TempDir())
}

func newDraft(c Cache, dir string) (d *draft, err error) {
	d = &draft{cache: c, name: draftPrefix + rand.Text() + ".whl"}
	if d.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if d.file, err = d.root.OpenFile(d.name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		d.root.Close()
	}
	return d, err
}

// publish makes the file the cache's entry for a hash. A failure only costs a later download.
func (d *draft) publish(h Hash) {
	if d.cache.Dir != "" && d.root.Rename(d.name, h.Hex+".whl") == nil && d.cache.MaxSize > 0 {
		_, _ = d.cache.Prune(d.cache.MaxSize)
	}
}

// abandon takes the draft's name away, unless it was published.
func (d *draft) abandon() {
	_ = d.root.Remove(d.name) // what is left is pruned later
	d.root.Close()
}

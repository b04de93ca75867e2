package wheel

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zip"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// Limits on one wheel.
const (
	MaxSize     = 16 << 30 // of all files, unpacked
	MaxFiles    = 200_000
	MaxMetadata = 32 << 20 // of METADATA, RECORD, WHEEL or entry_points.txt
)

// ErrMetadata means that a wheel's METADATA does not follow the specs, as that of some old releases does not.
var ErrMetadata = errors.New("invalid METADATA")

// A Wheel is an open wheel. It is safe for concurrent use.
type Wheel struct {
	Name     Name
	Metadata Metadata
	// DistInfo is the name of its metadata directory: "six-1.17.0.dist-info".
	DistInfo    string
	EntryPoints []EntryPoint

	rootIsPure bool
	entries    []*zip.File // the files, without directories
	byName     map[string]*zip.File

	mu      sync.Mutex
	files   []File // once they are verified
	refusal error  // or why they were not
}

// A Category says which directory of an environment a file belongs in.
type Category string

// The categories, named as the directories under NAME.data.
const (
	Purelib Category = "purelib"
	Platlib Category = "platlib"
	Scripts Category = "scripts"
	Headers Category = "headers"
	Data    Category = "data"
)

// A File is one file to install.
type File struct {
	Category   Category
	Path       string // in the category's directory
	Executable bool
	Content    change.Content
}

// Open reads a wheel's table of contents and metadata. r must stay open while the Wheel is used.
func Open(name Name, r io.ReaderAt, size int64) (*Wheel, error) {
	w := &Wheel{Name: name, byName: map[string]*zip.File{}}
	err := w.list(r, size)
	if err == nil {
		err = w.describe()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name.File, err)
	}
	return w, nil
}

// Root is the category of the files at the top of the wheel, and of its .dist-info.
func (w *Wheel) Root() Category {
	if w.rootIsPure {
		return Purelib
	}
	return Platlib
}

func (w *Wheel) list(r io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // the loop names such a path
		return err
	}
	if len(archive.File) > MaxFiles {
		return fmt.Errorf("it has over %d files, which is the limit", MaxFiles)
	}
	var unpacked uint64
	for _, entry := range archive.File {
		if strings.HasSuffix(entry.Name, "/") {
			continue
		}
		name := path.Clean(entry.Name)
		switch unpacked += min(entry.UncompressedSize64, MaxSize+1); {
		case unpacked > MaxSize:
			return fmt.Errorf("it expands to over %d GiB, which is the limit", MaxSize>>30)
		case path.IsAbs(name) || name == "." || strings.Contains("/"+entry.Name+"/", "/../") || strings.Contains(name, "\x00"):
			return fmt.Errorf("the path %q leaves the environment", entry.Name)
		case w.byName[name] != nil:
			return fmt.Errorf("it has %q twice", name)
		}
		entry.Name = name
		w.byName[name], w.entries = entry, append(w.entries, entry)
		if top, _, nested := strings.Cut(name, "/"); nested && strings.HasSuffix(top, ".dist-info") {
			if w.DistInfo != "" && w.DistInfo != top {
				return fmt.Errorf("it has both %q and %q", w.DistInfo, top)
			}
			w.DistInfo = top
		}
	}
	if !strings.HasPrefix(pyspec.Normalize(w.DistInfo), w.Name.Project+"-") {
		return fmt.Errorf("it has no .dist-info directory for %s", w.Name.Project)
	}
	return nil
}

func (w *Wheel) describe() error {
	texts := map[string][]byte{}
	for _, name := range []string{"WHEEL", "METADATA", "entry_points.txt"} {
		var err error
		if texts[name], err = w.readInfo(name); err != nil {
			return err
		}
	}
	format := parseHeader(texts["WHEEL"])
	err := checkFormat(format)
	if err != nil {
		return err
	}
	w.rootIsPure = strings.EqualFold(format.first("root-is-purelib"), "true")
	if w.Metadata, err = ParseMetadata(texts["METADATA"]); err != nil {
		return fmt.Errorf("%w: %w", ErrMetadata, err)
	}
	// A vendor's wheel may have its +label in only one of the two places.
	if m := w.Metadata; m.Name != w.Name.Project || !pyspec.Exactly(w.Name.Version).Contains(m.Version) && !pyspec.Exactly(m.Version).Contains(w.Name.Version) {
		return fmt.Errorf("its METADATA says that it is %q %s", m.Name, m.Version)
	}
	w.EntryPoints, err = parseEntryPoints(texts["entry_points.txt"])
	return err
}

// readInfo returns a file of the .dist-info. Only entry_points.txt may be missing.
func (w *Wheel) readInfo(name string) ([]byte, error) {
	entry := w.byName[w.DistInfo+"/"+name]
	switch {
	case entry == nil && name == "entry_points.txt":
		return nil, nil
	case entry == nil:
		return nil, fmt.Errorf("it has no %s", name)
	case entry.UncompressedSize64 > MaxMetadata:
		return nil, fmt.Errorf("its %s is over the limit of %d MiB", name, MaxMetadata>>20)
	}
	r, err := entry.Open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer r.Close()
	return io.ReadAll(r)
}

// place returns where an entry of the zip file goes.
func (w *Wheel) place(name string) (Category, string, error) {
	parts := strings.SplitN(name, "/", 3)
	if len(parts) == 1 || !strings.HasSuffix(parts[0], ".data") {
		return w.Root(), name, nil
	}
	if len(parts) < 3 || !slices.Contains([]Category{Purelib, Platlib, Scripts, Headers, Data}, Category(parts[1])) {
		return "", "", fmt.Errorf("%q is not under purelib, platlib, scripts, headers or data", name)
	}
	return Category(parts[1]), parts[2], nil
}

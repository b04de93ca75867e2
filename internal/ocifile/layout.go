package ocifile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/descriptor"
)

// A layoutDir is the fileTree of an OCI image layout: oci-layout, index.json
// and blobs/ALGORITHM/HEX.
type layoutDir string

func (d layoutDir) path(name string) string {
	return filepath.Join(string(d), filepath.FromSlash(name))
}

func (d layoutDir) open(name string) (treeFile, error) {
	if !filepath.IsLocal(filepath.FromSlash(name)) {
		return treeFile{}, fmt.Errorf("%q leads out of the layout", name)
	}
	info, err := os.Stat(d.path(name)) // to open a FIFO would block
	switch {
	case errors.Is(err, os.ErrNotExist):
		return treeFile{}, fmt.Errorf("%s: %w", name, descriptor.ErrNotFound)
	case err != nil:
		return treeFile{}, err
	case !info.Mode().IsRegular():
		return treeFile{}, fmt.Errorf("%s is not a regular file", name)
	}
	f, err := os.Open(d.path(name))
	if err != nil {
		return treeFile{}, err
	}
	// A writer may have replaced the file since, so its size is asked again.
	if info, err = f.Stat(); err != nil {
		_ = f.Close()
		return treeFile{}, err
	}
	return treeFile{io.NewSectionReader(f, 0, info.Size()), f}, nil
}

func (layoutDir) Close() error { return nil }

// index returns the index of a destination, which is empty if the layout is yet to be made.
func (d layoutDir) index() (*fileIndex, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	foreign := slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), scratchPrefix) && e.Name() != "lost+found"
	})
	// A new layout gets its oci-layout file first, so one that a killed run left half made is accepted.
	if foreign && !treeHas(d, ociLayoutFile) {
		return nil, errors.New("the directory is neither empty nor an OCI layout")
	}
	index := new(fileIndex)
	if _, err := readJSONFile(d, ociIndexFile, index); err != nil && !errors.Is(err, descriptor.ErrNotFound) {
		return nil, err
	}
	return index, nil
}

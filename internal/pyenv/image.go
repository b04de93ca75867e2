// Package pyenv works out, from an image's files alone, what pip would ask of a
// running Python: its version, ABI and C library, where it imports from, where
// packages are installed to, and what each installed one requires and owns.
// It changes nothing, and knows no index.
//
// Paths are those of io/fs, without links in their directories.
package pyenv

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// An Image is a file system, and how a container of it starts.
type Image struct {
	FS rootpath.FS
	// Top is "." or, if only one environment is to be looked at, its prefix.
	Top string
	// Sites has each directory that may hold packages, with those that its .pth files add.
	Sites map[string][]string

	Env              []string
	User, WorkingDir string
	// Arch and Variant are as in an image's platform, such as "arm" and "v7". They may be empty.
	Arch, Variant string
}

func (img *Image) getenv(name string) (value string) {
	for _, variable := range img.Env {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

// searchPath splits a value such as PATH's into directories.
func (img *Image) searchPath(value string) (dirs []string) {
	for dir := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ':' }) {
		dirs = append(dirs, img.resolve(rootpath.Join(rootpath.Clean(img.WorkingDir), dir)))
	}
	return dirs
}

func (img *Image) home() string {
	user, _, _ := strings.Cut(cmp.Or(img.User, "0"), ":")
	home := img.getenv("HOME")
	for line := range strings.Lines(img.evidence("etc/passwd")) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && (fields[0] == user || fields[2] == user) {
			home = cmp.Or(home, fields[5])
		}
	}
	return rootpath.Clean(home)
}

// resolve returns a path without links. One that loops stays as it is, and leads to nothing.
func (img *Image) resolve(elem ...string) string {
	name, err := img.FS.Resolve(path.Join(elem...))
	if err != nil {
		return path.Join(elem...)
	}
	return name
}

func (img *Image) isFile(elem ...string) bool {
	info, err := fs.Stat(img.FS, path.Join(elem...))
	return err == nil && info.Mode().IsRegular()
}

// read returns a regular file's content, or nil if there is no such file.
func (img *Image) read(elem ...string) ([]byte, error) {
	const limit = 256 << 20
	name := path.Join(elem...)
	if info, err := fs.Stat(img.FS, name); err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // Python, too, takes what it cannot stat for absent
	} else if info.Size() > limit {
		return nil, errors.New("/" + name + " is over the limit of 256 MiB")
	}
	return fs.ReadFile(img.FS, name)
}

// evidence returns the text of a file that may tell something. One that cannot be read tells nothing.
func (img *Image) evidence(elem ...string) string {
	text, _ := img.read(elem...)
	return string(text)
}

// matches returns the submatches of the names in a directory that match, in order.
func (img *Image) matches(dir string, pattern *regexp.Regexp) (found [][]string) {
	entries, _ := img.FS.ReadDir(dir) // most that are tried do not exist
	for _, e := range entries {
		if m := pattern.FindStringSubmatch(e.Name()); m != nil {
			found = append(found, m)
		}
	}
	return found
}

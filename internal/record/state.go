package record

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/python"
)

// A State is what is at a path, or in a field of the config: "sha256:…", "link:TARGET", or
// one of the constants. It is "size:N" for a file that a rule overwrote without reading it.
type State string

// The states that say no more.
const (
	Absent    State = ""
	Directory State = "directory"
	// Present is a RECORD or conda-meta file, whose content follows every later change.
	Present State = "present"
	// Withheld is a value that looks like a secret, of which even a hash says too much.
	Withheld State = "withheld"
)

func hashState(sum [sha256.Size]byte) State { return State(fmt.Sprintf("sha256:%x", sum)) }

// ValueState returns the state of a field of the config that has a value.
func ValueState(value string) State {
	if value == "" {
		return Absent
	}
	return hashState(sha256.Sum256([]byte(value)))
}

// StateAfter returns the state that a change leaves.
func StateAfter(c change.Change) State {
	switch {
	case c.Kind == change.Removal:
		return Absent
	case c.Kind == change.Directory:
		return Directory
	case c.Kind == change.Link:
		return State("link:" + c.Target)
	case python.IsPackageRecord(c.Path):
		return Present
	}
	return hashState(c.Content.SHA256)
}

// StateOf returns the state of a path. Without hash it reads no file, and gives one's size.
func StateOf(fsys fs.FS, name string, hash bool) (State, error) {
	info, err := fs.Lstat(fsys, name)
	if err == nil && !info.IsDir() && info.Mode().Type() != fs.ModeSymlink && (!hash || !info.Mode().IsRegular()) && !python.IsPackageRecord(name) {
		return State(fmt.Sprintf("size:%d", info.Size())), nil
	}
	c, err := Snapshot(fsys, name)
	return StateAfter(c), err
}

// Snapshot returns the change that makes a path what it is in fsys. Its content is read from there.
func Snapshot(fsys fs.FS, name string) (c change.Change, err error) {
	info, err := fs.Lstat(fsys, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return change.Remove(name), nil
	case err != nil:
		return c, err
	case info.IsDir():
		return change.Change{Path: name, Kind: change.Directory, Mode: info.Mode().Perm()}, nil
	case info.Mode().Type() == fs.ModeSymlink:
		c = change.Change{Path: name, Kind: change.Link}
		c.Target, err = fs.ReadLink(fsys, name)
		return c, err
	}
	c = change.Change{Path: name, Mode: info.Mode().Perm()}
	c.Content, err = change.Measure(func() (io.ReadCloser, error) { return fsys.Open(name) })
	return c, err
}

// Describes reports whether a change leaves this state.
func (s State) Describes(c change.Change) bool {
	return s == StateAfter(c) || c.Kind == change.File && s == State(fmt.Sprintf("size:%d", c.Content.Size))
}

// IsHash reports whether the state names a file's content.
func (s State) IsHash() bool { return strings.HasPrefix(string(s), "sha256:") }

// IsSize reports whether the state says no more of a file than its size.
func (s State) IsSize() bool { return strings.HasPrefix(string(s), "size:") }

// Package change says what is to become of one path. Rules make changes, and
// a layer or a directory carries them out. The package knows neither.
package change

import "io/fs"

// A Kind is what a [Change] leaves at its path.
type Kind uint8

// The kinds of change.
const (
	File      Kind = iota // a regular file
	Link                  // a symbolic link
	Directory             // a directory; one that is there already keeps its entries
	Removal               // nothing: a file, a link or a whole tree goes
)

// A Change sets what is at one path, and makes any directories above it.
//
// A link at the path is replaced, not followed, and other hard links to a file
// keep its old content. Changes apply in order, so a Removal of "a" and then a
// File at "a/b" leave a directory that holds only "b".
type Change struct {
	// Path is spelled as in io/fs: "opt/app/main.py".
	Path string
	Kind Kind
	// Content is a File's.
	Content Content
	// Target is where a Link points, as readlink would print it.
	Target string
	// Mode is the permissions to set. Zero keeps those of the file or directory
	// that is there, and gives a new one 0644 or 0755.
	Mode fs.FileMode
}

// Write returns the change that gives a file these bytes.
func Write(path string, content []byte) Change {
	return Change{Path: path, Content: Bytes(content)}
}

// Remove returns the change that removes a file, a link or a tree.
func Remove(path string) Change { return Change{Path: path, Kind: Removal} }

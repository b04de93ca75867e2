// Package unidiff parses, matches and writes unified diffs. It takes their
// paths as they are: package place finds out where those are installed.
//
// # How a diff is matched
//
// Both sides of each hunk are looked for, the old lines and the new. A match on
// the line that the diff states wins; anywhere else it must be the only one.
// If every hunk of every file is found on its old side the diff is applied, if
// on its new side it is already in, and anything else is a conflict.
//
// Line ends, a byte order mark and the trailing space of context lines do not
// take part in a match, and the target keeps its own, unless they are what the
// diff changes.
package unidiff

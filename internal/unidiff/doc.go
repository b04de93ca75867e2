// Package unidiff parses, matches and writes unified diffs. It takes their
// paths as they are: package place finds out where those are installed.
//
// # How a diff is matched
//
// Both sides of each hunk are looked for, the old lines and the new. If every
// hunk of every file is found on its old side the diff is applied, if on its
// new side it is already in, and anything else is a conflict.
//
// Matching lines are not enough, because code has twins. Three more things say
// where a hunk was made, and a match must agree with them:
//
//   - Its heading, the "def load" that git writes after "@@" (heading.go).
//   - Missing context, which shows that the file began or ended there (hunk.go).
//   - Its line number. Among several matches the one on that line wins, and
//     being nearer than another is not enough (match.go).
//
// A match is also doubted while code like the hunk's old lines stands elsewhere
// (lookalike.go). None of this is needed when the diff's "index" line shows that
// the file is the very one that the diff was made from, or made.
//
// Line ends, a byte order mark and the trailing space of context lines do not
// take part in a match, and the target keeps its own, unless they are what the
// diff changes.
package unidiff

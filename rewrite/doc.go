// Package rewrite works out edits to Python code: bytes in, bytes out. It knows
// nothing of images, installations or bytecode, and it writes no files.
//
// A [Set] is a list of named rules, from [Load] or built in, like [Torch]. Each
// rule's [Action] looks at a [Target] and gives one of four outcomes. None of
// them is a silent pass: code in a shape that the action does not know is a
// [Conflict], and what an action has [Applied] it finds [Already] the next time.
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
package rewrite

// Package rewrite works out edits to Python code: bytes in, bytes out. It knows
// nothing of images, installations or bytecode, and it writes no files.
//
// A [Set] is a list of named rules, from [Load] or built in, like [Torch]. Each
// rule's [Action] looks at a [Target] and gives one of four outcomes. None of
// them is a silent pass: code in a shape that the action does not know is a
// [Conflict], and what an action has [Applied] it finds [Already] the next time.
package rewrite

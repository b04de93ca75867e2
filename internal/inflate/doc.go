// Package inflate reads gzip streams (RFC 1951 and 1952). It accepts and
// rejects what compress/gzip does, and exists because decompression is nearly
// all of the time that scanning a layer takes.
//
// A usual decoder is slow for two reasons: it cannot look up a code before it
// knows the length of the one before, and it cannot predict whether a literal
// or a match comes next. This one avoids both by working in two passes.
//
// The first pass, trace, only finds the codes. A block's Huffman codes become a
// state machine (see entry) whose every step is the same few instructions, with
// no branch. Six lanes run it at once on one core, from six places in the
// block. Five of them start at an arbitrary bit and read nonsense at first, but
// Huffman codes fall into step by themselves, usually within a few dozen
// symbols. A lane is used only from a point where the true decoding arrives at
// the same bit in the same state, so a bad guess costs time, never correctness.
//
// The second pass, expand, turns the recorded steps into bytes: one wide copy
// for each run of literals and one for each match.
//
// Both passes exist in Go and in amd64 assembly; the purego build tag leaves
// the assembly out.
package inflate

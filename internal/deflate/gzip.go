// Package deflate writes gzip streams whose bytes depend on the input alone.
//
// A patch layer must have the same digest on every machine and under every
// version of layerpatch. The output of compress/gzip changes between Go
// releases, and floating-point heuristics differ between processors, so this
// encoder uses integers only and is frozen: every constant and every tie-break
// in it is part of its output. Only a change that keeps every byte may be made.
package deflate

import (
	"encoding/binary"
	"hash/crc32"
	"sync"
)

const (
	// header names no file, time or operating system (RFC 1952, 2.3).
	header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

	// blockTokens is how many tokens share one pair of Huffman codes.
	blockTokens = 1 << 15
)

// A workspace is the memory that one member needs. A wheel's layer has hundreds of small members.
type workspace struct {
	matcher
	tokens [blockTokens]token
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Gzip returns data compressed as a single gzip member.
func Gzip(data []byte) []byte {
	w := bitWriter{out: append(make([]byte, 0, len(data)/4+64), header...)}
	space := workspaces.Get().(*workspace)
	space.data = data
	for final := false; !final; {
		tokens := space.appendTokens(space.tokens[:0], blockTokens)
		final = space.pos == len(data)
		w.block(tokens, final)
	}
	space.matcher = matcher{}
	workspaces.Put(space)
	return appendTrailer(w.finish(), crc32.ChecksumIEEE(data), int64(len(data)))
}

func appendTrailer(out []byte, crc uint32, size int64) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(out, crc), uint32(size))
}

package deflate

import (
	"math/bits"
	"slices"
)

// A field is a value and its width in bits.
type field struct {
	value uint16
	width uint8
}

// huffman returns each symbol's canonical code (RFC 1951, 3.2.2), none wider
// than limit, in the bit order of the stream. It alters counts.
func huffman(counts []int, limit uint8) []field {
	widths := optimalWidths(counts)
	for slices.Max(widths) > limit {
		// Flatter counts give a shallower tree.
		for sym, n := range counts {
			counts[sym] = (n + 1) / 2
		}
		widths = optimalWidths(counts)
	}
	codes := make([]field, len(counts))
	var next uint16 // aligned to the left
	for width := uint8(1); width <= limit; width++ {
		for sym, w := range widths {
			if w == width {
				codes[sym] = field{bits.Reverse16(next), width}
				next += 1 << (16 - width)
			}
		}
	}
	return codes
}

// optimalWidths returns each symbol's depth in a Huffman tree.
func optimalWidths(counts []int) []uint8 {
	type node struct{ weight, id int }
	var queue []node // lightest first, and among equals the oldest
	push := func(n node) {
		i := len(queue)
		for i > 0 && queue[i-1].weight > n.weight {
			i--
		}
		queue = slices.Insert(queue, i, n)
	}
	for sym, n := range counts {
		if n > 0 {
			push(node{n, sym})
		}
	}
	// Some decoders refuse a code of fewer than two symbols.
	for sym := 0; len(queue) < 2; sym++ {
		if counts[sym] == 0 {
			push(node{0, sym})
		}
	}

	parent := make([]int, len(counts)+len(queue)-1)
	for id := len(counts); id < len(parent); id++ {
		a, b := queue[0], queue[1]
		parent[a.id], parent[b.id] = id, id
		queue = queue[2:]
		push(node{a.weight + b.weight, id})
	}
	depth := make([]uint8, len(parent))
	for id, p := range slices.Backward(parent) {
		if p != 0 {
			depth[id] = depth[p] + 1
		}
	}
	return depth[:len(counts)]
}

package inflate

import (
	"encoding/binary"
	"math/bits"
)

// kernels are the inner loops, which a processor may have its own form of.
type kernels struct {
	// trace records the steps [from, to) of every lane, in whole groups.
	trace func(d *decoder, from, to int)

	// expand appends what the steps [from, to) of l stand for to d.out; they
	// begin and end in the root state. It returns the first step not done,
	// which is short of to if the chunk is full or a match reaches too far.
	expand func(d *decoder, l *lane, from, to int) int
}

var portable = kernels{traceGo, expandGo}

// The masks on indexes in this file change no value. They spare the bounds checks.

// traceGo takes turns among the lanes, so that the processor overlaps them. With
// the lanes spelled out, one register reaches them all.
func traceGo(d *decoder, from, to int) {
	var words [lanes]uint64
	l := &d.lanes
	for before := uint(from) - groupSize; before+groupSize < uint(to) && before <= maxSteps-2*groupSize; before += groupSize {
		words[0], words[1], words[2] = d.begin(&l[0], before), d.begin(&l[1], before), d.begin(&l[2], before)
		words[3], words[4], words[5] = d.begin(&l[3], before), d.begin(&l[4], before), d.begin(&l[5], before)
		for j := range uint(groupSize) {
			last, i := (before+groupSize+max(j, 1)-1)%maxSteps, (before+groupSize+j)%maxSteps
			l[0].steps[i] = d.table.step(l[0].steps[last], words[0])
			l[1].steps[i] = d.table.step(l[1].steps[last], words[1])
			l[2].steps[i] = d.table.step(l[2].steps[last], words[2])
			l[3].steps[i] = d.table.step(l[3].steps[last], words[3])
			l[4].steps[i] = d.table.step(l[4].steps[last], words[4])
			l[5].steps[i] = d.table.step(l[5].steps[last], words[5])
		}
		// One load always reaches the third code, and nearly always the fourth.
		if i := before + 2*groupSize - 1; byte(l[0].steps[i]|l[1].steps[i]|l[2].steps[i]|l[3].steps[i]|l[4].steps[i]|l[5].steps[i]) >= 64 {
			for k := range l {
				d.traceSlowly(&l[k], before)
			}
		}
	}
}

// begin starts the group after the one at step before. It moves the mark past the whole bytes that
// were consumed, leaves the odd bits in the group's first step, and returns the bits at the mark.
func (d *decoder) begin(l *lane, before uint) uint64 {
	e := l.steps[before+groupSize-1]
	mark := l.marks[before/groupSize] + uint32(e&0xff)>>3
	l.marks[before/groupSize+1], l.steps[before+groupSize] = mark, e&^0xf8
	return d.in.wordAt(uint(mark))
}

// traceSlowly records one group of one lane, with a load for each step.
func (d *decoder) traceSlowly(l *lane, before uint) {
	d.begin(l, before)
	first := int(before) + groupSize
	e := l.steps[first]
	for i := first; i < first+groupSize; i++ {
		e = d.table.step(e&^0xff, d.in.bitsAt(int(l.marks[first/groupSize])*8+e.bits())) + e&0xff
		l.steps[i] = e
	}
}

// lowBits needs no bounds check at this length.
var lowBits = func() (masks [256]uint32) {
	for n := range masks {
		masks[n] = 1<<n - 1
	}
	return masks
}()

// step returns the step after last, given the bits from their group's mark on.
func (t *table) step(last entry, bits uint64) entry {
	index := uint32(bits>>(last&63)) & lowBits[uint16(last)>>8]
	return t[(uint32(last>>24)*stateAlign+index)%tableSize] + last&0xff
}

// scratch is where a lane is taken apart.
type scratch struct {
	values [maxSteps + 2*wide]byte // of every step
	events [maxSteps + wide]uint16 // the steps that do not lead to the root
}

// setBits lists the positions of the ones in each byte, as eight uint16.
var setBits = func() (lists [256][2]uint64) {
	for b := range lists {
		n := 0
		for bit := range uint64(8) {
			if b>>bit&1 == 1 {
				lists[b][n/4] |= bit << (n % 4 * 16)
				n++
			}
		}
	}
	return lists
}()

// split fills s from the steps [from, to) and a few more, eight at a time. The events end with one that is at least to.
func (s *scratch) split(l *lane, from, to uint) {
	var n uint
	for i := from; i < min(to, maxSteps); i += 8 {
		steps := (*[8]entry)(l.steps[i : i+8])
		v0, s0 := unzip((*[4]entry)(steps[:]))
		v1, s1 := unzip((*[4]entry)(steps[4:]))
		binary.LittleEndian.PutUint64(s.values[i:i+8], uint64(v0)|uint64(v1)<<32)
		// A byte's top bit survives if the byte is the root's 0xff. The product gathers those bits.
		const ones, tops, gather = 0x0101010101010101, 0x8080808080808080, 0x0002040810204081
		states := uint64(s0) | uint64(s1)<<32
		flags := ^byte((states&^tops + ones) & states & tops * gather >> 56)
		events, base := (*[8]uint16)(s.events[n%maxSteps:n%maxSteps+8]), uint64(i)*0x0001000100010001
		put4((*[4]uint16)(events[:]), base+setBits[flags][0])
		put4((*[4]uint16)(events[4:]), base+setBits[flags][1])
		n += uint(bits.OnesCount8(flags))
	}
	s.events[n] = uint16(to)
}

// put4 compiles to one store.
func put4(to *[4]uint16, v uint64) {
	to[0], to[1], to[2], to[3] = uint16(v), uint16(v>>16), uint16(v>>32), uint16(v>>48)
}

// unzip returns byte 2 and byte 3 of each of four entries.
func unzip(e *[4]entry) (values, states uint32) {
	const upper, even = 0xffff0000ffff0000, 0x00ff00ff00ff00ff
	pairs := (uint64(e[0])|uint64(e[1])<<32)&upper>>16 | (uint64(e[2])|uint64(e[3])<<32)&upper // of entries 0, 2, 1, 3
	v, s := pairs&even, pairs>>8&even
	return uint32(v | v>>24), uint32(s | s>>24)
}

// copy32 copies inline, where the compiler would call memmove for more than 16 bytes at once.
func copy32(to, from *[32]byte) {
	*(*[16]byte)(to[:]) = [16]byte(from[:])
	*(*[16]byte)(to[16:]) = [16]byte(from[16:])
}

// expandGo copies, in each turn, the literals before an event and the event's match.
// Copies are wider than needed, to spare branches; what follows overwrites the excess.
func expandGo(d *decoder, l *lane, from, to int) int {
	s, out := &d.scratch, d.out
	s.split(l, uint(from), uint(to))
	i, end := uint(from), uint(out.end)
	for n := uint(0); end < chunkSize+chunkSlack-32; n++ {
		event := min(uint(s.events[n%maxSteps]), uint(to))
		copy32((*[32]byte)(out.buf[end:end+32]), (*[32]byte)(s.values[i%maxSteps:i%maxSteps+32]))
		if event-i > 32 {
			copy(out.buf[end:], s.values[i:event])
		}
		if i, end = event, end+event-i; i == uint(to) {
			break
		}
		e, last := l.steps[i%maxSteps], i+1
		if e>>24 != distanceState>>24 {
			i++ // A detour stands for nothing.
			continue
		}
		if l.steps[last%maxSteps] < rootState {
			last, n = last+1, n+1 // The distance took a detour.
		}
		// A distance's extra bits are the last that its step consumed.
		step := l.steps[last%maxSteps]
		sym := step.value() & 31
		extra := uint(byte(distanceSymbols[sym]))
		pos := uint(l.marks[last%maxSteps/groupSize])*8 + uint(byte(step)) - extra
		distance := uint(distanceBases[sym] + uint32(d.in.wordAt(pos>>3)>>(pos&7))&lowBits[extra])
		if end > chunkSize || distance > end || int(end-distance) < out.floor {
			break
		}
		src, length := end-distance, uint(e.value())+3
		if length <= 32 && length <= distance && src <= chunkSize {
			copy32((*[32]byte)(out.buf[end:end+32]), (*[32]byte)(out.buf[src:src+32]))
			end += length
		} else {
			for stop := end + length; end < stop; {
				end += uint(copy(out.buf[end:stop], out.buf[src:end]))
			}
		}
		i = last + 1
	}
	out.end = int(end)
	return int(i)
}

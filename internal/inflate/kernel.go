package inflate

import "encoding/binary"

// kernels are the two inner loops, which a processor may have its own form of.
type kernels struct {
	// trace records the steps [from, to) of every lane, in whole groups.
	trace func(d *decoder, from, to int)

	// expand appends what the steps [from, to) of l stand for to d.out; they
	// begin and end in the root state. It returns the first step not done,
	// which is short of to if the chunk is full or a match reaches too far.
	expand func(d *decoder, l *lane, from, to int) int
}

var portable = kernels{traceGo, expandGo}

// traceGo takes turns among the lanes, so that the processor overlaps them.
func traceGo(d *decoder, from, to int) { d.trace(d.lanes[:], from, to) }

// trace is traceGo for some of the lanes.
func (d *decoder) trace(lanes []lane, from, to int) {
	for i := uint(from); i < uint(to); i += groupSize {
		for k := range lanes {
			l := &lanes[k]
			e := l.steps[i-1]
			mark := l.marks[i/groupSize-1] + uint32(e.bits()>>3)
			l.marks[i/groupSize] = mark
			e &^= 0xf8 // The mark has taken the whole bytes.
			steps := (*[groupSize]entry)(l.steps[i : i+groupSize])
			// One load always reaches the third code, and nearly always the fourth.
			bits := binary.LittleEndian.Uint64(d.in.buf[mark : mark+8])
			e = d.table.step(e, bits>>(e&7))
			steps[0] = e
			e = d.table.step(e, bits>>(e&63))
			steps[1] = e
			e = d.table.step(e, bits>>(e&63))
			steps[2] = e
			if e.bits() > 64-rootWidth {
				steps[3] = d.table.step(e, d.in.bitsAt(int(mark)*8+e.bits()))
			} else {
				steps[3] = d.table.step(e, bits>>(e&63))
			}
		}
	}
}

// lowBits is faster than a shift, and needs no bounds check at this length.
var lowBits = func() (masks [256]uint16) {
	for n := range masks {
		masks[n] = 1<<n - 1
	}
	return masks
}()

// step returns the step after last, given the bits that follow last.
func (t *table) step(last entry, bits uint64) entry {
	return t[(last.offset()+int(bits)&int(lowBits[byte(last>>8)]))&(tableSize-1)] + last&0xff
}

func expandGo(d *decoder, l *lane, from, to int) int {
	buf, end, floor := &d.out.buf, d.out.end, d.out.floor
	steps := l.steps[:to]
	i := from
	for ; i < len(steps); i++ {
		e := steps[i]
		if e >= rootState {
			buf[end] = e.value()
			end++
			continue
		}
		if e.state() != distanceState {
			continue // A detour stands for nothing.
		}
		last := i + 1
		if steps[last] < rootState {
			last++ // The distance took a detour.
		}
		sym := steps[last].value() & 31
		extra := distanceSymbols[sym].bits()
		src := end - int(distanceBases[sym]) - int(uint16(d.in.bitsAt(l.after(last)-extra))&lowBits[extra])
		if src < floor || end > chunkSize {
			break
		}
		length := int(e.value()) + 3
		if length <= 32 && src+length <= end {
			// The compiler copies 16 bytes inline, but calls memmove for 32.
			source, target := (*[32]byte)(buf[src:src+32]), (*[32]byte)(buf[end:end+32])
			*(*[16]byte)(target[:]) = [16]byte(source[:])
			*(*[16]byte)(target[16:]) = [16]byte(source[16:])
			end += length
		} else {
			for stop := end + length; end < stop; {
				end += copy(buf[end:stop], buf[src:end])
			}
		}
		i = last
	}
	d.out.end = end
	return i
}

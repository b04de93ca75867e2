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

func (d *decoder) trace(lanes []lane, from, to int) {
	for i := uint(from); i < uint(to); i += groupSize {
		for k := range lanes {
			l := &lanes[k]
			e := l.steps[i-1]
			mark := l.marks[i/groupSize-1] + uint32(e.bits()>>3)
			l.marks[i/groupSize] = mark
			e &^= 0xf8
			steps := (*[groupSize]entry)(l.steps[i:])
			// Two steps always fit in one load. Four nearly always do, but it
			// is cheaper to load again than to find out.
			bits := binary.LittleEndian.Uint64(d.in.buf[mark:])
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

// step returns the step after last, given the bits that follow last.
func (t *table) step(last entry, bits uint64) entry {
	return t[(last.offset()+int(bits&(1<<last.width()-1)))&(tableSize-1)] + last&0xff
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
			continue
		}
		last := i + 1
		if steps[last] < rootState {
			last++
		}
		sym := steps[last].value() & 31
		extra := distanceSymbols[sym].bits()
		src := end - int(distanceBases[sym]) - int(d.in.bitsAt(l.after(last)-extra)&(1<<(extra&15)-1))
		if src < floor || end > chunkSize {
			break
		}
		length := int(e.value()) + 3
		if length <= 32 && src+length <= end {
			a, b := *(*[16]byte)(buf[src:]), *(*[16]byte)(buf[src+16:])
			*(*[16]byte)(buf[end:]), *(*[16]byte)(buf[end+16:]) = a, b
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

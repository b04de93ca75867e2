package inflate

import "sort"

const (
	lanes     = 6 // as many as amd64 has registers for
	groupSize = 4 // steps that are decoded from one 64-bit load
	maxSteps  = 2048

	// laneReach is how many bytes a full lane can touch. The widest step is a
	// distance with 13 extra bits.
	laneReach = maxSteps*(distanceWidth+13)/8 + 16

	// wide is the width of the widest load or store, for which arrays have slack.
	wide = 64
)

// A lane is a record of the steps that the state machine took from some bit of
// the input. Its first group is a stand-in that holds the starting point.
type lane struct {
	// steps are entries, but their bits count from the mark of their group.
	steps [maxSteps + wide]entry
	marks [maxSteps / groupSize]uint32 // offsets of input bytes
}

func (l *lane) start(pos int) {
	l.marks[0], l.steps[groupSize-1] = uint32(pos>>3), rootState|entry(pos&7)
}

// after returns the position in the input that follows step i.
func (l *lane) after(i int) int { return int(l.marks[uint(i)/groupSize])*8 + l.steps[i].bits() }

// whole returns how many of n steps remain without a last, unfinished match
// and without all that follows a stop.
func (l *lane) whole(n int) int {
	if l.steps[n-1].stopped() {
		n = groupSize + sort.Search(n-groupSize, func(i int) bool { return l.steps[groupSize+i].stopped() })
	}
	for l.steps[n-1].state() != rootState {
		n--
	}
	return n
}

// join returns the index of the step, of n, that was taken in the root state
// at pos. From there on the lane is what a decoder at pos would find.
func (l *lane) join(pos, n int) (int, bool) {
	group := 0
	for (group+1)*groupSize < n && int(l.marks[group+1])*8+7 < pos {
		group++
	}
	for i := max(group*groupSize, groupSize-1); i < n; i++ {
		if after := l.after(i); after >= pos {
			return i + 1, after == pos && l.steps[i].state() == rootState
		}
	}
	return 0, false
}

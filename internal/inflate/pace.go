package inflate

const (
	// The steps that a round should take in all its lanes. A small round is
	// mostly overlap; a large one must leave room for a bad estimate.
	minRound = lanes * 96
	maxRound = lanes * maxSteps * 7 / 8

	maxSpan = 16 << 10 // bits
)

// A pace sizes rounds so that one ends about where the block does, since lanes
// that start past that point are wasted. Nothing in a block says how long it
// is, but compressors make each much like the last. A wrong guess costs only time.
type pace struct {
	expected, done int // steps in the last block, and in this one
	steps, bits    int // decoded lately, with older ones fading
}

func (p *pace) beginBlock() { p.expected, p.done = p.done, 0 }

func (p *pace) record(steps, bits int) {
	p.done += steps
	p.steps += steps
	p.bits += bits
	if p.steps > maxRound {
		p.steps, p.bits = p.steps/2, p.bits/2
	}
}

// stepsIn estimates the steps in so many bits. Both are at most a round's.
func (p *pace) stepsIn(bits int) int { return bits * (p.steps + 1) / (p.bits + 1) }

// span returns the bits between the lanes of the next round, or 0 if the block
// seems too short for one.
func (p *pace) span() int {
	// In a block that outlasts the guess, rounds double.
	left := max(p.expected-p.done, p.done-p.expected)
	if max(left, p.done) < minRound {
		return 0
	}
	rounds := left/maxRound + 1
	steps := max(left/rounds, minRound) / lanes
	// Codes that all have 8 bits never fall into step, so start them in step.
	return min(steps*(p.bits+1)/(p.steps+1), maxSpan) &^ 7
}

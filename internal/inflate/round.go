package inflate

const (
	// margin is how many bits a lane runs into the next one's span, which is
	// nearly always enough for that one to have fallen into step.
	margin = 160

	// aloneSteps is how far a single lane goes at a time. Any match fits in it.
	aloneSteps = 8 * groupSize
)

// compressed decodes the rest of a block whose table is built.
func (d *decoder) compressed() error {
	d.pace.beginBlock()
	for {
		err := d.in.fill()
		if err != nil {
			return err
		}
		var ended bool
		if span := d.pace.span(); span > 0 {
			ended, err = d.round(span)
		} else {
			ended, err = d.alone()
		}
		if ended || err != nil {
			return err
		}
	}
}

// round decodes span bits in each lane at once, and reports whether the block
// has ended. Only the first lane is known to start at a code. Each other one
// counts from where the steps before it end, if it has a step there.
func (d *decoder) round(span int) (ended bool, err error) {
	n := d.race(span)
	for k := range d.lanes {
		l := &d.lanes[k]
		for joined := false; !joined && d.in.pos <= l.after(n-1); {
			var from int
			if from, joined = l.join(d.in.pos, n); joined {
				ended, err = d.emit(l, from, n)
			} else {
				ended, err = d.alone()
			}
			if ended || err != nil {
				return ended, err
			}
		}
	}
	return false, nil
}

// race starts the lanes span bits apart and runs them until each overlaps the
// next, or they are full. It returns the steps in each.
func (d *decoder) race(span int) int {
	for k := range d.lanes {
		d.lanes[k].start(d.in.pos + k*span)
	}
	n := groupSize
	// The first leg is short on purpose: steps too many cannot be taken back.
	for lag := span * 7 / 8; lag > 0 && n < maxSteps; {
		to := min(n+d.pace.stepsIn(lag)&^(groupSize-1)+2*groupSize, maxSteps)
		d.kernels.trace(d, n, to)
		n, lag = to, 0
		for k := 0; k < lanes-1 && !d.lanes[k].steps[n-1].stopped(); k++ {
			lag = max(lag, d.in.pos+(k+1)*span+margin-d.lanes[k].after(n-1))
		}
	}
	return n
}

// alone decodes a few steps without guessing. It takes the first lane, which a
// round has done with by the time that it needs this.
func (d *decoder) alone() (ended bool, err error) {
	d.lanes[0].start(d.in.pos)
	for group := range uint(aloneSteps / groupSize) {
		d.traceSlowly(&d.lanes[0], group*groupSize)
	}
	return d.emit(&d.lanes[0], groupSize, groupSize+aloneSteps)
}

// emit turns the steps [from, n) of l, which begin at the input's position,
// into output, and reports whether the block ends among them.
func (d *decoder) emit(l *lane, from, n int) (ended bool, err error) {
	to, last := l.whole(n), l.steps[n-1]
	d.pace.record(to-from, l.after(to-1)-d.in.pos)
	if d.in.pos = l.after(to - 1); last.stopped() {
		d.in.pos = l.after(n - 1)
	}
	if err := d.in.overrun(); err != nil {
		return false, err
	}
	for from < to {
		from = d.kernels.expand(d, l, from, to)
		if from < to && !d.out.isFull() {
			return false, corrupt("a match reaches before the start of the data")
		}
		if err := d.makeRoom(); err != nil {
			return false, err
		}
	}
	if last.state() == invalidState {
		return false, corrupt("invalid Huffman code")
	}
	return last.stopped(), nil
}

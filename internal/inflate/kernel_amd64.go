//go:build !purego

package inflate

import "golang.org/x/sys/cpu"

func fastest() kernels {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT {
		return kernels{traceAMD64, expandAMD64}
	}
	return portable
}

func traceAMD64(d *decoder, from, to int) {
	for from < to {
		if from = traceBMI(d, from, to); from < to {
			traceGo(d, from, from+groupSize)
			from += groupSize
		}
	}
}

func expandAMD64(d *decoder, l *lane, from, to int) int {
	splitAVX2(&d.scratch, l, from, to)
	return expandAVX2(d, l, from, to)
}

// traceBMI is traceGo, but gives up at a group that overflows its 64 bits in
// any lane. It returns the first step not done.
//
//go:noescape
func traceBMI(d *decoder, from, to int) int

// splitAVX2 fills s from the steps [from, to) and a few more. The events end
// with one that is at least to.
//
//go:noescape
func splitAVX2(s *scratch, l *lane, from, to int)

// expandAVX2 is expandGo for steps that have been split into d.scratch.
//
//go:noescape
func expandAVX2(d *decoder, l *lane, from, to int) int

//go:build linux || darwin

package inflate

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded returns a zero T that ends where a page without access begins. The
// garbage collector does not see pointers in it.
func guarded[T any](t *testing.T) *T {
	t.Helper()
	page, size := os.Getpagesize(), int(unsafe.Sizeof(*new(T)))
	end := (size/page + 1) * page
	memory, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[end:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return (*T)(unsafe.Pointer(&memory[end-size]))
}

// The input buffer is last in a decoder, and the output buffer in a chunk, so a
// kernel that runs off either one faults. One that strays within the decoder
// makes it differ from the portable kernels', which have bounds checks.
func TestKernelsStayInBoundsAtTheEndsOfTheBuffers(t *testing.T) {
	got, want := guarded[decoder](t), new(decoder)
	got.out, want.out = guarded[chunk](t), new(chunk)
	got.kernels, want.kernels = fastest(), portable
	got.table.init()
	want.table.init()

	rng := rand.New(rand.NewPCG(7, 7))
	for trial := range 300 {
		literals, distances := randomCode(rng, maxLiterals), randomCode(rng, maxDistances)
		junk := make([]byte, lookahead)
		for i := range junk {
			// Ones lead to the longest codes, and so to the widest steps.
			junk[i] = byte(rng.Uint32() | rng.Uint32()*uint32(trial%2))
		}
		end := []int{0, 100, chunkSize - rng.IntN(5000), chunkSize}[trial%4]
		for _, d := range []*decoder{got, want} {
			d.build(literals, distances)
			copy(d.in.buf[inputSize:], junk)
			for k := range d.lanes {
				d.lanes[k].start(inputSize*8 + k*maxSpan)
			}
			d.kernels.trace(d, groupSize, maxSteps)
		}
		if got.lanes != want.lanes || got.table != want.table || got.builder != want.builder {
			t.Fatalf("trial %d: the traces differ", trial)
		}
		for k := range lanes {
			var reached []int
			for _, d := range []*decoder{got, want} {
				d.out.end = end
				copy(d.out.buf[max(end-windowSize, 0):end], bytes.Repeat(junk, 3))
				reached = append(reached, d.kernels.expand(d, &d.lanes[k], groupSize, d.lanes[k].whole(maxSteps)))
			}
			if reached[0] != reached[1] || !slices.Equal(got.out.buf[end:got.out.end], want.out.buf[end:want.out.end]) {
				t.Fatalf("trial %d, lane %d: the outputs differ", trial, k)
			}
		}
		if got.lanes != want.lanes || got.in != want.in {
			t.Fatalf("trial %d: expand wrote outside its scratch", trial)
		}
	}
}

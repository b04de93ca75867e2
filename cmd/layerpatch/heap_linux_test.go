package main

import (
	"os"
	"regexp"
	"runtime"
	"testing"
)

// If the room stayed in use, the first collection would come at 17 times its size.
func TestHugePagesAreAskedForAndLeftFree(t *testing.T) {
	const size = 32 << 20
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	preferHugePages(size)
	runtime.ReadMemStats(&after)
	if after.HeapAlloc > before.HeapAlloc+size/2 {
		t.Errorf("the heap in use went from %d to %d bytes", before.HeapAlloc, after.HeapAlloc)
	}
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("this kernel has no huge pages")
	}
	if maps, err := os.ReadFile("/proc/self/smaps"); !regexp.MustCompile(`(?m)^VmFlags:.* hg\b`).Match(maps) {
		t.Errorf("no mapping has the advice, whose flag is hg (error %v)", err)
	}
}

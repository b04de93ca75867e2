package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// startHeap fits the heap to a run that may be over in a tenth of a second. The heap may then reach
// 64 MB, not 4, before it is collected: on a known image the collections on the way there took a tenth of the time.
func startHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(1600)
	preferHugePages(56 << 20)
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

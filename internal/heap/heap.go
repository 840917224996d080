// Package heap paces the garbage collector for a program whose live data ranges from nothing to
// hundreds of megabytes. Go's default lets the heap double, which collects too often while it is
// small and wastes too much once it is large.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by leastRoom between collections, or by leastPercent if that is more.
const (
	leastRoom    = 48 << 20
	leastPercent = 35
	// firstHeap is what Go takes the live data to be until there is more.
	firstHeap = 4 << 20
)

// Pace sets the collector's pace now and after each collection, unless $GOGC has.
func Pace() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(leastPercent, 100*leastRoom/max(live[0].Value.Uint64(), firstHeap))))
	// The next collection finds this unreachable. It holds a pointer so as not to share its memory.
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

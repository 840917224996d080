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
		pace(debug.SetMemoryLimit(-1)) // which only reads the limit that $GOMEMLIMIT set
	}
}

func pace(ceiling int64) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), firstHeap)
	room := max(leastRoom, live*leastPercent/100)
	debug.SetGCPercent(int(100 * room / live))
	// A busy program may call this late, and the percentage is far too much for a heap that has grown.
	debug.SetMemoryLimit(min(ceiling, 2*(live+room)))
	// The next collection finds this unreachable. It holds a pointer so as not to share its memory.
	runtime.AddCleanup(new(*byte), pace, ceiling)
}

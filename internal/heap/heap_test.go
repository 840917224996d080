package heap

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

func TestASmallHeapGetsMuchRoomAndALargeOneLittle(t *testing.T) {
	t.Setenv("GOGC", "")
	Pace()
	for _, c := range []struct{ live, least, most uint64 }{{0, 40, 64}, {200, 260, 290}, {20, 60, 80}} {
		data := make([]byte, c.live<<20)
		testenv.Eventually(t, func() error {
			runtime.GC()
			goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
			metrics.Read(goal)
			if got := goal[0].Value.Uint64() >> 20; got < c.least || got > c.most {
				return fmt.Errorf("with %d MiB live, the heap may grow to %d MiB", c.live, got)
			}
			return nil
		})
		runtime.KeepAlive(data)
	}
}

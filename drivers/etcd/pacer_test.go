package etcd

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// simulate has each pacer write without pause for ten seconds of a fake clock, and returns when the
// writes landed.
func simulate(t *testing.T, writeTime time.Duration, pacers ...*pacer) []time.Duration {
	var mu sync.Mutex
	var writers sync.WaitGroup
	var landed []time.Duration
	start := time.Now()
	for _, p := range pacers {
		writers.Go(func() {
			for time.Since(start) < 10*time.Second {
				if err := p.write(t.Context(), func() error { return sleep(t.Context(), writeTime) }); err != nil {
					t.Error(err)
				}
				mu.Lock()
				landed = append(landed, time.Since(start))
				mu.Unlock()
			}
		})
		time.Sleep(period / 2)
	}
	writers.Wait()
	return landed
}

// longestLogin returns the most that a login takes, given that etcd starts its check again whenever
// a write lands during it.
func longestLogin(landed []time.Duration, check, from time.Duration) (longest time.Duration) {
	for start := from; start < 9*time.Second; start += 10 * time.Millisecond {
		end := start + check
		for slices.ContainsFunc(landed, func(at time.Duration) bool { return at > end-check && at <= end }) {
			end += check
		}
		longest = max(longest, end-start)
	}
	return longest
}

func TestPacingLetsEveryLoginThroughWithinASecond(t *testing.T) {
	const check = 100 * time.Millisecond
	for _, writeTime := range []time.Duration{2 * time.Millisecond, 70 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			p := newPacer()
			landed := simulate(t, writeTime, p, p, p)
			if longest := longestLogin(landed, check, 0); longest > time.Second {
				t.Errorf("with writes of %s a login took %s", writeTime, longest)
			}
			if busy := time.Duration(len(landed)) * writeTime; busy < 4500*time.Millisecond {
				t.Errorf("writes of %s had only %s of ten seconds", writeTime, busy)
			}
		})
	}
}

func TestInstancesThatShareAStoreFallQuietTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		landed := simulate(t, 5*time.Millisecond, newPacer(), newPacer(), newPacer())
		if longest := longestLogin(landed, 100*time.Millisecond, 3*period); longest > time.Second {
			t.Errorf("a login took %s", longest)
		}
	})
}

func TestQuietSpellsGrowWithTheServersPasswordCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const check = 400 * time.Millisecond
		p := newPacer()
		p.loginTime.Store(int64(check))
		if longest := longestLogin(simulate(t, 5*time.Millisecond, p), check, 0); longest > burst+3*check {
			t.Errorf("a login took %s", longest)
		}
	})
}

func TestASmallChangeIsNotDelayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer()
		for range 20 {
			time.Sleep(period + 53*time.Millisecond)
			start := time.Now()
			for range 12 {
				if err := p.write(t.Context(), func() error { return sleep(t.Context(), time.Millisecond) }); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(start); took != 12*time.Millisecond {
				t.Fatalf("twelve writes of 1 ms took %s", took)
			}
		}
	})
}

package loop

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// activity is something that the daemon must keep doing.
type activity int

const (
	turning activity = iota // its main loop goes round
	polling                 // a poll starts
	working                 // a pass starts, or finishes some tenants
	activities
)

// How long each activity may stall. Each is well past the deadlines that bound it, so that a store
// or a source that hangs never counts as a stuck loop.
const (
	turnPatience = 30 * time.Second
	pollPatience = fetchDeadline + time.Minute
	workPatience = 15 * time.Minute
)

// pulse is the daemon's signs of life.
type pulse struct {
	mu               sync.Mutex
	last             [activities]time.Time
	polling, working bool
	revised          bool
}

func (p *pulse) beat(a activity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last[a] = time.Now()
}

func (p *pulse) observe(isPolling, isWorking, revised bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last[turning], p.polling, p.working, p.revised = time.Now(), isPolling, isWorking, revised
}

// Healthy fails only when Run is stuck, never because a store or the source is down.
func (l *Loop) Healthy() error {
	p := &l.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	stalled := func(a activity) time.Duration { return time.Since(p.last[a]).Round(time.Second) }
	switch {
	case p.last[turning].IsZero():
		return nil
	case stalled(turning) > turnPatience:
		return fmt.Errorf("the loop has not turned for %s", stalled(turning))
	case p.polling && stalled(polling) > pollPatience:
		return fmt.Errorf("a poll of the source has not ended after %s", stalled(polling))
	case p.working && stalled(working) > workPatience:
		return fmt.Errorf("a pass has made no progress for %s", stalled(working))
	}
	return nil
}

// Ready fails until Run has a revision to work from, fetched or journaled.
func (l *Loop) Ready() error {
	l.pulse.mu.Lock()
	defer l.pulse.mu.Unlock()
	if !l.pulse.revised {
		return errors.New("no revision has been fetched yet")
	}
	return nil
}

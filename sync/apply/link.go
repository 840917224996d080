package apply

import (
	"context"
	"errors"
	"sync"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// link is a session that holds its store's lock.
type link struct {
	drivers.Session
	broken  context.Context //nolint:containedctx // it carries the link's end to each pass that uses it
	sever   context.CancelCauseFunc
	closing sync.Once
	// early is the ledger as it was read before any pass could write to it.
	early []drivers.Entry
}

// Dial starts to open a store for its first pass, so that the source can be fetched meanwhile.
func (e *Engine) Dial(ctx context.Context, store string) {
	s := e.store(store)
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if !s.dialled {
		s.opening = sync.OnceValues(func() (*link, error) {
			l, err := s.open(ctx)
			if err != nil {
				return nil, err
			}
			if l.early, err = l.ReadLedger(ctx, drivers.AllInstances); err != nil {
				l.close(err)
			}
			return l, err
		})
		s.dialled = true
		go s.opening() //nolint:errcheck // whoever calls it next gets the result
	}
}

// working returns the store's link, or nil if it has none that works.
func (s *store) working() *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil || s.link.broken.Err() != nil {
		return nil
	}
	return s.link
}

// connect returns the store's link, and makes one if there is none.
func (s *store) connect(ctx context.Context) (*link, error) {
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if l := s.working(); l != nil {
		return l, nil
	}
	l, err := s.dialledOrNew(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.reconcile(ctx, l); err != nil {
		l.close(err)
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link, s.connected = l, false
	return l, nil
}

// dialledOrNew takes the link that Dial made, unless that has lost its lock while it waited.
func (s *store) dialledOrNew(ctx context.Context) (*link, error) {
	opening := s.opening
	if s.opening, s.dialled = nil, true; opening != nil {
		l, err := opening()
		if err != nil || l.broken.Err() == nil {
			return l, err
		}
		l.close(nil)
	}
	return s.open(ctx)
}

func (s *store) open(ctx context.Context) (*link, error) {
	s.disconnect(nil)
	session, err := s.driver.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{Session: session}
	l.broken, l.sever = context.WithCancelCause(context.WithoutCancel(ctx))
	if !s.Preview {
		lost, err := session.Lock(ctx, s.Holder)
		if err != nil {
			l.close(err)
			return nil, err
		}
		go func() {
			<-lost
			l.sever(fault.New(fault.Unreachable, errors.New("the connection that held the store's lock was lost")))
		}()
	}
	return l, nil
}

// hangUp closes the store's link, or one that was dialled and never used.
func (s *store) hangUp() {
	if s.opening != nil {
		if l, err := s.opening(); err == nil {
			l.close(nil)
		}
	}
	s.disconnect(nil)
}

func (l *link) close(cause error) {
	l.sever(cause)
	l.closing.Do(l.Close)
}

// disconnect closes the store's link, which cancels the work in flight.
func (s *store) disconnect(cause error) {
	s.mu.Lock()
	l := s.link
	s.link = nil
	s.mu.Unlock()
	if l != nil {
		l.close(cause)
	}
}

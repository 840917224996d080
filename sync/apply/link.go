package apply

import (
	"context"
	"errors"
	"sync"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/state"
)

// link is a session that holds its store's lock.
type link struct {
	drivers.Session
	broken  context.Context //nolint:containedctx // it carries the link's end to each pass that uses it
	sever   context.CancelCauseFunc
	closing sync.Once
}

// connect returns the store's link, and makes one if there is none.
func (s *store) connect(ctx context.Context) (*link, error) {
	s.connecting.Lock()
	defer s.connecting.Unlock()
	s.mu.Lock()
	l := s.link
	s.mu.Unlock()
	if l != nil && l.broken.Err() == nil {
		return l, nil
	}
	s.disconnect(nil)

	session, err := s.driver.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l = &link{Session: session}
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
	if err := s.reconcile(ctx, l); err != nil {
		l.close(err)
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link, s.connected = l, false
	return l, nil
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

// report journals how a pass ended. A failure is each of the store's tenants' failure too.
func (s *store) report(ctx context.Context, failure error, swept bool) error {
	return s.journal(ctx, state.Update{}, func(update *state.Update) {
		status := state.StoreStatus{Name: s.config.Name, Kind: s.config.Kind, SweptAt: s.status.SweptAt}
		if s.failure = failure; failure != nil {
			status.Reason, status.Message = fault.ReasonOf(failure, fault.Unreachable), failure.Error()
			for _, name := range s.names() {
				s.announce(name, update)
			}
		} else if swept {
			status.SweptAt = s.now()
		}
		if status != s.status {
			s.status, update.Stores = status, []state.StoreStatus{status}
		}
	})
}

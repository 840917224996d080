package drivers

import (
	"context"
	"time"
)

// Lifetime is the context of a session. Ending it ends every call in flight.
type Lifetime struct {
	context.Context
	End context.CancelFunc
}

// NewLifetime begins one.
func NewLifetime() Lifetime {
	ctx, end := context.WithCancel(context.Background())
	return Lifetime{ctx, end}
}

// Bound gives one call to the server a deadline, and ends it with the session.
func (l Lifetime) Bound(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	stop := context.AfterFunc(l.Context, cancel)
	return ctx, func() { stop(); cancel() }
}

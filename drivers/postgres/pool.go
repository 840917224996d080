package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// maxConnections bounds the pool over all databases. The lock has one more.
	maxConnections = 8

	callTimeout = 30 * time.Second
	pingTimeout = 5 * time.Second

	// An idle connection keeps people from renaming, copying or dropping its database, so one to a
	// tenant's own does not linger.
	briefIdle = 2 * time.Second
	longIdle  = 10 * time.Minute
)

// connection is one of the admin's.
type connection struct {
	*pgx.Conn
	database string
	expiry   *time.Timer // while it is idle
	// refusal is the server's latest warning that a GRANT or REVOKE did nothing.
	refusal *pgconn.PgError
}

func (c *connection) notice(_ *pgconn.PgConn, n *pgconn.Notice) {
	if n.Code == codeNotGranted || n.Code == codeNotRevoked {
		c.refusal = (*pgconn.PgError)(n)
	}
}

// place is a database to work in.
type place struct {
	database string
	brief    bool // it is one tenant's, or a stranger's
}

// pool holds connections to any number of databases under one bound, which pgxpool cannot.
type pool struct {
	dial  func(ctx context.Context, database string) (*connection, error)
	turns chan struct{}

	mu     sync.Mutex
	idle   []*connection // oldest first
	closed bool
}

// use runs work on a connection. Work must not use the pool itself.
func (p *pool) use(ctx context.Context, at place, work func(*connection) error) error {
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	c, err := p.take(ctx, at.database)
	if err != nil {
		return err
	}
	defer p.put(c, at.brief)
	return work(c)
}

func (p *pool) take(ctx context.Context, database string) (*connection, error) {
	for {
		c := p.pick(database)
		if c == nil {
			return p.dial(ctx, database)
		}
		if c.database == database {
			// The server may have ended it since, which is no reason to fail the caller.
			ping, cancel := context.WithTimeout(ctx, pingTimeout)
			err := c.Ping(ping)
			hung := ping.Err() != nil
			cancel()
			if err == nil {
				return c, nil
			}
			if hung {
				hangUp(c.Conn)
				return nil, err
			}
		}
		hangUp(c.Conn)
	}
}

// pick removes an idle connection: the newest to this database, or else one that must make room.
func (p *pool) pick(database string) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.database == database || i == 0 && len(p.idle)+len(p.turns) > maxConnections {
			c.expiry.Stop()
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *pool) put(c *connection, brief bool) {
	p.mu.Lock()
	keep := !p.closed && !c.IsClosed() && c.PgConn().TxStatus() == 'I'
	if keep {
		life := longIdle
		if brief {
			life = briefIdle
		}
		c.expiry = time.AfterFunc(life, func() { p.discard(func(idle *connection) bool { return idle == c }) })
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !keep {
		hangUp(c.Conn)
	}
}

// discard closes the idle connections that match.
func (p *pool) discard(match func(*connection) bool) {
	var closing sync.WaitGroup
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(c *connection) bool {
		if !match(c) {
			return false
		}
		c.expiry.Stop()
		closing.Go(func() { hangUp(c.Conn) })
		return true
	})
	p.mu.Unlock()
	closing.Wait()
}

// close closes the idle connections now, and the others as they come back.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.discard(func(*connection) bool { return true })
}

package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// Versions, as the server numbers them.
const (
	oldestVersion = 150000
	// From this version a membership has options and a grantor, and CREATEROLE reaches only the
	// roles on which its holder has the admin option.
	membershipOptionsVersion = 160000
	maintainVersion          = 170000
)

// server is what a session learns once, as it connects.
type server struct {
	version   int
	admin     string
	superuser bool
	readOnly  bool
	// What a managed cloud adds.
	hasEntra, hasIAM, hasRDSReplication bool
	adminHasIAM                         bool
}

func (s *server) hasMembershipOptions() bool { return s.version >= membershipOptionsVersion }

type session struct {
	*driver
	server
	address string
	pool    *pool

	life    drivers.Lifetime
	running sync.WaitGroup // the lock's heartbeat

	// sharing is held while changing what several tenants have in common: keepers, and shared
	// databases' access lists. The server fails the second of two such changes rather than queue it.
	sharing sync.Mutex
}

var _ drivers.Grouper = (*session)(nil)

//go:embed sql/server.sql
var serverSQL string

// Connect picks the first of the store's addresses that can be written to, or else the first that answers.
func (d *driver) Connect(ctx context.Context) (drivers.Session, error) {
	var best *session
	var errs []error
	for _, address := range d.Store.Addresses {
		s, err := d.connect(ctx, address)
		switch {
		case err != nil:
			errs = append(errs, err)
		case best == nil:
			best = s
		case s.readOnly:
			s.Close()
		default:
			best.Close()
			best = s
		}
		if best != nil && !best.readOnly {
			break
		}
	}
	if best == nil {
		return nil, errors.Join(errs...)
	}
	return best, nil
}

func (d *driver) connect(ctx context.Context, address string) (*session, error) {
	s := &session{driver: d, address: address, life: drivers.NewLifetime()}
	s.pool = &pool{
		turns: make(chan struct{}, maxConnections),
		dial: func(ctx context.Context, database string) (*connection, error) {
			return d.dialAdmin(ctx, address, database)
		},
	}
	err := s.atHome(ctx, func(ctx context.Context, c *connection) error {
		return c.QueryRow(ctx, serverSQL).Scan(&s.version, &s.admin, &s.superuser, &s.readOnly,
			&s.hasEntra, &s.hasIAM, &s.hasRDSReplication, &s.adminHasIAM)
	})
	switch {
	case fault.ReasonOf(err, "") == fault.ApplyFailed: // such as a first database that is missing or closed
		err = fault.New(fault.AdminRefused, err)
	case err == nil && s.version < oldestVersion:
		err = fault.New(fault.Unsupported, fmt.Errorf("the server is PostgreSQL %d, and grantd needs 15 or later", s.version/10000))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) Close() {
	s.life.End()
	s.pool.close()
	s.running.Wait()
}

// call is some work on one connection, all under one deadline.
type call func(ctx context.Context, c *connection) error

func (s *session) within(ctx context.Context, timeout time.Duration, at place, work call) error {
	ctx, cancel := s.life.Bound(ctx, timeout)
	defer cancel()
	return classify(s.pool.use(ctx, at, func(c *connection) error { return work(ctx, c) }))
}

func (s *session) at(ctx context.Context, at place, work call) error {
	return s.within(ctx, callTimeout, at, work)
}

func (s *session) atHome(ctx context.Context, work call) error {
	return s.at(ctx, place{database: s.home()}, work)
}

func placeOf(t *drivers.Target) place {
	return place{database: t.Container.Database, brief: t.Container.Schema == ""}
}

// checkWritable refuses a standby, and a server that its operator has made read-only.
func checkWritable(ctx context.Context, c *connection) error {
	var readOnly bool
	if err := c.QueryRow(ctx, "SELECT current_setting('transaction_read_only')::bool").Scan(&readOnly); err != nil {
		return err
	}
	if readOnly {
		return fault.New(fault.ReadOnly, errors.New("the server is read-only: it is a standby, or default_transaction_read_only is on"))
	}
	return nil
}

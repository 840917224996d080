// Package mysql is the driver for MySQL and MariaDB.
//
// A tenant is a database. A login is one account for each of its hosts, which holds its privileges
// directly and both of its passwords. A preset is a set of privileges on the database as a whole,
// so it covers objects made later.
//
// A survey reads the grant tables into a catalog, in one round trip, and works out facts from that.
// Apply turns changes into a script, which runs on the one connection that holds the lock.
package mysql

import (
	"cmp"
	"log/slog"

	"github.com/grantd/grantd/drivers"
)

// New returns the driver for one MySQL or MariaDB store.
func New(options drivers.Options) drivers.Driver {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &store{options}
}

type store struct{ drivers.Options }

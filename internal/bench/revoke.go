package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// revocations is the times until a writer could no longer write, while the daemon had much else to do.
type revocations struct {
	series
	backlogs []int // how many tenants still waited for the daemon when it was told to poll
}

// prepareRevocation commits the demotion of a tenant's writer, and keeps that from the daemon until it
// is timed. It is ready beforehand because a commit of many files can outlast the work it should meet.
func (s *site) prepareRevocation(name string) (revision string) {
	must(s.as(s.login(name, owner), create))
	s.write(tenantFile(name), s.workload.declaration(name, s.workload.userLines(roster{demoted: true})))
	revision = s.commit()
	s.git("update-ref", "HEAD", "HEAD~")
	return revision
}

// time waits until the daemon has begun on its backlog of all tenants, and then shows it the revocation.
func (r *revocations) time(d *daemon, name, revision string, all int, backlog func() int) {
	const insufficientPrivilege = "42501"
	c := got(d.open(d.login(name, writer)))
	defer c.close() //nolint:errcheck // the figure is taken by then
	must(c.do(d.ctx, read))
	d.await(func() bool { return backlog() < all })
	must(c.do(d.ctx, write))
	d.git("update-ref", "HEAD", revision)
	r.backlogs = append(r.backlogs, backlog())
	r.add(d.timeFromPoll(func() bool {
		err := c.do(d.ctx, "DELETE FROM %s WHERE false") // it needs the privilege, and waits for no disk
		refusal, ok := errors.AsType[*pgconn.PgError](err)
		return ok && refusal.Code == insufficientPrivilege
	}))
}

// row judges the slowest run, and none if the daemon had ever run out of other work.
func (r *revocations) row() row {
	backlog, slowest := slices.Min(r.backlogs), slices.Max(r.values)
	note := fmt.Sprintf("%d or more tenants were waiting", backlog)
	if backlog == 0 {
		slowest, note = math.NaN(), "the other work was done first; raise -n"
	}
	return row{series: r.series, targets: []target{known("each within 2 s", slowest, 2)}, note: note}
}

func revokeInFirstApply(st *stage) {
	var runs revocations
	for range st.rounds() {
		s := st.fresh(schemas)
		name := s.add(1)
		s.run("apply")
		s.add(st.n)
		revision := s.prepareRevocation(name)
		d := s.startDaemon()
		runs.time(d, name, revision, st.n, func() int {
			delivered := slices.DeleteFunc(got(os.ReadDir(s.path(".grantd/credentials"))), func(e os.DirEntry) bool { return e.Name()[0] == '.' })
			return len(s.tenants) - len(delivered)
		})
		d.restore(name)
	}
	st.report(runs.row())
}

// revokeInSweep opens every schema to PUBLIC, so that the sweep at the daemon's start is a long one.
func revokeInSweep(st *stage) {
	s := st.applied()
	name, others := s.tenants[len(s.tenants)-1], s.tenants[:len(s.tenants)-1]
	db := s.server.DB(s, sharedDatabase)
	var runs revocations
	for range st.rounds() {
		revision := s.prepareRevocation(name)
		for chunk := range slices.Chunk(others, 100) {
			got(db.ExecContext(s.ctx, forEach(chunk, "GRANT USAGE ON SCHEMA {t} TO PUBLIC;")))
		}
		d := s.startDaemon()
		runs.time(d, name, revision, len(others), func() (open int) {
			must(db.QueryRowContext(s.ctx, `SELECT count(*) FROM pg_namespace WHERE nspname LIKE 't%' AND has_schema_privilege('public', oid, 'USAGE')`).Scan(&open))
			return open
		})
		d.restore(name)
	}
	st.report(runs.row())
}

// restore undoes a revocation, lets the daemon finish, and stops it.
func (d *daemon) restore(name string) {
	d.declare(name)
	d.commit()
	d.sweep()
	d.stop()
	d.checkLogins()
}

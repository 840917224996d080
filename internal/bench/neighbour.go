package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

// neighbourName is a login that is on each server before any tenant, and its container.
const neighbourName = "neighbour"

// neighbourPause is short enough to meet any stall of a second, and leaves the CPU to what is timed.
const neighbourPause = 250 * time.Millisecond

// neighbour logs in with a password even on etcd, where that is what writes to the auth store starve.
func (s *site) neighbour() login {
	l := login{user: neighbourName, password: s.server.Password, database: neighbourName}
	if s.workload.certificates {
		l.prefix, l.certificates = prefixOf(neighbourName), []tls.Certificate{s.server.CA.Issue(s, neighbourName).Certificate}
	}
	return l
}

func (s *site) addNeighbour() {
	l := s.neighbour()
	switch s.server.Version.Kind() {
	case tenant.Postgres:
		s.server.Exec(s, "", fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", l.user, l.password),
			fmt.Sprintf("CREATE DATABASE %s OWNER %s", l.database, l.user))
	case tenant.MySQL:
		s.server.Exec(s, "", fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", l.user, l.password),
			"CREATE DATABASE "+l.database, fmt.Sprintf("GRANT ALL ON %s.* TO %s", l.database, l.user))
	case tenant.Etcd:
		s.addEtcdUser(s.server.Etcd(s), l, true)
	}
	must(s.as(l, create))
}

// waits is what neighbours have met.
type waits struct {
	logins, failures int
	longest          time.Duration
}

func (w *waits) row() row {
	return row{
		name: "a neighbour's longest wait", series: single(w.longest.Seconds()),
		targets: []target{under(anySize, 1), known("no failure", float64(w.failures), 0)},
		note:    fmt.Sprintf("%d of %d logins failed", w.failures, w.logins),
	}
}

// startNeighbour logs in and queries, again and again, until it is stopped.
func (s *site) startNeighbour() (stop func()) {
	if s.stage.keep == before {
		return func() {} // it would only blur a profile
	}
	l, w, stopped := s.neighbour(), &s.stage.waits, make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			start := time.Now()
			if err := s.as(l, read); err != nil && s.ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, err)
				w.failures++
			}
			w.logins, w.longest = w.logins+1, max(w.longest, time.Since(start))
			select {
			case <-stopped:
				return
			case <-time.After(neighbourPause):
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

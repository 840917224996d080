package mysql

import (
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
)

// hosts says which of the accounts that bear a login's name are grantd's. The rest are strangers'.
type hosts struct{ declared, former []string }

func (s *server) hostsOf(login *drivers.Login) hosts {
	return hosts{s.storedHosts(declaredHosts(login.User)), s.storedHosts(login.FormerHosts)}
}

func (h hosts) isDeclared(host string) bool { return slices.Contains(h.declared, host) }

func (h hosts) isOurs(host string) bool {
	return h.isDeclared(host) || slices.Contains(h.former, host) || isStagingHost(host)
}

// cover reports whether a declared host admits every client that this one does. The server may
// choose the account at such a host for those clients, so locking it would lock them out.
func (h hosts) cover(host string) bool {
	return slices.ContainsFunc(h.declared, func(declared string) bool { return matchHost(declared, host) })
}

// respelling maps the accounts of a target's logins from one spelling of their hosts to another.
type respelling map[accountID]string

// respellings are for the hosts that the server stores otherwise than they were typed. Facts spell
// them as typed, since the engine compares them with the declaration.
func (s *server) respellings(target *drivers.Target) (toTyped, toStored respelling) {
	toTyped, toStored = respelling{}, respelling{}
	for _, login := range target.Logins {
		for _, typed := range slices.Concat(login.FormerHosts, login.User.Hosts) {
			if stored := s.storedHosts([]string{typed})[0]; strings.Contains(typed, "/") {
				toTyped[accountID{login.Name, stored}], toStored[accountID{login.Name, typed}] = typed, stored
			}
		}
	}
	return toTyped, toStored
}

func (r respelling) of(f fact.Fact) fact.Fact {
	if host, ok := r[accountID{f.Subject, f.Host}]; ok {
		f.Host = host
	}
	return f
}

// stagingHost is where an account for a further host is built, before it is renamed into place.
// Built in place, it could shadow a working account while it still lacked its grants. No client
// comes from the .invalid domain.
func stagingHost(host string) string { return "grantd-" + digest(host)[:8] + ".invalid" }

// halfBuilt is the attribute that a survey reports for an account left at a staging host. The engine
// would not let a Login fact be removed at a host that was never declared.
const halfBuilt = "half-built account"

func isStagingHost(host string) bool {
	return strings.HasPrefix(host, "grantd-") && strings.HasSuffix(host, ".invalid")
}

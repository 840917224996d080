package mysql

import (
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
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

// stagingHost is where an account for a further host is built, before it is renamed into place.
// Built in place, it could shadow a working account while it still lacked its grants. No client
// comes from the .invalid domain.
func stagingHost(host string) string { return "grantd-" + digest(host)[:8] + ".invalid" }

func isStagingHost(host string) bool {
	return strings.HasPrefix(host, "grantd-") && strings.HasSuffix(host, ".invalid")
}

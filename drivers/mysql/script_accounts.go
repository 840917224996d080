package mysql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	// accountsPerStatement bounds the time for which CREATE USER stalls the server: each account
	// costs up to 45 ms where there are 30,000.
	accountsPerStatement = 6
	// identityKey is where an Entra ID account's attributes say whom grantd made it for.
	identityKey = "grantd"
)

// newAccount is an account to create, with the hashes that CREATE USER can give it.
type newAccount struct {
	id     accountID
	hashes []hash
}

// createAccounts makes accounts that share their options in one statement. One that is about to be
// opened is made open: until its grants follow it can reach nothing.
func (sc *script) createAccounts(all []*edit) {
	var order []string
	groups := map[string][]newAccount{}
	for _, e := range all {
		if !e.create {
			continue
		}
		if e.login.User.Auth == tenant.EntraID {
			sc.createEntraAccount(e)
			continue
		}
		hashes := []hash{{plugin: awsPlugin, stored: "RDS"}}
		if e.login.User.Auth != tenant.AWSIAM {
			hashes = sc.hashes(e)
		}
		if e.password = len(hashes) > 1 && !sc.mariaDB; e.password {
			hashes = hashes[1:]
		}
		options := sc.creationOptions(e)
		if groups[options] == nil {
			order = append(order, options)
		}
		groups[options] = append(groups[options], newAccount{e.at, hashes})
	}
	for _, options := range order {
		for accounts := range slices.Chunk(groups[options], accountsPerStatement) {
			var s step
			for _, a := range accounts {
				s.logins = append(s.logins, a.id.user)
			}
			sc.addSecret(s, func(spell func(string) string) string {
				return "CREATE USER " + join(accounts, func(a newAccount) string {
					return sc.quote(a.id) + " " + sc.identified(a.hashes, spell)
				}) + options
			})
		}
	}
}

// creationOptions takes from an edit what can be said when its account is made. Passwords never
// expire by the server's default, which would lock out an application that asked for no such thing.
func (sc *script) creationOptions(e *edit) string {
	options := " PASSWORD EXPIRE NEVER"
	if limit := e.login.User.ConnectionLimit; limit > 0 {
		options = fmt.Sprintf(" WITH MAX_USER_CONNECTIONS %d%s", limit, options)
	}
	if !e.unlock {
		options += " ACCOUNT LOCK"
	}
	e.attributes, e.unlock = nil, false
	return options
}

// createEntraAccount uses Azure's statement, which takes no options.
func (sc *script) createEntraAccount(e *edit, before ...string) {
	entra := e.login.User.Entra
	create := fmt.Sprintf("CREATE AADUSER %s AS %s", literal(entra.Name), literal(e.user))
	if entra.Type == tenant.EntraService {
		create = fmt.Sprintf("CREATE AADUSER %s IDENTIFIED BY %s", literal(e.user), literal(entra.ObjectID))
	} else if entra.Name == e.user {
		create = "CREATE AADUSER " + literal(e.user)
	}
	sc.add(e.step(), append(before, create, "ALTER USER "+sc.quote(e.at)+sc.creationOptions(e)+identityAttribute(e.login))...)
}

func identityAttribute(login *drivers.Login) string {
	attribute, _ := json.Marshal(map[string]string{identityKey: cloudIdentity(login.User)}) // strings always marshal
	return " ATTRIBUTE " + literal(string(attribute))
}

// hashes returns what an account should have. If that cannot be, it notes why and returns no password.
func (sc *script) hashes(e *edit) []hash {
	if sc.live == nil {
		return slices.Repeat([]hash{noPassword(sc.pluginFor(e.login, nil, nil))}, max(len(e.login.Passwords), 1))
	}
	var (
		own    []hash
		others [][]hash
	)
	ours := sc.hostsOf(e.login)
	for _, a := range sc.live[e.user] {
		if a.host == e.host {
			own = a.hashes
		} else if e.create && ours.isOurs(a.host) {
			others = append(others, a.hashes)
		}
	}
	hashes, err := sc.hashesFor(e.login, own, others)
	if err != nil {
		sc.errs = append(sc.errs, err)
		if !e.create {
			return nil
		}
		return []hash{noPassword(sc.pluginFor(e.login, nil, nil))}
	}
	return hashes
}

func (sc *script) alter(e *edit) {
	if e.password {
		if hashes := sc.hashes(e); hashes != nil {
			s := e.step()
			s.regardless = !e.create
			sc.addSecret(s, func(spell func(string) string) string { return sc.setHashes(e.at, hashes, spell) })
		}
	}
	for _, change := range e.attributes {
		var clause string
		switch {
		case change.Op == fact.Remove:
			clause = resetClauses[change.Name]
		case change.Name == connectionLimit:
			clause = fmt.Sprintf("WITH MAX_USER_CONNECTIONS %d", e.login.User.ConnectionLimit)
		case change.Name == authentication:
			sc.switchIdentity(e)
		}
		if clause != "" {
			sc.add(e.step(), "ALTER USER "+sc.quote(e.at)+" "+clause)
		}
	}
}

// switchIdentity hands an account to a cloud identity.
func (sc *script) switchIdentity(e *edit) {
	switch {
	case e.login.User.Auth == tenant.AWSIAM:
		sc.add(e.stepRegardless(), "ALTER USER "+sc.quote(e.at)+" "+sc.identified([]hash{{awsPlugin, "RDS"}}, literal))
	case e.identity == string(tenant.EntraID):
		// It was adopted, or its making was cut short. Azure does not document how to tell whose it is.
		sc.add(e.step(), "ALTER USER "+sc.quote(e.at)+identityAttribute(e.login))
	default:
		// Azure cannot alter whom an account belongs to.
		e.unlock = e.login.State == drivers.Open
		sc.createEntraAccount(e, sc.dropUser(e))
		e.grant, e.revoke, e.held, e.revokeDynamic, e.roles = e.kept(), nil, nil, false, nil
		if strings.HasPrefix(e.identity, string(tenant.EntraID)) {
			sc.evictLogin(e.login, "")
		}
	}
}

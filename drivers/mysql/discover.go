package mysql

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// Discover describes each database that is not managed, with the logins that use it alone.
func (s *session) Discover(ctx context.Context, managed func(tenant.Resource) bool) ([]drivers.Discovery, error) {
	c, err := s.readCatalog(ctx, scope{everything: true})
	if err != nil {
		return nil, err
	}
	databases := slices.DeleteFunc(slices.Sorted(maps.Keys(c.databases)), func(name string) bool {
		return systemDatabase(name) || managed(tenant.Resource{Store: s.Store.Name, Type: tenant.DatabaseResource, Name: name})
	})
	var granted objectScope
	for _, database := range databases {
		for _, g := range c.grantsIn[database] {
			if g.object.Type == fact.Table {
				granted.databases, granted.tables = append(granted.databases, database), append(granted.tables, g.object.Name)
			}
		}
	}
	if queries := c.objectQueries(granted); len(queries) > 0 {
		if err := s.read(ctx, s.pool, queries...); err != nil {
			return nil, fmt.Errorf("read tables: %w", err)
		}
	}

	found := make([]drivers.Discovery, len(databases))
	for i, database := range databases {
		d := discoverer{catalog: c, database: database}
		d.Container, d.Spec.Database = tenant.Container{Database: database}, database
		for _, user := range c.holdersIn(database) {
			switch {
			case user == "" || user == fact.Public:
				d.leaveOut("every login (%s) has a grant that reaches this database, which stays", fact.Public)
			case s.untouchable(c.server, user):
			case managed(tenant.Resource{Store: s.Store.Name, Type: tenant.LoginResource, Name: user}):
				d.leaveOut("login %q is left out: it belongs to another tenant", user)
			default:
				d.addLogin(user)
			}
		}
		found[i] = d.Discovery
	}
	return found, nil
}

// holdersIn lists the users that have a grant in a database, directly or through a role.
func (c *catalog) holdersIn(database string) []string {
	var holders []accountID
	for _, g := range slices.Concat(c.grantsIn[database], c.wildcards) {
		if c.reaches(g, database) {
			holders = append(holders, g.holder)
		}
	}
	var users []string
	for _, holder := range holders {
		users = append(users, holder.user)
		for _, member := range c.members[holder] {
			users = append(users, member.user)
		}
	}
	return distinct(users)
}

type discoverer struct {
	*catalog
	drivers.Discovery
	database string
}

func (d *discoverer) leaveOut(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(d.Inexpressible, sentence) {
		d.Inexpressible = append(d.Inexpressible, sentence)
	}
}

// addLogin declares a login if all of its accounts are alike, since a declaration gives each the same.
func (d *discoverer) addLogin(name string) {
	var user tenant.User
	var hosts []string
	for i, a := range d.accounts[name] {
		why := d.unfit(a)
		if why == "" {
			described := d.describeAccount(a)
			if i > 0 && !tenant.Same(&user, &described) {
				why = fmt.Sprintf("its accounts at %q and %q differ", hosts[0], a.host)
			}
			user, hosts = described, append(hosts, a.host)
		}
		if why != "" {
			d.leaveOut("login %q is left out, and keeps what it has: %s", name, why)
			return
		}
	}
	if len(hosts) == 0 {
		return // a grant row whose account is gone
	}
	if !slices.Equal(hosts, []string{anyHost}) {
		user.Hosts = slices.Sorted(slices.Values(hosts))
	}
	d.Spec.Users = append(d.Spec.Users, user)
}

func (d *discoverer) unfit(a *account) string {
	switch why := d.obstacle(a, d.database, serverPrivileges); {
	case why != "":
		return why
	case a.locked:
		return fmt.Sprintf("account %s is locked, and declaring it would unlock it", a.accountID)
	case a.host == "":
		return fmt.Sprintf("account %s has an empty host", a.accountID)
	case utf8.RuneCountInString(a.user) > maxLoginLength:
		return fmt.Sprintf("its name has more than %d characters", maxLoginLength)
	case a.hashes[0].plugin == entraPlugin:
		return "the server does not say which Entra ID identity it belongs to"
	}
	for _, g := range d.grantsOf[a.accountID] {
		if !slices.Contains([]fact.ObjectType{fact.Database, fact.Table, fact.Function, fact.Procedure}, g.object.Type) {
			return fmt.Sprintf("account %s has a grant on %s", a.accountID, describe(g.object))
		}
	}
	return ""
}

func (d *discoverer) describeAccount(a *account) tenant.User {
	user := tenant.User{Login: a.user, ServerPrivileges: a.global.names()}
	if a.identity() == string(tenant.AWSIAM) {
		user.Auth = tenant.AWSIAM
	}
	for _, attribute := range a.attributes {
		if attribute.name == connectionLimit {
			limit, _ := strconv.Atoi(attribute.value) // the server's own number
			user.ConnectionLimit = max(limit, 0)
		} else {
			d.leaveOut("account %s keeps its %s (%s), which cannot be declared", a.accountID, attribute.name, attribute.value)
		}
	}

	var (
		onDatabase privileges
		onObjects  rights
	)
	for _, g := range d.grantsOf[a.accountID] {
		if g.object.Type == fact.Database {
			onDatabase |= g.privileges
		} else {
			onObjects = append(onObjects, g.right)
		}
	}
	for _, access := range []tenant.Access{tenant.ReadOnly, tenant.ReadWrite, tenant.Owner} {
		if onDatabase.has(d.preset(access)) {
			user.Access = access
		}
	}
	if rest := onDatabase &^ d.preset(user.Access); rest != 0 {
		user.Grants = []tenant.Grant{{Privileges: rest.names()}}
	}
	slices.SortFunc(onObjects, func(a, b right) int {
		return cmp.Or(cmp.Compare(a.object.Type, b.object.Type), cmp.Compare(a.object.Name, b.object.Name), cmp.Compare(a.object.Column, b.object.Column))
	})
	for _, r := range onObjects {
		if r.object.Type != fact.Table {
			r.privileges &^= onDatabase // what the server gave the routine's creator
		}
		switch {
		case r.privileges == 0:
		case !d.exists(r.object):
			d.leaveOut("account %s loses its grant on %s, which no longer exists", a.accountID, describe(r.object))
		default:
			user.Grants = appendGrant(user.Grants, r)
		}
	}
	return user
}

// exists is true of any routine, whose grants the server drops with it.
func (d *discoverer) exists(o fact.Object) bool {
	return o.Type != fact.Table || slices.ContainsFunc(d.columns[objectKey{o.Database, o.Name}], func(column string) bool {
		return o.Column == "" || strings.EqualFold(column, o.Column)
	})
}

// appendGrant puts a table's columns that have the same privileges in one grant.
func appendGrant(grants []tenant.Grant, r right) []tenant.Grant {
	g := tenant.Grant{Table: r.object.Name, Privileges: r.privileges.names()}
	if r.object.Type != fact.Table {
		g.Table, g.Routine = "", r.object.Name
	}
	if r.object.Column == "" {
		return append(grants, g)
	}
	i := slices.IndexFunc(grants, func(other tenant.Grant) bool {
		return other.Table == g.Table && len(other.Columns) > 0 && slices.Equal(other.Privileges, g.Privileges)
	})
	if i < 0 {
		i, grants = len(grants), append(grants, g)
	}
	grants[i].Columns = append(grants[i].Columns, r.object.Column)
	return grants
}

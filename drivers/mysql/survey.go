package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
)

// Survey reads one catalog for all the targets.
func (s *session) Survey(ctx context.Context, targets []drivers.Target) ([]drivers.Survey, error) {
	scope := s.scopeOf(targets)
	c, err := s.readCatalog(ctx, scope)
	if err != nil {
		return nil, err
	}
	if scope.connections && !c.admin.held.has(privProcess) {
		return nil, c.lacks(privProcess.sql(), "to see a retired login's connections")
	}
	surveys := make([]drivers.Survey, len(targets))
	for i := range targets {
		t := surveyor{session: s, catalog: c, target: &targets[i], database: targets[i].Container.Database}
		t.survey()
		surveys[i] = t.Survey
	}
	return surveys, nil
}

func (s *session) scopeOf(targets []drivers.Target) scope {
	var sc scope
	srv := s.lastSeen.Load()
	for _, target := range targets {
		database := target.Container.Database
		sc.databases = append(sc.databases, database)
		for i := range target.Logins {
			login := &target.Logins[i]
			sc.logins = append(sc.logins, login.Name)
			sc.connections = sc.connections || login.State == drivers.Locked || login.State == drivers.Gone
			sc.objects.addGrants(srv, database, login)

			leaving := srv.storedHosts(login.FormerHosts)
			if login.State == drivers.Gone {
				leaving = append(leaving, srv.hostsOf(login).declared...)
			}
			for _, host := range leaving {
				sc.objects.definers = append(sc.objects.definers, login.Name+"@"+host)
				sc.objects.definedIn = append(sc.objects.definedIn, database)
			}
		}
	}
	return sc
}

func (o *objectScope) addGrants(srv *server, database string, login *drivers.Login) {
	for _, g := range login.User.Grants {
		switch {
		case g.Table != "":
			o.databases, o.tables = append(o.databases, database), append(o.tables, srv.fold(g.Table))
		case g.Routine != "":
			o.databases, o.routines = append(o.databases, database), append(o.routines, g.Routine)
		}
	}
}

// surveyor works out one tenant's survey from a catalog.
type surveyor struct {
	*catalog
	drivers.Survey
	session  *session
	target   *drivers.Target
	database string
}

func (t *surveyor) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(t.Notes, note) {
		t.Notes = append(t.Notes, note)
	}
}

func (t *surveyor) survey() {
	if t.Err = t.session.checkNames(t.server, t.target); t.Err != nil {
		return
	}
	container := fact.Fact{Kind: fact.Container, Object: databaseObject(t.database)}
	if !t.target.Drop {
		t.Want = append(t.Want, container)
	}
	if t.databases[t.database] {
		t.Live = append(t.Live, container)
	}
	for i := range t.target.Logins {
		t.login(&t.target.Logins[i])
	}
	t.outside()
	if t.Err == nil && t.target.Adopting {
		t.Err = t.checkAdoption()
	}
	if toTyped, _ := t.respellings(t.target); len(toTyped) > 0 {
		for _, facts := range [][]fact.Fact{t.Want, t.Live} {
			for i := range facts {
				facts[i] = toTyped.of(facts[i])
			}
		}
	}
}

// checkNames refuses a target that names what is not a tenant's to have, whatever record it came from.
func (s *session) checkNames(srv *server, target *drivers.Target) error {
	switch database := target.Container.Database; {
	case database == "" || systemDatabase(database):
		return fault.New(fault.Denied, fmt.Errorf("database %q is a system database or grantd's own", database))
	case srv.fold(database) != database:
		return fault.New(fault.Invalid, fmt.Errorf("the server keeps names in lower case (lower_case_table_names): write database %q as %q", database, srv.fold(database)))
	}
	for _, login := range target.Logins {
		if s.untouchable(srv, login.Name) {
			return fault.New(fault.Denied, fmt.Errorf("login %q is a system account or the store's admin", login.Name))
		}
	}
	return nil
}

func (t *surveyor) login(login *drivers.Login) {
	d := t.declare(t.database, login.User)
	for _, r := range slices.Concat(d.rights, d.dormant) {
		if unknown := r.privileges &^ t.known(); unknown != 0 {
			t.Err = fault.New(fault.Invalid, fmt.Errorf("user %q asks for %s, which %s does not have", login.User.Name, unknown, t.flavour))
		}
	}
	for _, object := range d.pending {
		if login.State == drivers.Open && !slices.Contains(t.Pending, object) {
			t.Pending = append(t.Pending, object)
		}
	}

	hosts := t.hostsOf(login)
	exists := false
	for _, host := range hosts.declared {
		id := accountID{login.Name, host}
		a := t.account(id)
		exists = exists || a != nil
		if login.State != drivers.Gone || a != nil && t.isDefiner(id) {
			t.wantAccount(login, id, login.State == drivers.Open)
			t.compareAccount(login, &d, id, a)
		} else if a != nil {
			t.compareAccount(login, &declared{}, id, a)
		}
	}
	for _, a := range t.accounts[login.Name] {
		switch {
		case hosts.isDeclared(a.host):
		case !hosts.isOurs(a.host):
			t.stranger(login, a, !exists)
		case isStagingHost(a.host):
			t.Live = append(t.Live, a.attribute(halfBuilt, ""))
		case t.isDefiner(a.accountID):
			t.wantAccount(login, a.accountID, login.State == drivers.Open && hosts.cover(a.host))
			t.compareAccount(login, &d, a.accountID, a)
			t.note("account %s stays although its host is no longer declared, because it is the definer of a view, routine, trigger or event", a.accountID)
		default:
			// All else goes with the account. A lost privilege would end the other hosts' connections too.
			t.Live = append(t.Live, a.fact(fact.Login))
		}
	}

	closed := login.State == drivers.Locked || login.State == drivers.Gone
	if closed && slices.ContainsFunc(t.connections[login.Name], func(c connection) bool {
		return !c.unattended && c.mayBe(hosts, t.accounts[login.Name])
	}) {
		t.Live = append(t.Live, fact.Fact{Kind: fact.Connection, Subject: login.Name})
	}
}

// isDefiner reports whether an object that is to stay runs with an account's rights.
func (t *surveyor) isDefiner(id accountID) bool {
	return slices.ContainsFunc(t.defines[id], func(database string) bool { return !t.target.Drop || database != t.database })
}

// stranger reports an account that only shares a login's name. Where it stands in for the login's
// own, it is a fact for the conflict check to find; wanting it too keeps it from being removed.
func (t *surveyor) stranger(login *drivers.Login, a *account, alone bool) {
	t.note("account %s is not grantd's, and shares the name of a login: the server may choose it for that login's clients, and gives it that login's grants", a.accountID)
	if alone && login.State != drivers.Gone {
		t.Want, t.Live = append(t.Want, a.fact(fact.Login)), append(t.Live, a.fact(fact.Login))
	}
}

func (t *surveyor) wantAccount(login *drivers.Login, id accountID, open bool) {
	t.Want = append(t.Want, id.fact(fact.Login))
	if limit := login.User.ConnectionLimit; limit > 0 {
		t.Want = append(t.Want, id.attribute(connectionLimit, strconv.Itoa(limit)))
	}
	if login.User.Auth.Cloud() {
		t.Want = append(t.Want, id.attribute(authentication, cloudIdentity(login.User)))
	} else {
		t.Want = append(t.Want, id.fact(fact.Password))
	}
	if open {
		t.Want = append(t.Want, id.fact(fact.Open))
	}
}

// compareAccount adds the privileges that an account should have, and all that is true of it if it exists.
func (t *surveyor) compareAccount(login *drivers.Login, d *declared, id accountID, a *account) {
	want, live := t.compare(t.database, d, a)
	t.Want = want.appendFacts(t.Want, id)
	if a == nil {
		return
	}
	t.Live = append(t.Live, id.fact(fact.Login))
	for _, attribute := range a.attributes {
		// The limits that an adopted login came with cannot be declared, and are somebody's choice.
		if !login.Adopted || attribute.name == connectionLimit {
			t.Live = append(t.Live, id.attribute(attribute.name, attribute.value))
		}
	}
	t.Live = live.appendFacts(t.Live, id)
	for _, p := range a.dynamic {
		t.Live = append(t.Live, fact.Fact{Kind: fact.Privilege, Subject: id.user, Host: id.host, Name: p.name, Object: serverObject()})
	}
	t.memberships(id)
	if login.User.Auth.Cloud() {
		t.Live = append(t.Live, id.attribute(authentication, a.identity()))
	} else if t.hasPasswords(login, a) {
		t.Live = append(t.Live, id.fact(fact.Password))
	}
	if !a.locked {
		t.Live = append(t.Live, id.fact(fact.Open))
	}
}

func (t *surveyor) memberships(id accountID) {
	for _, role := range t.roles[id] {
		if t.mayRevokeRoles() {
			t.Live = append(t.Live, membership(id, role))
		} else {
			t.note("account %s has role %s, which the admin cannot revoke without: %s", id, role, t.mend("ROLE_ADMIN"))
		}
	}
	for _, other := range t.proxies[id] {
		t.note("account %s may act as %s, which the admin cannot revoke: REVOKE PROXY ON %s FROM %s;", id, other, t.quote(other), t.quote(id))
	}
}

// membership keeps a MySQL role's host in the fact's Value.
func membership(member, role accountID) fact.Fact {
	return fact.Fact{Kind: fact.Membership, Subject: member.user, Host: member.host, Name: role.user, Value: role.host}
}

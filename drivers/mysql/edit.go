package mysql

import (
	"fmt"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
)

// edit is all of a work's changes to one account.
type edit struct {
	accountID
	login *drivers.Login // nil for an outsider
	// at is the account that statements name: this one, or its stand-in at a staging host.
	at accountID

	create, drop, lock, unlock, password bool
	attributes                           []fact.Change
	grant, revoke                        rights
	revokeDynamic                        bool
	roles                                []accountID // to revoke

	held     rights // before the changes
	identity string // the live authentication attribute
}

// edits is a work, sorted by what it touches.
type edits struct {
	createDatabase, dropDatabase bool
	accounts, outsiders          []*edit
	evictions                    []fact.Fact
}

// sortChanges also guards the server: it refuses any change to something that is not the tenant's.
func (s *session) sortChanges(srv *server, w *drivers.Work) (*edits, error) {
	if err := s.checkNames(srv, &w.Target); err != nil {
		return nil, err
	}
	all, byID := &edits{}, map[accountID]*edit{}
	_, toStored := srv.respellings(&w.Target)
	for _, change := range w.Changes {
		change.Fact = toStored.of(change.Fact)
		id := subjectOf(srv, change.Fact)
		login := w.Target.Login(id.user)
		if login != nil && change.Kind != fact.Connection && !srv.hostsOf(login).isOurs(id.host) {
			login = nil // a namesake
		}
		if !s.permits(srv, &w.Target, login, change) {
			return nil, fault.New(fault.Denied, fmt.Errorf("refused to %s the %s fact of %s, which is not the tenant's to change", change.Op, change.Kind, id))
		}
		switch change.Kind {
		case fact.Container:
			all.createDatabase, all.dropDatabase = change.Op == fact.Add, change.Op == fact.Remove
			continue
		case fact.Connection:
			all.evictions = append(all.evictions, change.Fact)
			continue
		default:
		}
		e := byID[id]
		if e == nil {
			e = &edit{accountID: id, at: id, login: login}
			byID[id] = e
			if login != nil {
				all.accounts = append(all.accounts, e)
			} else {
				all.outsiders = append(all.outsiders, e)
			}
		}
		e.add(change)
	}

	working := map[string]bool{}
	for _, f := range w.Live {
		f = toStored.of(f)
		working[f.Subject] = working[f.Subject] || f.Kind == fact.Login
		switch e := byID[accountID{f.Subject, f.Host}]; {
		case e == nil:
		case f.Kind == fact.Privilege:
			e.held = e.held.with(f.Object, privilegeNamed(f.Name))
		case f.Kind == fact.Attribute && f.Name == authentication:
			e.identity = f.Value
		}
	}
	for _, e := range all.accounts {
		if e.create && working[e.user] && e.host != anyHost {
			e.at.host = stagingHost(e.host)
		}
	}
	return all, nil
}

// subjectOf undoes the survey's spelling of the anonymous user as PUBLIC.
func subjectOf(srv *server, f fact.Fact) accountID {
	id := accountID{f.Subject, f.Host}
	if id.user == fact.Public && !srv.isEveryone(id) {
		id.user = ""
	}
	return id
}

// permits allows changes to the tenant's database and accounts. Of anyone else it allows only that
// they lose their way into the tenant.
func (s *session) permits(srv *server, target *drivers.Target, login *drivers.Login, change fact.Change) bool {
	inside, removal := change.Object.Database == target.Container.Database, change.Op == fact.Remove
	id := subjectOf(srv, change.Fact)
	switch {
	case change.Kind == fact.Container:
		return inside && removal == target.Drop
	case change.Kind == fact.Connection:
		return removal && (srv.isEveryone(id) || !s.untouchable(srv, id.user))
	case login == nil && s.untouchable(srv, id.user) && !srv.isEveryone(id):
		return false
	case login == nil:
		return removal && (change.Kind == fact.Privilege && inside || change.Kind == fact.Membership && target.Login(change.Name) != nil)
	case change.Kind == fact.Privilege && !removal:
		one := privilegeNamed(change.Name)
		return one != 0 && (inside && change.Object.Detail == "" && databasePrivileges.has(one) ||
			change.Object == serverObject() && serverPrivileges.has(one))
	}
	return slices.Contains([]fact.Kind{fact.Login, fact.Attribute, fact.Privilege, fact.Password, fact.Open}, change.Kind) ||
		change.Kind == fact.Membership && removal
}

func (e *edit) add(change fact.Change) {
	added := change.Op == fact.Add
	switch change.Kind {
	case fact.Login:
		e.create, e.drop = added, !added
	case fact.Open:
		e.unlock, e.lock = added, !added
	case fact.Password:
		e.password = added
	case fact.Attribute:
		e.attributes, e.drop = append(e.attributes, change), e.drop || change.Name == halfBuilt
	case fact.Membership:
		e.roles = append(e.roles, accountID{change.Name, change.Value})
	case fact.Privilege:
		switch one := privilegeNamed(change.Name); {
		case added:
			e.grant = e.grant.with(change.Object, one)
		case one == 0:
			e.revokeDynamic = true
		default:
			e.revoke = e.revoke.with(change.Object, one)
		}
	default:
	}
}

// kept returns the rights that the account is left with.
func (e *edit) kept() rights {
	var kept rights
	for _, r := range slices.Concat(e.held, e.grant) {
		kept = kept.with(r.object, r.privileges&^e.revoke.on(r.object))
	}
	return kept
}

package postgres

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// The values of a Membership fact. Without one, the member inherits the role's privileges.
const (
	// withoutInherit lets the member use the role only by switching to it.
	withoutInherit = "without inherit"
	adminOption    = "admin option"
)

// shape is how a role should be, privileges aside.
type shape struct {
	attributes []setting
	settings   []setting
	joins      []setting // roles, each with the Value of its Membership fact
}

func put(all []setting, s setting) []setting {
	return append(slices.DeleteFunc(all, func(old setting) bool { return old.name == s.name }), s)
}

func named(all []setting, name string) bool {
	return slices.ContainsFunc(all, func(s setting) bool { return s.name == name })
}

func entraIdentity(kind, objectID string) string {
	if kind == "" {
		kind = string(tenant.EntraUser)
	}
	return strings.ToLower(kind + " " + objectID)
}

func (v *surveyor) ownerRole() {
	r := v.roles[v.OwnerRole]
	// Dropping it would mean dropping, or handing to someone else, what the tenant's roles own elsewhere.
	stays := !v.Drop || r != nil && slices.ContainsFunc(ownRoles(v.Target), func(name string) bool {
		return slices.ContainsFunc(v.outsideRights(name), func(right outsideRight) bool { return right.owned })
	})
	v.compare(fact.Fact{Kind: fact.Role, Subject: v.OwnerRole}, stays, r != nil)
	v.administer(r)
	if v.Drop {
		return
	}
	var should shape
	if v.shared() && v.owner == v.OwnerRole {
		should.joins = []setting{{name: v.doors.writers}}
	}
	v.conform(v.OwnerRole, r, &should, false)
	if r != nil && r.canLogin {
		v.unwanted(fact.Fact{Kind: fact.Open, Subject: r.name})
	}
}

// exists reports whether a login is there or is to be made. One that nobody can use is not made.
func (v *surveyor) exists(l *drivers.Login) bool {
	if l.State == drivers.Gone {
		return false
	}
	if l.State == drivers.Open || v.roles[l.Name] != nil {
		return true
	}
	twin := v.Login(l.Names.Twin)
	return !l.IsTwin() && twin != nil && v.exists(twin)
}

func (v *surveyor) login(l *drivers.Login) {
	r, stays := v.roles[l.Name], v.exists(l)
	v.compare(fact.Fact{Kind: fact.Login, Subject: l.Name}, stays, r != nil)
	v.compare(fact.Fact{Kind: fact.Open, Subject: l.Name}, l.State == drivers.Open, r != nil && r.canLogin)
	v.administer(r)
	if r != nil && r.connected && (l.State == drivers.Locked || l.State == drivers.Gone) {
		v.unwanted(fact.Fact{Kind: fact.Connection, Subject: l.Name})
	}
	if !stays {
		return
	}
	password := fact.Fact{Kind: fact.Password, Subject: l.Name}
	switch {
	case passwordOf(l) != "":
		v.want(password, r != nil && !l.SendPassword)
	case len(l.Passwords) > 0 && r != nil:
		v.want(password, true)
	case len(l.Passwords) == 0 && r != nil && r.canLogin && l.State == drivers.Idle:
		v.unwanted(password) // it goes as the login closes, since no survey can see it afterwards
	}
	should := v.shapeOf(l)
	v.conform(l.Name, r, &should, l.Adopted)
}

// administer wants the keeper to hold the admin option on a role that someone else made.
func (v *surveyor) administer(r *role) {
	if r == nil || v.superuser || !v.hasMembershipOptions() {
		return
	}
	if !slices.ContainsFunc(r.members, func(m membership) bool { return m.admin && m.member == v.keeper }) {
		v.wantAdminOption(r.name)
	}
}

func (v *surveyor) wantAdminOption(role string) {
	v.want(fact.Fact{Kind: fact.Membership, Subject: v.keeper, Name: role, Value: adminOption}, false)
}

func (v *surveyor) shapeOf(l *drivers.Login) (should shape) {
	first := v.Login(l.Names.Login)
	if first == nil {
		first = l
	}
	// An adopted login keeps the settings that its application relies on, and its twin gets the same.
	if v.shared() && !first.Adopted {
		should.settings = append(should.settings, setting{searchPath, listItem(v.Container.Schema)})
	}
	switch {
	case l.User.Access == tenant.Owner && !first.Adopted:
		should.settings = append(should.settings, setting{roleSetting, v.owner})
	case l.IsTwin():
		should.settings = append(should.settings, setting{roleSetting, first.Name})
	}
	if r := v.roles[first.Name]; r != nil && first.Adopted && l.IsTwin() {
		for _, row := range slices.SortedStableFunc(slices.Values(r.settings), byScope) {
			if row.database == "" || row.database == v.Container.Database {
				should.settings = put(should.settings, row.setting)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Settings)) {
		should.settings = put(should.settings, newSetting(name, v.Settings[name]))
	}

	if l.User.ConnectionLimit > 0 {
		should.attributes = append(should.attributes, setting{attrLimit, strconv.Itoa(l.User.ConnectionLimit)})
	}
	if !l.ExpiresAt.IsZero() {
		should.attributes = append(should.attributes, setting{attrValidUntil, timestamp(l.ExpiresAt.Unix())})
	}
	v.addIdentity(l, &should)
	v.addServerPrivileges(l, &should)
	if l.IsTwin() {
		should.joins = append(should.joins, setting{name: first.Name})
	} else {
		v.addJoins(l, &should)
	}
	return should
}

// byScope puts settings for all databases before those for one, which override them.
func byScope(a, b roleSettingRow) int { return strings.Compare(a.database, b.database) }

func timestamp(unix int64) string { return time.Unix(unix, 0).UTC().Format(time.RFC3339) }

func (v *surveyor) addIdentity(l *drivers.Login, should *shape) {
	switch l.User.Auth {
	case tenant.EntraID:
		if !v.hasEntra {
			v.invalid("user %q has auth: entra, but database %q has no pgaadauth functions; "+
				"it needs Azure Database for PostgreSQL with Entra authentication on", l.User.Name, v.home())
		}
		if l.User.Entra.ObjectID != "" { // a slot's user may since have been declared otherwise
			should.attributes = append(should.attributes, setting{attrIdentity, entraIdentity(string(l.User.Entra.Type), l.User.Entra.ObjectID)})
		}
	case tenant.AWSIAM:
		if !v.hasIAM {
			v.invalid("user %q has auth: aws-iam, but the server has no role %s; it needs RDS or Aurora", l.User.Name, iamRole)
		}
		// From PostgreSQL 16 the admin is, through a keeper, a member of every login that it manages.
		if v.Token == nil && !v.superuser && !v.adminHasIAM && (v.hasMembershipOptions() || l.Adopted && v.stranger(l.Name).mayBecome) {
			v.invalid("user %q has auth: aws-iam, which would make the admin a member of %s and so turn its password off; "+
				"give the store auth: aws-iam", l.User.Name, iamRole)
		}
		// A twin would inherit the role, and with it lose its password.
		twin := v.Login(l.Names.Twin)
		if l.IsTwin() || twin == nil || len(twin.Passwords) == 0 {
			should.joins = append(should.joins, setting{name: iamRole})
		}
	default:
	}
}

func (v *surveyor) addServerPrivileges(l *drivers.Login, should *shape) {
	for _, name := range l.User.ServerPrivileges {
		switch {
		case name == replication && v.hasRDSReplication:
			should.joins = put(should.joins, setting{name: "rds_replication"})
		case name == replication, name == bypassRLS:
			should.attributes = put(should.attributes, setting{name, yes})
		case !l.IsTwin():
			should.joins = put(should.joins, setting{name: name})
		}
	}
}

// addJoins adds the memberships through which a first login works as the owner, and connects.
func (v *surveyor) addJoins(l *drivers.Login, should *shape) {
	switches := l.User.Access == tenant.Owner && !l.Adopted
	switch {
	case switches:
		// With no privileges of its own, it cannot make objects that are not the tenant's.
		should.joins = append(should.joins, setting{v.owner, withoutInherit})
		if !v.hasMembershipOptions() {
			should.attributes = append(should.attributes, setting{attrInherit, no})
		}
	case l.User.Access == tenant.Owner && l.Name != v.owner:
		should.joins = append(should.joins, setting{name: v.owner})
	}
	if v.connectsDirectly(l) {
		return
	}
	door := v.doors.readers
	if !switches && usesTemporary(&l.User) {
		door = v.doors.writers
	}
	should.joins = append(should.joins, setting{name: door})
}

func usesTemporary(u *tenant.User) bool {
	return u.Access.Rank() >= tenant.ReadWrite.Rank() ||
		slices.ContainsFunc(u.Grants, func(g tenant.Grant) bool { return slices.Contains(g.Privileges, "temporary") })
}

// connectsDirectly reports whether a first login needs CONNECT itself, rather than from an entrance.
// On PostgreSQL 15 a login inherits from all of its roles or from none.
func (v *surveyor) connectsDirectly(l *drivers.Login) bool {
	switch r := v.roles[l.Name]; {
	case !v.shared():
		return true
	case v.hasMembershipOptions():
		return false
	case l.Adopted:
		return r != nil && !r.inherits
	}
	return l.User.Access == tenant.Owner
}

func (v *surveyor) attributesOf(r *role) (attributes []setting) {
	for _, power := range r.powers {
		attributes = append(attributes, setting{power, yes})
	}
	if !r.inherits && !v.hasMembershipOptions() {
		attributes = append(attributes, setting{attrInherit, no})
	}
	if r.connectionLimit >= 0 {
		attributes = append(attributes, setting{attrLimit, strconv.Itoa(r.connectionLimit)})
	}
	if r.validUntil != 0 {
		attributes = append(attributes, setting{attrValidUntil, timestamp(r.validUntil)})
	}
	if r.identity != "" {
		attributes = append(attributes, setting{attrIdentity, r.identity})
	}
	return attributes
}

// conform compares a role, which is nil if it does not exist, with its shape. What an adopted login
// has beyond its shape counts as outside, so that the caller keeps what it came with.
func (v *surveyor) conform(name string, r *role, should *shape, adopted bool) {
	if r == nil {
		r = &role{name: name, inherits: true, connectionLimit: -1}
	}
	attributes := v.attributesOf(r)
	for _, a := range should.attributes {
		v.want(fact.Fact{Kind: fact.Attribute, Subject: name, Name: a.name, Value: a.value}, slices.Contains(attributes, a))
	}
	for _, a := range attributes {
		switch f := (fact.Fact{Kind: fact.Attribute, Subject: name, Name: a.name, Value: a.value}); {
		case slices.Contains(should.attributes, a):
		case adopted && a.name == attrInherit, adopted && a.name == attrValidUntil && keepsOwnPassword(v.Login(name)):
			v.outside(f)
		default:
			v.unwanted(f)
		}
	}
	for _, s := range should.settings {
		v.want(fact.Fact{Kind: fact.Setting, Subject: name, Name: s.name, Value: s.value}, slices.Contains(r.settings, roleSettingRow{setting: s}))
	}
	for _, row := range r.settings {
		if row.database == "" && slices.Contains(should.settings, row.setting) {
			continue
		}
		f := fact.Fact{Kind: fact.Setting, Subject: name, Name: row.name, Value: row.value}
		if row.database != "" {
			f.Object = databaseObject(row.database)
		}
		if adopted && !named(should.settings, row.name) {
			v.outside(f)
		} else {
			v.unwanted(f)
		}
	}
	v.memberships(r, should.joins, adopted)
}

// keepsOwnPassword reports whether an adopted login still has the password that it came with.
func keepsOwnPassword(l *drivers.Login) bool {
	return l.ExpiresAt.IsZero() && len(l.Passwords) > 0 && passwordOf(l) == ""
}

func (v *surveyor) memberships(r *role, joins []setting, adopted bool) {
	serves := func(m membership, join setting) bool {
		switch {
		case m.role != join.name:
			return false
		case !v.hasMembershipOptions(), adopted && !v.doors.has(m.role):
			return true
		}
		return m.set && m.inherit == (join.value == "")
	}
	for _, join := range joins {
		v.want(fact.Fact{Kind: fact.Membership, Subject: r.name, Name: join.name, Value: join.value},
			slices.ContainsFunc(r.memberOf, func(m membership) bool { return serves(m, join) }))
	}
	for _, m := range r.memberOf {
		switch {
		case !slices.ContainsFunc(joins, func(join setting) bool { return serves(m, join) }):
			v.revokeMembership(m, "", adopted && !v.isGrantdsToGive(m.role))
		case m.admin:
			v.revokeMembership(m, adminOption, adopted)
		}
	}
	for _, m := range r.members {
		if m.member != v.keeper && m.member != v.admin && !isOwnRole(v.Target, m.member) {
			v.revokeMembership(m, "", true)
		}
	}
}

// isGrantdsToGive reports whether an adopted login can hold this role only by its declaration.
func (v *surveyor) isGrantdsToGive(role string) bool {
	return role == v.OwnerRole || role == iamRole || v.doors.has(role) || slices.Contains(serverPrivileges(), role)
}

func (v *surveyor) revokeMembership(m membership, option string, isOutside bool) {
	f := fact.Fact{Kind: fact.Membership, Subject: m.member, Name: m.role, Value: option}
	var revocable bool
	if v.hasMembershipOptions() {
		f.Grantor, revocable = m.grantor, v.mayActAs(m.grantor)
	} else {
		revocable = v.superuser || isOwnRole(v.Target, m.role) || v.doors.has(m.role) || !v.stranger(m.role).superuser
	}
	const stays = "role %q stays a member of %q, since only a superuser can run: %s"
	switch {
	case isOutside && (revocable || v.Adopting):
		v.outside(f)
	case revocable:
		v.unwanted(f)
	case isOutside:
		v.note(stays, m.member, m.role, revokeMembershipSQL(f))
	default:
		v.noteBeyond(m.member, stays, m.member, m.role, revokeMembershipSQL(f))
	}
}

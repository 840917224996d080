package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

// adoptedOwner picks the role that owner logins work as in an adopted container, whose objects keep
// their owners: a role that owns them and that the owner logins already belong to, or else an
// adopted owner login itself.
func (v *surveyor) adoptedOwner() string {
	owners, pick := v.owners(), v.OwnerRole
	for i := range v.Logins {
		l := &v.Logins[i]
		r := v.roles[l.Name]
		if r == nil || l.IsTwin() || l.User.Access != tenant.Owner || l.State == drivers.Gone {
			continue
		}
		for _, owner := range owners {
			belongs := slices.ContainsFunc(r.memberOf, func(m membership) bool { return m.role == owner })
			if belongs && !isOwnRole(v.Target, owner) && !v.stranger(owner).canLogin && !v.stranger(owner).powerful {
				if !v.superuser && v.hasMembershipOptions() && !slices.Contains(v.stranger(owner).admins, v.keeper) {
					v.wantAdminOption(owner)
				}
				return owner
			}
		}
		// The choice must not change when a second adopted owner, or a new one, is added.
		if l.Adopted && (pick == v.OwnerRole || v.belongsTo(pick, l.Name) ||
			!v.belongsTo(l.Name, pick) && slices.Contains(owners, l.Name) && !slices.Contains(owners, pick)) {
			pick = l.Name
		}
	}
	if pick == v.OwnerRole && !slices.Contains(owners, pick) &&
		slices.ContainsFunc(v.Logins, func(l drivers.Login) bool { return l.User.Access == tenant.Owner }) {
		v.note("no adopted login owns this tenant's objects, so its owners can use them but not alter them; hand them to role %s", ident(pick))
	}
	return pick
}

func (v *surveyor) belongsTo(member, role string) bool {
	return slices.ContainsFunc(v.roles[member].memberOf, func(m membership) bool { return m.role == role })
}

// judgeAdoption fails the survey if grantd should not, or could not, manage what it would adopt.
func (v *surveyor) judgeAdoption() {
	// The caller comes to the logins after the container. Judging both at once gives one complete mend.
	unjudged := func(l drivers.Login) bool { return !l.Adopted && !l.IsTwin() && v.roles[l.Name] != nil }
	if v.roles[v.OwnerRole] == nil && slices.ContainsFunc(v.Logins, unjudged) {
		return
	}
	var refusals []string
	for i := range v.Logins {
		if l := &v.Logins[i]; l.Adopted && v.roles[l.Name] != nil {
			refusals = append(refusals, v.objectionsTo(l)...)
			v.needAdminOption(l.Name, onlyAdminOption)
		}
	}
	if len(refusals) > 0 {
		v.result.Err = fault.New(fault.AdoptionRefused, errors.New(strings.Join(refusals, "; ")+"; take that away, or leave the login out"))
		return
	}
	if v.Adopted && v.in != nil {
		if !isOwnRole(v.Target, v.owner) {
			v.needAdminOption(v.owner, " WITH ADMIN OPTION")
		}
		for _, owner := range v.owners() {
			if !v.mayActAs(owner) && !v.stranger(owner).superuser {
				v.lack(lack{
					problem: "the admin cannot act as " + ident(owner) + ", which owns some of it",
					mend:    "GRANT " + ident(owner) + " TO " + ident(v.admin),
				})
			}
		}
	}
	if len(v.lacks) > 0 {
		v.fail(fault.New(fault.MissingPrivilege, fmt.Errorf("cannot adopt %s: %w", v.Container, joinLacks(v.lacks))))
	}
}

func (v *surveyor) needAdminOption(role, options string) {
	if !v.superuser && v.hasMembershipOptions() && !v.stranger(role).mayAdminister {
		v.lack(lack{
			problem: "the admin lacks the admin option on " + ident(role),
			mend:    "GRANT " + ident(role) + " TO " + ident(v.admin) + options,
		})
	}
}

// objectionsTo lists the ways in which a login reaches beyond its container and its declaration.
func (v *surveyor) objectionsTo(l *drivers.Login) (objections []string) {
	object := func(format string, args ...any) {
		objections = append(objections, fmt.Sprintf("login %q ", l.Name)+fmt.Sprintf(format, args...))
	}
	should := v.shapeOf(l)
	for _, power := range v.roles[l.Name].powers {
		if !named(should.attributes, power) {
			object("has the %s attribute", strings.ToUpper(power))
		}
	}
	for _, right := range v.outsideRights(l.Name) {
		object("%s", right)
	}
	for _, ancestor := range v.ancestors[l.Name] {
		switch {
		case named(should.joins, ancestor), v.doors.has(ancestor), isOwnRole(v.Target, ancestor):
		case named(should.joins, "pg_monitor") && slices.Contains(serverPrivileges(), ancestor) && !v.belongsTo(l.Name, ancestor):
		case v.stranger(ancestor).powerful, ancestor == iamRole:
			object("is a member of %q", ancestor)
			continue
		}
		for _, right := range v.outsideRights(ancestor) {
			object("is a member of %q, which %s", ancestor, right)
		}
	}
	return objections
}

package plan

import (
	"reflect"
	"slices"

	"github.com/grantd/grantd/internal/tenant"
)

// narrow returns what both the record and a refused declaration allow, so that what the declaration
// takes away still goes, and nothing that it adds arrives.
func narrow(r *tenant.Record, refused tenant.Spec) tenant.Spec {
	spec := r.Spec
	spec.Paused = false
	for _, user := range refused.Users {
		if u := r.User(user.Name); u != nil && u.Phase == tenant.Active {
			spec.Users = append(spec.Users, narrowUser(u.Declared, user))
		}
	}
	return spec
}

func narrowUser(was, now tenant.User) tenant.User {
	user := was
	if now.Access.Rank() < was.Access.Rank() {
		user.Access = now.Access
	}
	if now.ConnectionLimit > 0 && (was.ConnectionLimit == 0 || now.ConnectionLimit < was.ConnectionLimit) {
		user.ConnectionLimit = now.ConnectionLimit
	}
	user.ServerPrivileges = slices.DeleteFunc(slices.Clone(was.ServerPrivileges), func(p string) bool {
		return !slices.Contains(now.ServerPrivileges, p)
	})

	user.Grants = nil
	for _, g := range slices.Concat(was.Grants, now.Grants) {
		parts := split(g)
		common := slices.DeleteFunc(slices.Clone(parts), func(p tenant.Grant) bool {
			return !allows(was, p) || !allows(now, p) || allowsByGrant(user, p)
		})
		if len(common) == len(parts) {
			common = []tenant.Grant{g}
		}
		user.Grants = append(user.Grants, common...)
	}

	switch both := without(hostsOf(was), without(hostsOf(was), hostsOf(now))); {
	case hasHost(hostsOf(now), anyHost):
	case hasHost(hostsOf(was), anyHost):
		user.Hosts = now.Hosts
	case len(both) > 0:
		user.Hosts = both
	default: // no host is left, and a user cannot have none
		user.Access, user.Grants, user.ServerPrivileges = "", nil, nil
	}
	return user
}

// split breaks a grant into parts with one privilege and at most one column each.
func split(g tenant.Grant) []tenant.Grant {
	var parts []tenant.Grant
	for _, privilege := range g.Privileges {
		part := g
		part.Privileges = []string{privilege}
		if len(g.Columns) == 0 {
			parts = append(parts, part)
		}
		for _, column := range g.Columns {
			part.Columns = []string{column}
			parts = append(parts, part)
		}
	}
	return parts
}

// allows reports whether a user surely has one part of a grant.
func allows(u tenant.User, part tenant.Grant) bool {
	if allowsByGrant(u, part) {
		return true
	}
	if !plain(part) {
		return false
	}
	switch part.Privileges[0] {
	case "select", "read":
		return u.Access.Rank() >= tenant.ReadOnly.Rank()
	case "insert", "update", "delete", "write":
		return u.Access.Rank() >= tenant.ReadWrite.Rank()
	}
	return false
}

func allowsByGrant(u tenant.User, part tenant.Grant) bool {
	return slices.ContainsFunc(u.Grants, func(g tenant.Grant) bool {
		wholeContainer := objectOf(g) == [5]string{} && plain(part)
		sameObject := objectOf(g) == objectOf(part) &&
			(len(g.Columns) == 0 || len(part.Columns) > 0 && slices.Contains(g.Columns, part.Columns[0]))
		return (wholeContainer || sameObject) && slices.Contains(g.Privileges, part.Privileges[0])
	})
}

// plain reports whether a grant is on tables or keys that a wider grant surely covers. A named
// schema may be one that no preset reaches.
func plain(g tenant.Grant) bool { return g.Schema == "" && g.Sequence == "" && g.Routine == "" }

func objectOf(g tenant.Grant) [5]string {
	return [5]string{g.Schema, g.Table, g.Sequence, g.Routine, g.Prefix}
}

// Revokes reports whether the step's record allows some user less than its old one did.
func (s *Step) Revokes() bool {
	return slices.ContainsFunc(s.Old.Users, func(was tenant.UserRecord) bool {
		now := s.Next.User(was.Declared.Name)
		if was.Phase != tenant.Active || now != nil && now.Phase == tenant.Active && reflect.DeepEqual(was.Declared, now.Declared) {
			return false
		}
		if now == nil || now.Phase != tenant.Active {
			return true
		}
		common := narrowUser(was.Declared, now.Declared)
		return !tenant.Same(&was.Declared, &common)
	})
}

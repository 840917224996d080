package postgres

import (
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

// routine is a function, aggregate or procedure. They share a namespace and a privilege.
const routine fact.ObjectType = "routine"

const publicGrantee = fact.Public

// privileges is a set of privileges.
type privileges uint16

// In the order of privilegeLetters and privilegeNames.
const (
	canSelect privileges = 1 << iota
	canInsert
	canUpdate
	canDelete
	canTruncate
	canReference
	canTrigger
	canMaintain
	canExecute
	canUse
	canCreate
	canUseTemporary
	canConnect

	onColumn = canSelect | canInsert | canUpdate | canReference
	onTable  = onColumn | canDelete | canTruncate | canTrigger | canMaintain

	// privilegeLetters is how an access list spells them.
	privilegeLetters = "rawdDxtmXUCTc"
)

func privilegeNames() [len(privilegeLetters)]string {
	return [...]string{
		"select", "insert", "update", "delete", "truncate", "references", "trigger", "maintain",
		"execute", "usage", "create", "temporary", "connect",
	}
}

// privilegeNamed returns none for a name that PostgreSQL does not have.
func privilegeNamed(name string) privileges {
	names := privilegeNames()
	if i := slices.Index(names[:], name); i >= 0 {
		return 1 << i
	}
	return 0
}

func privilegesOn(kind fact.ObjectType) privileges {
	switch kind {
	case fact.Table:
		return onTable
	case fact.Sequence:
		return canSelect | canUpdate | canUse
	case fact.Schema:
		return canUse | canCreate
	case fact.Database:
		return canConnect | canCreate | canUseTemporary
	default:
		return canExecute
	}
}

// each yields every privilege in the set, with its name.
func (ps privileges) each() iter.Seq2[privileges, string] {
	return func(yield func(privileges, string) bool) {
		for rest := ps; rest != 0; rest &= rest - 1 {
			if !yield(rest&-rest, privilegeNames()[bits.TrailingZeros16(uint16(rest))]) {
				return
			}
		}
	}
}

func (ps privileges) names() []string {
	var names []string
	for _, name := range ps.each() {
		names = append(names, name)
	}
	return names
}

func (ps privileges) String() string { return strings.Join(ps.names(), ", ") }

// aclEntry is what one role has granted to another.
type aclEntry struct {
	grantee, grantor string
	held, grantable  privileges
}

// acl is an object's access list.
type acl []aclEntry

// parseACL reads entries as the server prints them: grantee=r*w/grantor.
func parseACL(items []string) acl {
	entries := make(acl, len(items))
	for i, item := range items {
		e := &entries[i]
		name, rest, _ := cutName(item, "=")
		if e.grantee = name; name == "" {
			e.grantee = publicGrantee
		}
		letters, grantor, _ := strings.Cut(rest, "/")
		e.grantor, _, _ = cutName(grantor, "")
		var last privileges
		for _, letter := range letters {
			if at := strings.IndexRune(privilegeLetters, letter); at >= 0 {
				last = 1 << at
				e.held |= last
			} else if letter == '*' {
				e.grantable |= last
			}
		}
	}
	return entries
}

// heldBy returns what was granted to this very role, by anyone.
func (a acl) heldBy(role string) (held privileges) {
	for i := range a {
		if a[i].grantee == role {
			held |= a[i].held
		}
	}
	return held
}

func (a acl) grantableBy(role string) (grantable privileges) {
	for i := range a {
		if a[i].grantee == role {
			grantable |= a[i].grantable
		}
	}
	return grantable
}

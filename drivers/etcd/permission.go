package etcd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/authpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// access is a set of etcd's two privileges.
type access uint8

const (
	read access = 1 << iota
	write
	readWrite = read | write
)

func accessNamed(privilege string) access {
	switch privilege {
	case "read":
		return read
	case "write":
		return write
	}
	return 0
}

// String returns etcdctl's word, which for one privilege is also the declarations'.
func (a access) String() string { return [...]string{"", "read", "write", "readwrite"}[a] }

// verbs returns words for a sentence.
func (a access) verbs() string {
	if a == readWrite {
		return "read and write"
	}
	return a.String()
}

// each splits the set into single privileges.
func (a access) each() []access {
	return slices.DeleteFunc([]access{read, write}, func(one access) bool { return a&one == 0 })
}

func (a access) permissionType() clientv3.PermissionType {
	switch a {
	case read:
		return clientv3.PermissionType(authpb.Permission_READ)
	case write:
		return clientv3.PermissionType(authpb.Permission_WRITE)
	default:
		return clientv3.PermissionType(authpb.Permission_READWRITE)
	}
}

// span is a range of keys as etcd spells it: from key up to but not including end. An empty end
// means the one key, and noEnd every key from it on.
type span struct{ key, end string }

const (
	noEnd = "\x00"

	keyObject   fact.ObjectType = "key"
	rangeObject fact.ObjectType = "key range"
)

func prefixSpan(prefix string) span { return span{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

func spanOf(object fact.Object) span {
	if object.Type == fact.Prefix {
		return prefixSpan(object.Name)
	}
	return span{object.Name, object.Detail}
}

func (s span) isPrefix() bool { return s.key != "" && s == prefixSpan(s.key) }

func (s span) object() fact.Object {
	switch {
	case s.isPrefix():
		return fact.Object{Type: fact.Prefix, Name: s.key}
	case s.end == "":
		return fact.Object{Type: keyObject, Name: s.key}
	}
	return fact.Object{Type: rangeObject, Name: s.key, Detail: s.end}
}

func (s span) String() string {
	switch {
	case s.isPrefix():
		return fmt.Sprintf("prefix %q", s.key)
	case s.end == "":
		return fmt.Sprintf("key %q", s.key)
	case s.end == noEnd && s.key <= noEnd:
		return "every key"
	case s.end == noEnd:
		return fmt.Sprintf("every key from %q on", s.key)
	}
	return fmt.Sprintf("the keys from %q up to %q", s.key, s.end)
}

func (s span) has(key string) bool {
	if s.end == "" {
		return key == s.key
	}
	return key >= s.key && (s.end == noEnd || key < s.end)
}

func (s span) overlaps(other span) bool {
	first := max(s.key, other.key)
	return s.has(first) && other.has(first)
}

func (s span) within(prefix string) bool {
	return strings.HasPrefix(s.key, prefix) && s.end != noEnd && s.end <= prefixSpan(prefix).end
}

// clip returns the part of s that lies within a prefix which it overlaps.
func (s span) clip(prefix string) span {
	if s.end == "" {
		return s
	}
	clipped := prefixSpan(prefix)
	clipped.key = max(s.key, prefix)
	if s.end != noEnd {
		clipped.end = min(s.end, clipped.end)
	}
	return clipped
}

// home returns the longest prefix that ends in a slash and holds all of s, or "" if none does.
func (s span) home() string {
	home := ""
	for _, prefix := range folders(s.key) {
		if s.within(prefix) {
			home = prefix
		}
	}
	return home
}

// folders lists each start of a key that ends in a slash, shortest first.
func folders(key string) []string {
	var prefixes []string
	for i := range len(key) {
		if key[i] == '/' {
			prefixes = append(prefixes, key[:i+1])
		}
	}
	return prefixes
}

// permissions is what a role allows.
type permissions map[span]access

// permissionsOf merges a role's entries, of which etcd may hold several for one span.
func permissionsOf(entries []*authpb.Permission) permissions {
	held := make(permissions, len(entries))
	for _, entry := range entries {
		s := span{string(entry.Key), string(entry.RangeEnd)}
		if entry.PermType != authpb.Permission_WRITE {
			held[s] |= read
		}
		if entry.PermType != authpb.Permission_READ {
			held[s] |= write
		}
	}
	return held
}

// declaredPermissions returns what a user's preset and grants ask for.
func declaredPermissions(prefix string, user tenant.User) permissions {
	declared := permissions{}
	switch user.Access {
	case tenant.ReadOnly:
		declared[prefixSpan(prefix)] = read
	case tenant.ReadWrite, tenant.Owner:
		declared[prefixSpan(prefix)] = readWrite
	}
	for _, grant := range user.Grants {
		for _, privilege := range grant.Privileges {
			declared[prefixSpan(grantPrefix(prefix, grant))] |= accessNamed(privilege)
		}
	}
	return declared
}

// spans lists the spans in the order of their keys.
func (p permissions) spans() []span {
	return slices.SortedFunc(maps.Keys(p), func(a, b span) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.end, b.end))
	})
}

// on returns what the permissions allow on one key.
func (p permissions) on(key string) access {
	var allowed access
	for s, a := range p {
		if s.has(key) {
			allowed |= a
		}
	}
	return allowed
}

func (p permissions) facts(role string) []fact.Fact {
	var facts []fact.Fact
	for _, s := range p.spans() {
		for _, a := range p[s].each() {
			facts = append(facts, fact.Fact{Kind: fact.Privilege, Subject: role, Name: a.String(), Object: s.object()})
		}
	}
	return facts
}

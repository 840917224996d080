package fact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// String says what the change does, as in `grant select on table "public"."orders" to "acme_app"`.
func (c Change) String() string {
	who, what := c.who(), c.Object.String()
	either := func(add, remove string) string {
		if c.Op == Add {
			return add
		}
		return remove
	}
	switch c.Kind {
	case SharedDatabase:
		return "create shared " + what
	case Role, Login:
		return either("create ", "drop ") + string(c.Kind) + " " + who
	case Container:
		return either("create "+what, "drop "+what+" and all its data")
	case Extension:
		return either("install", "drop") + fmt.Sprintf(" extension %q", c.Name)
	case Attribute, Setting:
		if c.Subject == "" {
			who = what
		}
		return either(strings.TrimSuffix("set "+c.Name+" to "+c.Value, " to "), "reset "+c.Name) + " for " + who
	case Membership:
		return either("add "+who+" to", "remove "+who+" from") + fmt.Sprintf(" role %q", c.Name)
	case DefaultPrivilege:
		what = "future " + string(c.Object.Type) + "s" + c.Object.within()
		return either("grant ", "revoke ") + c.Name + " on " + what + either(" to ", " from ") + who
	case Privilege:
		privilege := c.Name
		if c.Value == GrantOption {
			privilege = "the grant option for " + privilege
		}
		if c.Grantor != "" && c.Op == Remove {
			who += fmt.Sprintf(", as granted by %q", c.Grantor)
		}
		return either("grant ", "revoke ") + privilege + " on " + what + either(" to ", " from ") + who
	case Password:
		return either("set", "clear") + " the password of " + who
	case Open:
		return either("open", "lock") + " login " + who
	case Connection:
		return "end the connections of " + who
	}
	return fmt.Sprintf("%s %s %s", c.Op, c.Kind, who)
}

func (f Fact) who() string {
	switch {
	case f.Subject == Public:
		return Public
	case f.Host != "" && f.Host != "%":
		return fmt.Sprintf("%q@%q", f.Subject, f.Host)
	}
	return fmt.Sprintf("%q", f.Subject)
}

func (o Object) String() string {
	switch o.Type {
	case Server:
		return "the server"
	case Database:
		return fmt.Sprintf("database %q", cmp.Or(o.Database, o.Name))
	case Schema:
		if name := cmp.Or(o.Schema, o.Name); name != "" {
			return fmt.Sprintf("schema %q", name)
		}
		return "all schemas"
	case Prefix:
		if o.Detail != "" {
			return fmt.Sprintf("keys %q (%q)", o.Name, o.Detail)
		}
		return fmt.Sprintf("prefix %q", o.Name)
	default:
	}
	if o.Name == "" {
		return "all " + string(o.Type) + "s" + o.within()
	}
	name := fmt.Sprintf("%s %q", o.Type, o.Name)
	if o.Schema != "" {
		name = fmt.Sprintf("%s %q.%q", o.Type, o.Schema, o.Name)
	}
	if o.Detail != "" {
		name += "(" + o.Detail + ")"
	}
	if o.Column != "" {
		name = fmt.Sprintf("column %q of %s", o.Column, name)
	}
	return name
}

func (o Object) within() string {
	if o.Schema == "" {
		return ""
	}
	return fmt.Sprintf(" in schema %q", o.Schema)
}

// Merge joins changes that differ only in their privilege, for people to read: the result's Name
// is a list such as "select, insert".
func Merge(changes []Change) []Change {
	var merged []Change
	index := map[Change]int{}
	for _, c := range changes {
		key := c
		if c.Kind == Privilege || c.Kind == DefaultPrivilege {
			key.Name = ""
		}
		i, seen := index[key]
		if !seen {
			index[key] = len(merged)
			merged = append(merged, c)
		} else if !slices.Contains(strings.Split(merged[i].Name, ", "), c.Name) {
			merged[i].Name += ", " + c.Name
		}
	}
	return merged
}

// Sentences says what the changes do, with privileges merged.
func Sentences(changes []Change) []string {
	var sentences []string
	for _, c := range Merge(changes) {
		sentences = append(sentences, c.String())
	}
	return sentences
}

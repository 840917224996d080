package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// narrow keeps the reaches that bear on the object that a person named.
func narrow(reaches []drivers.Reach, r *tenant.Record, kind tenant.Kind, name string) ([]drivers.Reach, error) {
	keep := func(match func(fact.Object) bool) []drivers.Reach {
		return slices.DeleteFunc(slices.Clone(reaches), func(reach drivers.Reach) bool { return !match(reach.Object) })
	}
	if prefix := r.Container.Prefix; kind == tenant.Etcd {
		switch {
		case strings.HasPrefix(name, prefix):
		case name+"/" == prefix:
			name = prefix
		case strings.HasPrefix(name, "/"):
			return nil, fmt.Errorf("%q is not below the prefix %q of tenant %q", name, prefix, r.Tenant)
		default:
			name = prefix + name
		}
		return keep(func(o fact.Object) bool { return holdsKeys(o, name) }), nil
	}

	// As typed if that names something, else in any letter case.
	named := keep(func(o fact.Object) bool { return slices.Contains(spellings(o), name) })
	if len(named) == 0 {
		named = keep(func(o fact.Object) bool {
			return slices.ContainsFunc(spellings(o), func(s string) bool { return strings.EqualFold(s, name) })
		})
	}
	objects := map[fact.Object]bool{}
	for _, reach := range named {
		objects[reach.Object] = true
		reach.Object.Column = "" // what a table gives, it gives on each column
		objects[reach.Object] = true
	}
	if kind == tenant.MySQL {
		// Its grants go by name, whether or not the object exists.
		return keep(func(o fact.Object) bool { return objects[o] || o.Type == fact.Database }), nil
	}
	if len(named) == 0 {
		return nil, fmt.Errorf("tenant %q has no object %q; it has %s", r.Tenant, name, text.List(objectNames(reaches), 10))
	}
	return keep(func(o fact.Object) bool { return objects[o] }), nil
}

// spellings lists the ways in which a person may name an object. A table's name takes in its columns.
func spellings(o fact.Object) []string {
	switch o.Type {
	case fact.Database:
		return []string{o.Database}
	case fact.Schema:
		return []string{o.Schema}
	default:
	}
	var all []string
	for _, name := range []string{o.Name, o.Schema + "." + o.Name, o.Database + "." + o.Name} {
		if all = append(all, name, name+"("+o.Detail+")"); o.Column != "" {
			all = append(all, name+"."+o.Column)
		}
	}
	return all
}

func objectNames(reaches []drivers.Reach) []string {
	var names []string
	for _, reach := range reaches {
		names = append(names, spellings(reach.Object)[0])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// holdsKeys reports whether a prefix, key or range holds the named key, or any below a name that ends
// in a slash.
func holdsKeys(o fact.Object, name string) bool {
	switch {
	case strings.HasSuffix(name, "/") && strings.HasPrefix(o.Name, name):
		return true
	case o.Type == fact.Prefix:
		return strings.HasPrefix(name, o.Name)
	}
	return name == o.Name || name > o.Name && name < o.Detail
}

// covers reports whether a privilege on one object is also one on another.
func covers(granted fact.Object, reach drivers.Reach) bool {
	o := reach.Object
	switch {
	case granted == o:
		return true
	case granted.Database != o.Database, granted.Type != o.Type:
		return false
	case granted.Type == fact.Database: // MySQL's facts also hold the stored spelling
		return true
	case granted.Name == "":
		return granted.Schema == "" || granted.Schema == o.Schema
	}
	return false
}

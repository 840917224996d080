package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

// objectScope says what to look up in the data dictionary. Most surveys need nothing from it.
type objectScope struct {
	databases        []string // where to look for these tables, with their columns, and routines
	tables, routines []string

	definers  []string // user@host of accounts that are to be dropped
	definedIn []string // their tenants' databases
}

type objectKey struct{ database, name string }

// objects is what a scope found in the data dictionary.
type objects struct {
	columns  map[objectKey][]string      // of each table and view
	routines map[objectKey][]fact.Object // by lower-case name: a function and a procedure may share one
	defines  map[accountID][]string      // the databases where an account is some object's definer
}

func (c *catalog) objectQueries(scope objectScope) []query {
	c.objects = objects{map[objectKey][]string{}, map[objectKey][]fact.Object{}, map[accountID][]string{}}
	var queries []query
	if len(scope.tables) > 0 {
		queries = append(queries, query{
			"SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS WHERE " +
				oneOf("TABLE_SCHEMA", distinct(scope.databases)) + " AND " + oneOf("TABLE_NAME", distinct(scope.tables)),
			func(row []string) error {
				key := objectKey{c.fold(row[0]), c.fold(row[1])}
				c.columns[key] = append(c.columns[key], row[2])
				return nil
			},
		})
	}
	if len(scope.routines) > 0 {
		queries = append(queries, query{
			"SELECT ROUTINE_SCHEMA, ROUTINE_NAME, LOWER(ROUTINE_TYPE) FROM information_schema.ROUTINES WHERE " +
				oneOf("ROUTINE_SCHEMA", distinct(scope.databases)) + " AND ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE')",
			func(row []string) error {
				key := objectKey{c.fold(row[0]), strings.ToLower(row[1])}
				c.routines[key] = append(c.routines[key], fact.Object{Type: fact.ObjectType(row[2]), Database: key.database, Name: row[1]})
				return nil
			},
		})
	}
	if len(scope.definers) > 0 {
		queries = append(queries, c.definerQueries(scope)...)
	}
	return queries
}

func (c *catalog) definerQueries(scope objectScope) []query {
	var queries []query
	for _, source := range [][2]string{{"VIEWS", "TABLE_SCHEMA"}, {"ROUTINES", "ROUTINE_SCHEMA"}, {"TRIGGERS", "EVENT_OBJECT_SCHEMA"}, {"EVENTS", "EVENT_SCHEMA"}} {
		statement := fmt.Sprintf("SELECT DISTINCT DEFINER, %s FROM information_schema.%s WHERE %s", source[1], source[0], oneOf("DEFINER", scope.definers))
		// MySQL refuses to drop a definer wherever its object is. MariaDB would open every table's file to tell.
		if c.mariaDB {
			statement += " AND " + oneOf(source[1], distinct(scope.definedIn))
		}
		queries = append(queries, query{statement, func(row []string) error {
			id := splitAccount(row[0])
			c.defines[id] = append(c.defines[id], c.fold(row[1]))
			return nil
		}})
	}
	return queries
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// describe names an object in a sentence.
func describe(o fact.Object) string {
	switch {
	case o.Type == fact.Server:
		return "the server"
	case o.Type == nominalPattern:
		return o.String()
	case o.Column != "":
		return fmt.Sprintf("column %q of table %q in database %q", o.Column, o.Name, o.Database)
	case o.Name != "":
		return fmt.Sprintf("%s %q in database %q", o.Type, o.Name, o.Database)
	}
	return fmt.Sprintf("database %q", o.Database)
}

package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

const (
	ledgerDatabase = "grantd"

	maxLoginLength = 32 // MariaDB takes 128, but a declaration is checked before the flavour is known
	maxNameLength  = 64
	maxHostLength  = 255
)

// systemDatabase reports whether the server or grantd keeps a database for itself.
func systemDatabase(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema", ledgerDatabase}, strings.ToLower(name))
}

// systemLogin reports whether the server, its package or a cloud vendor keeps a login for itself.
func systemLogin(name string) bool {
	return slices.Contains([]string{
		"root", "mysql", "mysql.sys", "mysql.session", "mysql.infoschema", "mariadb.sys", "debian-sys-maint",
		"rdsadmin", "rdsrepladmin", "rdsproxyadmin", "rds_superuser_role", "azure_superuser",
		"cloudsqlsuperuser", "cloudsqlimport", "cloudsqlexport", "cloudsqlreplica", "cloudsqloneshot", "cloudsqlapplier",
	}, strings.ToLower(name))
}

// reservedLogin reports whether no tenant may have a login, so that grantd never alters it.
func (s *store) reservedLogin(name string) bool {
	return name == "" || name == s.Store.Admin || strings.EqualFold(name, fact.Public) || systemLogin(name)
}

// accountID names an account. MariaDB's roles have no host.
type accountID struct{ user, host string }

// String is the form for people.
func (id accountID) String() string {
	if id.host == "" {
		return fmt.Sprintf("%q", id.user)
	}
	return fmt.Sprintf("%q@%q", id.user, id.host)
}

// identifier quotes a name.
func identifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// literal quotes a string. It relies on the sql_mode and character set that each connection pins.
func literal(text string) string {
	return "'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}

// oneOf is the condition that a column has one of these values.
func oneOf(column string, values []string) string {
	if len(values) == 0 {
		return "FALSE"
	}
	return column + " IN (" + join(values, literal) + ")"
}

// join spells each item, with commas between.
func join[T any](items []T, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return strings.Join(spelled, ", ")
}

package mysql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// The names of an account's Attribute facts.
const (
	connectionLimit    = "connection limit"
	authentication     = "authentication"
	queriesPerHour     = "queries per hour"
	updatesPerHour     = "updates per hour"
	connectionsPerHour = "connections per hour"
	statementTime      = "statement time limit"
	passwordLifetime   = "password lifetime"
	failedLoginLimit   = "failed login limit"
	tlsRequirement     = "TLS requirement"
)

// resetClauses has, for each attribute, the clause of ALTER USER that takes it away.
var resetClauses = map[string]string{
	connectionLimit:    "WITH MAX_USER_CONNECTIONS 0",
	queriesPerHour:     "WITH MAX_QUERIES_PER_HOUR 0",
	updatesPerHour:     "WITH MAX_UPDATES_PER_HOUR 0",
	connectionsPerHour: "WITH MAX_CONNECTIONS_PER_HOUR 0",
	statementTime:      "WITH MAX_STATEMENT_TIME 0",
	passwordLifetime:   "PASSWORD EXPIRE NEVER",
	failedLoginLimit:   "FAILED_LOGIN_ATTEMPTS 0 PASSWORD_LOCK_TIME 0",
	tlsRequirement:     "REQUIRE NONE",
}

// account is a row of the account table: a login at one host, or a role.
type account struct {
	accountID
	global  privileges
	dynamic []dynamicPrivilege
	// withheld is what partial revokes take from the global privileges, by database.
	withheld map[string]privileges

	locked, expired, role bool
	hashes                []hash
	attributes            []attribute // those that differ from the default
	entraIdentity         string      // as grantd noted it
}

type dynamicPrivilege struct {
	name      string
	grantable bool
}

type attribute struct{ name, value string }

func (a *account) set(name, value string) {
	if value != "" && value != "0" {
		a.attributes = append(a.attributes, attribute{name, value})
	}
}

// globalOn returns the global privileges that reach into a database.
func (a *account) globalOn(database string) privileges {
	return a.global & databasePrivileges &^ a.withheld[database]
}

// cloudIdentity is the value of the authentication attribute for a user with no password.
func cloudIdentity(user tenant.User) string {
	switch {
	case user.Auth == tenant.AWSIAM:
		return string(tenant.AWSIAM)
	case user.Entra.Type == tenant.EntraService:
		return fmt.Sprintf("%s %s", tenant.EntraID, user.Entra.ObjectID)
	}
	return fmt.Sprintf("%s %s", tenant.EntraID, user.Entra.Name)
}

// identity is the live value of the authentication attribute.
func (a *account) identity() string {
	switch {
	case len(a.hashes) != 1:
	case a.hashes[0].plugin == awsPlugin:
		return string(tenant.AWSIAM)
	case a.hashes[0].plugin == entraPlugin:
		return cmp.Or(a.entraIdentity, string(tenant.EntraID))
	}
	return string(tenant.Password)
}

func (id accountID) fact(kind fact.Kind) fact.Fact {
	return fact.Fact{Kind: kind, Subject: id.user, Host: id.host}
}

func (id accountID) attribute(name, value string) fact.Fact {
	return fact.Fact{Kind: fact.Attribute, Subject: id.user, Host: id.host, Name: name, Value: value}
}

// accountQuery reads the accounts that meet a condition. With powerful, it also reads those whose
// global privileges reach into databases.
func (f flavour) accountQuery(condition string, powerful bool, found func(*account)) query {
	statement, parse := "SELECT User, Host, Priv FROM mysql.global_priv", f.parseMariaDBAccount
	reaches := fmt.Sprintf("CAST(JSON_VALUE(Priv, '$.access') AS UNSIGNED) & %d", databasePrivileges)
	if !f.mariaDB {
		statement, parse = "SELECT User, Host, "+f.known().flagColumns()+`, plugin, authentication_string, User_attributes,
			account_locked, password_expired, max_user_connections, max_questions, max_updates, max_connections,
			password_lifetime, ssl_type FROM mysql.user`, f.parseMySQLAccount
		reaches = "INSTR(" + (f.known() & databasePrivileges).flagColumns() + ", 'Y')"
	}
	if powerful {
		condition += " OR " + reaches
	}
	return query{statement + " WHERE " + condition, func(row []string) error {
		a := &account{accountID: accountID{row[0], row[1]}}
		if err := parse(a, row[2:]); err != nil {
			return fmt.Errorf("account %s: %w", a.accountID, err)
		}
		found(a)
		return nil
	}}
}

func (f flavour) parseMySQLAccount(a *account, row []string) error {
	plugin := row[1]
	a.global, a.hashes = f.known().fromFlags(row[0]), []hash{{plugin, row[2]}}
	a.locked, a.expired = row[4] == "Y", row[5] == "Y"
	a.role = a.locked && a.expired && row[2] == "" // as CREATE ROLE leaves it
	for i, name := range []string{connectionLimit, queriesPerHour, updatesPerHour, connectionsPerHour, passwordLifetime, tlsRequirement} {
		a.set(name, row[6+i])
	}
	if row[3] == "" {
		return nil
	}

	var more struct {
		Second       string `json:"additional_password"`
		Restrictions []struct {
			Database   string
			Privileges []string
		}
		Locking struct {
			Attempts int `json:"failed_login_attempts"`
		} `json:"Password_locking"`
		// Metadata is the account's own to write, so it may hold anything.
		Metadata map[string]json.RawMessage `json:"metadata"`
	}
	if err := json.Unmarshal([]byte(row[3]), &more); err != nil {
		return err
	}
	if more.Second != "" {
		a.hashes = append(a.hashes, hash{plugin, more.Second})
	}
	a.withheld = make(map[string]privileges, len(more.Restrictions))
	for _, r := range more.Restrictions {
		a.withheld[r.Database] = privilegesNamed(r.Privileges)
	}
	a.set(failedLoginLimit, strconv.Itoa(more.Locking.Attempts))
	_ = json.Unmarshal(more.Metadata[identityKey], &a.entraIdentity) // anything but a string is no identity
	return nil
}

func (f flavour) parseMariaDBAccount(a *account, row []string) error {
	type way struct {
		Plugin string `json:"plugin"`
		Stored string `json:"authentication_string"`
	}
	var priv struct {
		way
		Ways          []way      `json:"auth_or"` // an empty one stands for the account's own
		Access        privileges `json:"access"`
		Locked        bool       `json:"account_locked"`
		Role          bool       `json:"is_role"`
		Changed       *int64     `json:"password_last_changed"` // zero once expired
		Connections   int64      `json:"max_user_connections"`
		Queries       int64      `json:"max_questions"`
		Updates       int64      `json:"max_updates"`
		Logins        int64      `json:"max_connections"`
		StatementTime float64    `json:"max_statement_time"`
		Lifetime      int64      `json:"password_lifetime"` // -1 for the server's default
		TLS           int        `json:"ssl_type"`
	}
	if err := json.Unmarshal([]byte(row[0]), &priv); err != nil {
		return err
	}
	a.global, a.locked, a.role = priv.Access&f.known(), priv.Locked, priv.Role
	a.expired = priv.Changed != nil && *priv.Changed == 0
	if len(priv.Ways) == 0 {
		priv.Ways = []way{{}}
	}
	for _, w := range priv.Ways {
		w = cmp.Or(w, priv.way)
		a.hashes = append(a.hashes, hash{cmp.Or(w.Plugin, nativePlugin), w.Stored})
	}
	a.set(connectionLimit, strconv.FormatInt(priv.Connections, 10))
	a.set(queriesPerHour, strconv.FormatInt(priv.Queries, 10))
	a.set(updatesPerHour, strconv.FormatInt(priv.Updates, 10))
	a.set(connectionsPerHour, strconv.FormatInt(priv.Logins, 10))
	a.set(statementTime, strconv.FormatFloat(priv.StatementTime, 'f', -1, 64))
	a.set(passwordLifetime, strconv.FormatInt(max(priv.Lifetime, 0), 10))
	a.set(tlsRequirement, map[int]string{1: "ANY", 2: "X509", 3: "SPECIFIED"}[priv.TLS])
	return nil
}

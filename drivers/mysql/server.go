package mysql

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/fault"
)

// flavour is which server this is. It cannot change under a connection.
type flavour struct {
	mariaDB bool
	version [3]int
	crypts  *recentCrypts
}

func parseFlavour(version string) flavour {
	f := flavour{mariaDB: strings.Contains(version, "MariaDB"), crypts: new(recentCrypts)}
	numbers := strings.FieldsFunc(version, func(c rune) bool { return c < '0' || c > '9' })
	for i := range min(len(numbers), len(f.version)) {
		f.version[i], _ = strconv.Atoi(numbers[i]) // digits only
	}
	return f
}

func (f flavour) String() string {
	name := "MySQL"
	if f.mariaDB {
		name = "MariaDB"
	}
	return fmt.Sprintf("%s %d.%d.%d", name, f.version[0], f.version[1], f.version[2])
}

func (f flavour) atLeast(version ...int) bool { return slices.Compare(f.version[:], version) >= 0 }

func (f flavour) checkSupported() error {
	if f.mariaDB && f.atLeast(10, 11) || !f.mariaDB && f.atLeast(8, 0, 23) {
		return nil
	}
	return fault.New(fault.Unsupported, fmt.Errorf("the server is %s, and grantd needs MySQL 8.0.23 or MariaDB 10.11, or later", f))
}

// known returns the static privileges that this server has.
func (f flavour) known() privileges {
	switch {
	case !f.mariaDB:
		return privDeleteHistory - 1 | privCreateRole | privDropRole
	case f.atLeast(11, 3):
		return privCreateRole - 1
	}
	return privShowCreateRoutine - 1
}

// quote spells an account in a statement.
func (f flavour) quote(id accountID) string {
	if f.mariaDB && id.host == "" {
		return identifier(id.user)
	}
	return identifier(id.user) + "@" + identifier(id.host)
}

// setting is the mend that changes a server variable for good.
func (f flavour) setting(assignment string) string {
	if f.mariaDB {
		return "SET GLOBAL " + assignment + "; -- and in the server's option file"
	}
	return "SET PERSIST " + assignment + ";"
}

// readOnlyCondition is true on a replica. Newer MariaDB spells the variable in words.
const readOnlyCondition = "(CONCAT(@@read_only) NOT IN ('0', 'OFF') OR @@innodb_read_only)"

func readOnlyError() error {
	return fault.New(fault.ReadOnly, errors.New("the server is read-only: point the store's url at the primary"))
}

// server is what an operator may change at any time, so it is read again for each survey and apply.
type server struct {
	flavour
	readOnly bool
	// literalGrants is partial_revokes, under which a database grant has no wildcards and no escapes.
	literalGrants  bool
	foldsNames     bool // lower_case_table_names
	mandatoryRoles string
	admin          admin
}

// admin is what grantd's own account may do.
type admin struct {
	accountID
	held, grantable privileges
	dynamic         []string // MySQL's dynamic privileges, in lower case
	grants          string   // all of SHOW GRANTS
}

// queries read the server's settings and the admin's rights. SHOW GRANTS covers those that come
// through a role, which is how the clouds give them.
func (s *server) queries() []query {
	mysqlOnly := "@@partial_revokes, @@mandatory_roles"
	if s.mariaDB {
		mysqlOnly = "0, ''"
	}
	return []query{
		{"SELECT " + readOnlyCondition + ", @@lower_case_table_names, CURRENT_USER(), " + mysqlOnly, func(row []string) error {
			s.readOnly, s.foldsNames, s.admin.accountID = row[0] == "1", row[1] != "0", splitAccount(row[2])
			s.literalGrants, s.mandatoryRoles = row[3] == "1", row[4]
			return nil
		}},
		{"SHOW GRANTS", func(row []string) error {
			s.admin.add(row[0], s.known())
			return nil
		}},
	}
}

// splitAccount reads the unquoted user@host of CURRENT_USER() or of a definer.
func splitAccount(text string) accountID {
	at := strings.LastIndexByte(text, '@')
	if at < 0 {
		return accountID{user: text}
	}
	return accountID{text[:at], text[at+1:]}
}

var globalGrant = regexp.MustCompile(`^GRANT ([A-Z_0-9, ]+) ON \*\.\* TO `)

func (a *admin) add(line string, known privileges) {
	a.grants += line + "\n"
	found := globalGrant.FindStringSubmatch(line)
	if found == nil {
		return
	}
	var held privileges
	for name := range strings.SplitSeq(strings.ToLower(found[1]), ",") {
		switch name = strings.TrimSpace(name); {
		case name == "all privileges":
			held |= known &^ privGrantOption
		case privilegeNamed(name) != 0:
			held |= privilegeNamed(name)
		case name != "usage":
			a.dynamic = append(a.dynamic, name)
		}
	}
	a.held |= held
	if strings.Contains(line, " WITH GRANT OPTION") && (held != 0 || found[1] == "USAGE") {
		a.held |= privGrantOption
	}
	if a.held.has(privGrantOption) {
		a.grantable = a.held
	}
}

// mayRevokeRoles reports whether the admin can take away a role that someone else granted. On
// MariaDB, REVOKE ALL PRIVILEGES does that for anyone with CREATE USER.
func (s *server) mayRevokeRoles() bool {
	return s.mariaDB || s.admin.held.has(privSuper) || slices.Contains(s.admin.dynamic, "role_admin")
}

func (s *server) mayKill() bool {
	return s.admin.held.has(privConnectionAdmin) || !s.mariaDB && s.admin.held.has(privSuper) ||
		slices.Contains(s.admin.dynamic, "connection_admin")
}

// mend is the statement that lets the admin use and pass on these privileges.
func (s *server) mend(names string) string {
	return fmt.Sprintf("GRANT %s ON *.* TO %s WITH GRANT OPTION;", names, s.quote(s.admin.accountID))
}

// lacks reports that the admin needs privileges for something.
func (s *server) lacks(names, purpose string) error {
	return fault.New(fault.MissingPrivilege, fmt.Errorf("the admin needs %s %s: %s", names, purpose, s.mend(names)))
}

// exactPattern spells a database in a grant that reaches no other.
func (s *server) exactPattern(database string) string {
	if s.literalGrants {
		return database
	}
	return escapePattern(database)
}

// onlyDatabase returns the one database that a grant's pattern reaches, or false if it has a wildcard.
func (s *server) onlyDatabase(pattern string) (string, bool) {
	if s.literalGrants {
		return pattern, true
	}
	return unescapePattern(pattern)
}

// fold spells a database or table as the grant tables do.
func (s *server) fold(name string) string {
	if s.foldsNames {
		return strings.ToLower(name)
	}
	return name
}

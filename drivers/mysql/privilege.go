package mysql

import (
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// privileges is a set of static privileges. The bits are those of MariaDB's global_priv table.
type privileges uint64

const (
	privSelect privileges = 1 << iota
	privInsert
	privUpdate
	privDelete
	privCreate
	privDrop
	privReload
	privShutdown
	privProcess
	privFile
	privGrantOption
	privReferences
	privIndex
	privAlter
	privShowDatabases
	privSuper
	privCreateTemporaryTables
	privLockTables
	privExecute
	privReplicationSlave
	privReplicationClient
	privCreateView
	privShowView
	privCreateRoutine
	privAlterRoutine
	privCreateUser
	privEvent
	privTrigger
	privCreateTablespace
	privDeleteHistory
	privSetUser
	privFederatedAdmin
	privConnectionAdmin
	privReadOnlyAdmin
	privReplicationSlaveAdmin
	privReplicationMasterAdmin
	privBinlogAdmin
	privBinlogReplay
	privSlaveMonitor
	privShowCreateRoutine
	privCreateRole
	privDropRole
)

const (
	// LOCK TABLES is what mysqldump takes by default. It changes no data.
	readOnlyPrivileges  = privSelect | privShowView | privLockTables
	readWritePrivileges = readOnlyPrivileges | privInsert | privUpdate | privDelete | privExecute | privCreateTemporaryTables

	columnPrivileges  = privSelect | privInsert | privUpdate | privReferences
	routinePrivileges = privExecute | privAlterRoutine
	tablePrivileges   = columnPrivileges | privDelete | privCreate | privDrop | privIndex | privAlter |
		privCreateView | privShowView | privTrigger | privDeleteHistory
	databasePrivileges = tablePrivileges | routinePrivileges | privCreateTemporaryTables | privLockTables |
		privCreateRoutine | privEvent | privShowCreateRoutine

	// serverPrivileges are those that a declaration may ask for. None of them lets a login grant,
	// impersonate, reconfigure the server or touch its files.
	serverPrivileges = privProcess | privReload | privShowDatabases | privReplicationSlave | privReplicationClient

	// replication is the declared name for both privileges that a binlog reader needs.
	replication = "replication"
)

// spellings has each privilege's name and its column in mysql.user and mysql.db, in the order of the bits.
var spellings = [...]struct{ name, column string }{
	{"select", "Select_priv"},
	{"insert", "Insert_priv"},
	{"update", "Update_priv"},
	{"delete", "Delete_priv"},
	{"create", "Create_priv"},
	{"drop", "Drop_priv"},
	{"reload", "Reload_priv"},
	{"shutdown", "Shutdown_priv"},
	{"process", "Process_priv"},
	{"file", "File_priv"},
	{"grant option", "Grant_priv"},
	{"references", "References_priv"},
	{"index", "Index_priv"},
	{"alter", "Alter_priv"},
	{"show databases", "Show_db_priv"},
	{"super", "Super_priv"},
	{"create temporary tables", "Create_tmp_table_priv"},
	{"lock tables", "Lock_tables_priv"},
	{"execute", "Execute_priv"},
	{"replication slave", "Repl_slave_priv"},
	{"replication client", "Repl_client_priv"},
	{"create view", "Create_view_priv"},
	{"show view", "Show_view_priv"},
	{"create routine", "Create_routine_priv"},
	{"alter routine", "Alter_routine_priv"},
	{"create user", "Create_user_priv"},
	{"event", "Event_priv"},
	{"trigger", "Trigger_priv"},
	{"create tablespace", "Create_tablespace_priv"},
	{"delete history", "Delete_history_priv"},
	{"set user", ""},
	{"federated admin", ""},
	{"connection admin", ""},
	{"read_only admin", ""},
	{"replication slave admin", ""},
	{"replication master admin", ""},
	{"binlog admin", ""},
	{"binlog replay", ""},
	{"slave monitor", ""},
	{"show create routine", "Show_create_routine_priv"},
	{"create role", "Create_role_priv"},
	{"drop role", "Drop_role_priv"},
}

// privilegeNamed reads a name from a declaration, a grant table or SHOW GRANTS. An unknown one is zero.
func privilegeNamed(name string) privileges {
	switch name = strings.ToLower(name); name {
	case "grant":
		return privGrantOption
	case "delete versioning rows":
		return privDeleteHistory
	case "binlog monitor":
		return privReplicationClient
	case replication:
		return privReplicationSlave | privReplicationClient
	}
	for bit := range spellings {
		if spellings[bit].name == name {
			return 1 << bit
		}
	}
	return 0
}

func privilegesNamed(names []string) privileges {
	var set privileges
	for _, name := range names {
		set |= privilegeNamed(name)
	}
	return set
}

// each yields the set's privileges one by one.
func (p privileges) each() iter.Seq[privileges] {
	return func(yield func(privileges) bool) {
		for rest := p; rest != 0; rest &= rest - 1 {
			if !yield(rest & -rest) {
				return
			}
		}
	}
}

func (p privileges) has(all privileges) bool { return p&all == all }

// name is that of the set's first privilege.
func (p privileges) name() string { return spellings[bits.TrailingZeros64(uint64(p))].name }

func (p privileges) names() []string {
	var names []string
	for one := range p.each() {
		names = append(names, one.name())
	}
	return names
}

func (p privileges) String() string { return strings.Join(p.names(), ", ") }

func (p privileges) sql() string { return strings.ToUpper(p.String()) }

// flagColumns selects the set's Y/N columns as one string, which fromFlags reads.
func (p privileges) flagColumns() string {
	return "CONCAT(" + join(slices.Collect(p.each()), func(one privileges) string {
		return spellings[bits.TrailingZeros64(uint64(one))].column
	}) + ")"
}

func (p privileges) fromFlags(flags string) privileges {
	var held privileges
	for one := range p.each() {
		if strings.HasPrefix(flags, "Y") {
			held |= one
		}
		flags = flags[min(1, len(flags)):]
	}
	return held
}

// preset returns the privileges that an access level gives on the whole database.
func (s *server) preset(access tenant.Access) privileges {
	switch access {
	case tenant.ReadOnly:
		return readOnlyPrivileges
	case tenant.ReadWrite:
		return readWritePrivileges
	case tenant.Owner:
		return databasePrivileges & s.known()
	}
	return 0
}

// right is some privileges on one object.
type right struct {
	object     fact.Object
	privileges privileges
}

// rights has at most one right for each object.
type rights []right

func (rs rights) on(object fact.Object) privileges {
	for _, r := range rs {
		if r.object == object {
			return r.privileges
		}
	}
	return 0
}

func (rs rights) with(object fact.Object, more privileges) rights {
	if more == 0 {
		return rs
	}
	for i := range rs {
		if rs[i].object == object {
			rs[i].privileges |= more
			return rs
		}
	}
	return append(rs, right{object, more})
}

func serverObject() fact.Object { return fact.Object{Type: fact.Server} }

func databaseObject(name string) fact.Object { return fact.Object{Type: fact.Database, Database: name} }

package policies

import (
	"slices"
	"strings"
)

// The names in this file are in lower case, and cover the managed clouds' own as well as the servers'.

const ledgerDatabase = "grantd"

func isPostgresDatabase(name string) bool {
	switch name {
	case "postgres", "template0", "template1", "rdsadmin", "azure_maintenance", "azure_sys", "cloudsqladmin", "alloydbadmin":
		return true
	}
	return false
}

func isMySQLDatabase(name string) bool {
	switch name {
	case "mysql", "sys", "information_schema", "performance_schema", "mysql_innodb_cluster_metadata", "ndbinfo":
		return true
	}
	return false
}

func isSystemSchema(name string) bool {
	name = strings.ToLower(name)
	return name == "information_schema" || strings.HasPrefix(name, "pg_")
}

func isPostgresAccount(name string) bool {
	switch name {
	case "postgres", "public", "none", "current_user", "current_role", "session_user",
		"rdsadmin", "rdsrepladmin", "rdstopmgr", "rdsproxyadmin", "rds_superuser", "rds_replication", "rds_iam", "rds_password", "rds_ad",
		"azuresu", "azure_superuser", "azure_pg_admin", "alloydbadmin", "alloydbsuperuser",
		"cloudsqladmin", "cloudsqlagent", "cloudsqlimportexport", "cloudsqlreplica", "cloudsqlsuperuser", "cloudsqliamuser":
		return true
	}
	return strings.HasPrefix(name, "pg_")
}

func isMySQLAccount(name string) bool {
	switch name {
	case "mysql", "public", "mysql.sys", "mysql.session", "mysql.infoschema", "mariadb.sys", "debian-sys-maint",
		"rdsadmin", "rdsrepladmin", "rdsproxyadmin", "rds_superuser_role", "azure_superuser",
		"cloudsqlimport", "cloudsqlexport", "cloudsqlreplica", "cloudsqlsuperuser":
		return true
	}
	return false
}

// passesOn reports whether a privilege lets its holder grant to others.
func passesOn(privilege string) bool {
	privilege = strings.ReplaceAll(privilege, "_", " ")
	return privilege == "grant" || privilege == "proxy" ||
		strings.Contains(privilege, "grant option") || strings.Contains(privilege, "admin option")
}

// isSuperuserLike reports whether a server-wide privilege leads to the admin's rights, to the
// server's files, or to the data of every tenant.
func isSuperuserLike(privilege string) bool {
	switch strings.ReplaceAll(privilege, "_", " ") {
	case "all", "all privileges", "root",
		"superuser", "createrole", "rds superuser", "azure pg admin", "cloudsqlsuperuser",
		"pg read all data", "pg write all data", "pg maintain",
		"pg read server files", "pg write server files", "pg execute server program",
		"super", "file", "shutdown", "create user", "create role", "drop role", "role admin", "system user",
		"set user", "set user id", "set any definer", "system variables admin", "persist ro variables admin",
		"connection admin", "binlog admin", "binlog replay", "replication applier", "clone admin",
		"replication slave admin", "replication master admin", "read only admin", "federated admin",
		// On *.* these reach every database, the server's own accounts included.
		"select", "insert", "update", "delete", "create", "drop", "alter", "index", "references", "trigger", "event", "execute",
		"create view", "show view", "create routine", "alter routine", "lock tables", "delete history":
		return true
	}
	return passesOn(privilege)
}

// isSafeSetting goes by a list of what is safe, since each release and extension adds settings
// that load code or turn off checks and logs.
func isSafeSetting(name string) bool {
	return slices.Contains(safeSettings(), name) || slices.ContainsFunc(
		[]string{"enable_", "app.", "pg_trgm.", "hnsw.", "ivfflat."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// safeSettings lists PostgreSQL settings that any login may change for its own connection.
func safeSettings() []string {
	return []string{
		"statement_timeout", "lock_timeout", "transaction_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout",
		"tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_keepalives_count", "tcp_user_timeout", "client_connection_check_interval",
		"default_transaction_isolation", "default_transaction_read_only", "default_transaction_deferrable", "synchronous_commit",
		"work_mem", "maintenance_work_mem", "temp_buffers", "hash_mem_multiplier", "logical_decoding_work_mem", "gin_pending_list_limit",
		"max_parallel_workers_per_gather", "max_parallel_maintenance_workers", "parallel_setup_cost", "parallel_tuple_cost",
		"effective_cache_size", "effective_io_concurrency", "random_page_cost", "seq_page_cost",
		"cpu_tuple_cost", "cpu_index_tuple_cost", "cpu_operator_cost", "cursor_tuple_fraction", "default_statistics_target",
		"from_collapse_limit", "join_collapse_limit", "geqo", "geqo_threshold", "constraint_exclusion", "plan_cache_mode",
		"jit", "jit_above_cost", "jit_inline_above_cost", "jit_optimize_above_cost",
		"application_name", "client_encoding", "client_min_messages", "timezone", "datestyle", "intervalstyle",
		"extra_float_digits", "bytea_output", "xmloption", "lc_monetary", "lc_numeric", "lc_time",
		"default_text_search_config", "default_toast_compression", "row_security",
	}
}

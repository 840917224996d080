package main

import (
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/testenv"
)

// Each tenant's users.
const (
	owner  = "migrator"
	writer = "app"
	reader = "reports"
)

var users = []string{owner, writer, reader}

// sharedDatabase holds the schema tenants.
const sharedDatabase = "app"

// workload is a kind of tenant on a kind of server.
type workload struct {
	version      testenv.Version
	schemas      bool // a tenant is a schema of sharedDatabase
	certificates bool
	// script prepares the least that makes such tenants without grantd, and returns what to time.
	script func(s *site, names []string) func() sample
}

var (
	// schemas is W(N).
	schemas        = workload{version: testenv.Postgres18, schemas: true, script: schemaScript}
	databases      = workload{version: testenv.Postgres18, script: databaseScript}
	mysqlDatabases = workload{version: testenv.MySQL84, script: mysqlScript}
	mariaDatabases = workload{version: testenv.MariaDB, script: mysqlScript}
	prefixes       = workload{version: testenv.Etcd37, certificates: true, script: etcdLoop}
)

// tenantName is also the name of the tenant's container.
func tenantName(i int) string { return fmt.Sprintf("t%05d", i) }

func tenantNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = tenantName(i)
	}
	return names
}

// roster says how a tenant's users differ from the usual three.
type roster struct {
	demoted  bool // the writer may only read
	rotating bool // every credential is always due
	auditor  bool // there is a second reader
}

const auditor = "auditor"

// userLines returns the users field of a spec.
func (w workload) userLines(r roster) string {
	var lines strings.Builder
	line := func(name, access string) {
		if w.certificates {
			access += ", auth: certificate"
		}
		if r.rotating {
			access += ", rotation: {every: 1ms}"
		}
		fmt.Fprintf(&lines, "    - {name: %s, access: %s}\n", name, access)
	}
	line(owner, "owner")
	if r.demoted {
		line(writer, "readonly")
	} else {
		line(writer, "readwrite")
	}
	line(reader, "readonly")
	if r.auditor {
		line(auditor, "readonly")
	}
	return "  users:\n" + lines.String()
}

const storeName = "main"

// declaration returns a tenant whose spec ends with the given lines.
func (w workload) declaration(name, lines string) string {
	if w.schemas {
		lines = fmt.Sprintf("  database: %s\n  schema: %s\n%s", sharedDatabase, name, lines)
	}
	return document("Tenant", name, "  store: "+storeName+"\n"+lines)
}

func document(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: %s\nmetadata:\n  name: %s\nspec:\n%s", kind, name, spec)
}

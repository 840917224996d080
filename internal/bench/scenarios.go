package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// The sizes at which most targets are set.
const (
	smallSize = 10
	usualSize = 1000
	largeSize = 10000
)

// scenario is one thing to time. Its function adds rows to the table.
type scenario struct {
	name   string
	sizes  []int
	repeat int
	quick  bool // it runs by default
	large  bool // -large runs it at largeSize too
	about  string
	run    func(*stage)
}

// scenarios returns them in the order in which they run. Those from first-apply to retire share one
// site, so the ones that leave it changed come last.
func scenarios() []scenario {
	usual, both := []int{usualSize}, []int{smallSize, usualSize}
	return []scenario{
		{"superuser", usual, 3, true, true, "first apply of W(N) as a superuser", firstApplyAsSuperuser},
		{"first-apply", usual, 3, true, true, "first apply of W(N) by an admin that is no superuser", firstApply},
		{"nothing-to-do", usual, 5, true, true, "apply with nothing to do", nothingToDo},
		{"commit", usual, 9, true, true, "running daemon: from the webhook to a new tenant's first login", commitToCredential},
		{"idle", usual, 1, true, false, "the idle daemon's CPU and memory", idleDaemon},
		{"commands", both, 5, true, true, "validate, diff, status, history, access and the status page", readingCommands},
		{"verify", both, 1, false, true, "verify of every tenant", verifyAll},
		{"revoke-in-sweep", usual, 3, false, true, "a revocation while a sweep mends every tenant", revokeInSweep},
		{"profile", both, 3, false, true, "a profile edit that touches every tenant", editProfile},
		{"rotate", both, 3, false, true, "rotating everyone", rotateAll},
		{"retire", both, 3, false, true, "retiring up to 1,000 tenants, and restoring them", retireMany},
		{"revoke-in-apply", usual, 3, false, true, "a revocation during the first apply", revokeInFirstApply},
		{"import", both, 3, false, true, "import of what the script made", importAll},
		{"tables", []int{smallSize, 100}, 3, false, false, "tenants with 200 tables each", manyTables},
		{"one-file", both, 1, false, true, "W(N) as one file of N documents", variant(inOneFile)},
		{"oci", both, 1, false, true, "W(N) from an OCI registry", variant(fromRegistry)},
		{"secrets", both, 1, false, true, "W(N) with Secrets on a real API server", variant(withSecrets)},
		{"latency", both, 1, false, true, "W(N) over a link with 5 ms of latency", variant(overSlowLink)},
		{"databases", []int{300}, 3, false, false, "a PostgreSQL database for each tenant", besideScript(databases, ratio(300, 1.2))},
		{"mysql", usual, 3, false, false, "tenants on MySQL", besideScript(mysqlDatabases, ratio(usualSize, 1.2))},
		{"mariadb", usual, 3, false, false, "tenants on MariaDB", besideScript(mariaDatabases, ratio(usualSize, 1.2))},
		{"etcd", usual, 3, false, false, "tenants with certificates on etcd", besideScript(prefixes, ratio(usualSize, 3))},
		{"opentofu", []int{tofuSize}, 1, false, false, "W(N) beside OpenTofu", besideTofu},
	}
}

func listScenarios(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tN\tREPEAT\tQUICK\tLARGE\tWHAT")
	for _, s := range scenarios() {
		fmt.Fprintf(w, "%s\t%v\t%d\t%t\t%t\t%s\n", s.name, s.sizes, s.repeat, s.quick, s.large, s.about)
	}
	_ = w.Flush() // there is nowhere else to say so
}

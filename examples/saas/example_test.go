// Package saas tests the example by following its README.
package saas

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/examples/internal/exampletest"
	"github.com/grantd/grantd/internal/testenv"
)

func TestAProductIsMigratedLoadedDumpedAndRestoredThroughARotation(t *testing.T) {
	e := exampletest.New(t, []string{"goose", "postgres", "mysqld", "pgbouncer", "sysbench"}, []string{"15432", "16432", "13306"})
	tenants := []string{"acme", "globex", "initech"}
	each := func(line string) {
		t.Helper()
		for _, name := range tenants {
			e.Run(strings.ReplaceAll(line, "$t", name))
		}
	}

	e.Run("./setup.sh")
	postgres := e.Start(`postgres -D run/postgres -h 127.0.0.1 -p 15432 -k ''`, "pg_isready -h 127.0.0.1 -p 15432")
	defer postgres.Stop(syscall.SIGQUIT) //nolint:errcheck // after SIGKILL its shared memory would stay
	e.Start("pgbouncer pgbouncer.ini", "pg_isready -h 127.0.0.1 -p 16432")
	e.Start(`mysqld --defaults-file=mysql.cnf --datadir="$PWD/run/mysql" --tmpdir="$PWD/run"`, "mysqladmin --no-defaults -h 127.0.0.1 -P 13306 ping")
	e.Run("grantd doctor")
	e.Run("grantd apply")

	each("./migrate.sh $t up-to 1")
	apps := map[string][]app{}
	for _, args := range []string{"acme", "acme 16432", "globex", "globex 16432", "initech"} {
		name := strings.Fields(args)[0]
		apps[name] = append(apps[name], app{t, e.Spawn("./app.sh " + args)})
	}
	awaitPayments := func() {
		t.Helper()
		for _, name := range tenants {
			for _, a := range apps[name] {
				a.awaitRounds(a.rounds() + 2) // the second has begun since now
			}
		}
	}
	awaitPayments()
	each("./dump.sh $t")
	e.Fails("./sql.sh acme app 'DROP TABLE payments'", "must be owner")
	e.Fails("./sql.sh globex backup 'DELETE FROM payments'", "permission denied")
	e.Fails("./sql.sh initech backup 'DELETE FROM payments'", "denied")

	// sql.sh takes the copies for the users of tenants named acme-old and so on.
	each("cp -R run/credentials/$t run/credentials/$t-old")
	each("grantd rotate $t")
	each("./sql.sh $t-old app 'SELECT * FROM totals'")
	each("./migrate.sh $t up")
	each("./sql.sh $t app 'INSERT INTO refunds (payment) SELECT min(id) FROM payments'")
	each("./dump.sh $t")
	awaitPayments()

	e.Edit("tenants/profile.yaml", "overlap: 10m", "overlap: 1ms")
	e.Run("cp copies/*.yaml tenants/")
	e.Run("grantd apply")
	for _, name := range tenants {
		e.Fails("./sql.sh "+name+"-old app 'SELECT 1'", name+"_app")
	}
	e.Fails(". ./credential.sh; use acme-old app; psql -p 16432 -c 'SELECT 1'", "FATAL")
	each("./restore.sh $t $t-copy")
	e.Run("grantd apply")
	for _, name := range tenants {
		e.Says("./migrate.sh "+name+"-copy version", "version 2")
		e.Says("./sql.sh "+name+"-copy backup 'SELECT count(*) FROM refunds, totals WHERE held = paid AND paid > 0'", "1\n")
	}
	each("./sql.sh $t-copy app 'INSERT INTO payments (account, amount) VALUES (1, 0)'")
	awaitPayments()
	e.Says("grantd verify", "6 tenants: 6 ok")
	e.Says("grantd access acme payments", "acme_app.2")
	e.Run("grantd plan --detailed-exitcode")

	e.Run("touch run/stop")
	for _, name := range tenants {
		payments := 0
		for _, a := range apps[name] {
			a.awaitEnd()
			payments += 10 * a.rounds()
		}
		if paid := strings.TrimSpace(e.Run("./sql.sh " + name + " backup 'SELECT paid FROM totals'")); paid != strconv.Itoa(payments) {
			t.Errorf("%s has %s payments, of %d that were made", name, paid, payments)
		}
	}
}

// app is a run of app.sh.
type app struct {
	t *testing.T
	*testenv.Process
}

func (a app) rounds() int {
	a.t.Helper()
	log, err := os.ReadFile(a.LogFile)
	if err != nil {
		a.t.Fatal(err)
	}
	return strings.Count(string(log), "10 payments")
}

func (a app) awaitRounds(want int) {
	a.t.Helper()
	err := a.Await(a.t.Context(), func() error {
		if n := a.rounds(); n < want {
			return fmt.Errorf("it has made %d rounds of payments, not %d", n, want)
		}
		return nil
	})
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a app) awaitEnd() {
	a.t.Helper()
	const noSignal = syscall.Signal(0)
	if err := a.Stop(noSignal); err != nil {
		a.t.Fatalf("app.sh: %v", err)
	}
}

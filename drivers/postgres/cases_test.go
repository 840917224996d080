package postgres_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestInstancesGrantAtOnceInOneDatabase(t *testing.T) {
	withSchemas(t, func(first *rig) {
		t, database := first.t, first.SharedDatabase()
		first.applied("acme", staff)
		rigs := []*rig{first, newRig(t, first.b), newRig(t, first.b)}
		var apps []app
		for _, r := range rigs {
			r.Store.Adoptable = config.Patterns{database}
			for i := range 4 {
				a := r.app(fmt.Sprint("t", i))
				a.Container.Database = database
				a.Declare("users: [{name: owner, access: owner}]")
				apps = append(apps, a)
			}
			r.Journal()
		}

		// Whoever waits for this change to the database's access list is refused when it commits.
		rival, err := first.b.server.DB(t, "").BeginTx(t.Context(), nil)
		must(t, err)
		_, err = rival.ExecContext(t.Context(), "GRANT CONNECT ON DATABASE "+quote(database)+" TO pg_monitor")
		must(t, err)
		var passes sync.WaitGroup
		for _, r := range rigs {
			passes.Go(r.Pass)
		}
		testenv.Eventually(t, func() error {
			var waited bool
			err := rival.QueryRowContext(t.Context(), "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid").Scan(&waited)
			if err == nil && !waited {
				err = errors.New("nobody waits")
			}
			return err
		})
		must(t, rival.Commit())
		passes.Wait()
		for _, a := range apps {
			a.Expect(tenant.StateReady, "")
		}
		apps[len(apps)-1].as("owner").may("CREATE TABLE items ()")
	})
}

func TestPassWithNothingToDoSendsTheSameStatementsForOneTenantAsForMany(t *testing.T) {
	withSchemas(t, func(r *rig) {
		grow := func(name string, count int) {
			apps := make([]app, count)
			for i := range apps {
				apps[i] = r.app(fmt.Sprint(name, i))
				apps[i].Declare("users: [{name: clerk, grants: [{table: items, privileges: [select]}]}]")
			}
			r.Pass()
			var tables strings.Builder
			for _, a := range apps {
				fmt.Fprintf(&tables, "SET ROLE %s; CREATE TABLE %s ();", quote(a.Target().OwnerRole), tableIn(a.Container, "items"))
			}
			apps[0].byHand(tables.String())
			r.Converge()
			apps[count-1].Expect(tenant.StateReady, "")
		}
		// A request is one round trip, and holds all the statements that were pipelined in it.
		idle := func() []string {
			r.Proxy.Reset()
			r.Pass()
			isHeartbeat := func(request string) bool {
				return strings.HasPrefix(request, "SELECT current_setting('transaction_read_only')")
			}
			return slices.Sorted(slices.Values(slices.DeleteFunc(r.Proxy.Requests(), isHeartbeat)))
		}
		grow("first", 1)
		one := idle()
		grow("more", 41) // more than one keeper holds
		if many := idle(); len(one) == 0 || len(one) > 8 || !slices.Equal(one, many) {
			r.t.Errorf("one tenant took %d requests, and 42 took %d:\n%.80q\n%.80q", len(one), len(many), one, many)
		}
	})
}

func TestNoPasswordReachesTheStatementLog(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		server := testenv.Private(t, v, testenv.Options{LogStatements: true})
		r := newRig(t, backend{server: server})
		// The file ends in a newline.
		const adminPassword = "a^b!c#d@e/f g:%41"
		server.Exec(t, "", "SET log_statement = none", "ALTER ROLE "+testenv.Admin+" PASSWORD '"+adminPassword+"'")
		r.Store.Password.File = filepath.Join(t.TempDir(), "password")
		must(t, os.WriteFile(r.Store.Password.File, []byte(adminPassword+"\n"), 0o600))

		a := r.applied("acme", staff)
		passwords := []string{adminPassword, a.Credential("owner").Key().Password.Reveal()}
		for _, renew := range []func(string){a.Rotate, a.Revoke} {
			renew("owner")
			r.Converge()
			passwords = append(passwords, a.Credential("owner").Key().Password.Reveal())
		}
		log := server.Log(t)
		mentions(t, log, "CREATE ROLE "+quote(a.Login("owner")), "PASSWORD 'SCRAM-SHA-256$4096:")
		for i, password := range passwords {
			if strings.Contains(log, password) {
				t.Errorf("password %d is in the server's log", i)
			}
		}
	})
}

func TestNamesThatShare63Bytes(t *testing.T) {
	withDatabases(t, func(r *rig) {
		long := strings.Repeat("x", 55)
		a := r.app(long)
		a.apply("users: [{name: owner-one, access: owner}, {name: owner-two, access: readonly}]")
		a.Rotate("owner-one")
		a.Rotate("owner-two")
		r.Converge()
		a.as("owner-one").may("CREATE TABLE items ()")
		a.as("owner-two").may("TABLE items").mayNot("DELETE FROM items")

		typed := r.app("typed")
		stem := testenv.Name("é") + long // 63 bytes, in 62 characters
		typed.blocks(fmt.Sprintf("users: [{name: one, login: %s1}, {name: two, login: %[1]s2}]", stem), fault.Invalid, "64 bytes")
		if r.b.HasLogin(r.t, stem) || r.b.HasContainer(r.t, typed.Container) {
			r.t.Error("something was made for the refused tenant")
		}
	})
}

func TestGrantsOfAThirdGrantorAllGo(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.Declare(staff + "- {name: clerk, grants: [{table: items, privileges: [select], columns: [id]}]}")
		rights := func() []string {
			logins := []string{a.Login("reader"), a.Login("clerk"), a.Login("third"), a.Login("fourth")}
			return slices.Sorted(slices.Values(r.b.Rights(r.t, logins, []tenant.Container{a.Container})))
		}
		a.byHand("CREATE ROLE {third} LOGIN; CREATE ROLE {fourth} LOGIN; GRANT CONNECT ON DATABASE {database} TO {third}, {fourth}")
		r.Converge()
		before := rights()
		for _, sql := range []string{
			`GRANT ALL ON SCHEMA {schema} TO {third} WITH GRANT OPTION; GRANT ALL ON {schema}.items TO {third} WITH GRANT OPTION;
			SET ROLE {third}; GRANT ALL ON SCHEMA {schema} TO {fourth} WITH GRANT OPTION; GRANT ALL ON {schema}.items TO {fourth} WITH GRANT OPTION;
			SET ROLE {fourth}; GRANT ALL ON {schema}.items TO {reader} WITH GRANT OPTION; GRANT ALL (note) ON {schema}.items TO {clerk}`,
			// A grant on a column outlives the option on the table with which it was made.
			`GRANT ALL ON {schema}.items TO {clerk} WITH GRANT OPTION; SET ROLE {clerk}; GRANT SELECT (id), UPDATE (id) ON {schema}.items TO {reader};
			RESET ROLE; REVOKE ALL ON {schema}.items FROM {clerk} CASCADE; GRANT SELECT (id) ON {schema}.items TO {clerk}`,
		} {
			if a.byHand(sql); slices.Equal(before, rights()) {
				r.t.Fatal("the grants do not show")
			}
			r.Converge()
			a.Expect(tenant.StateReady, "")
			if after := rights(); !slices.Equal(before, after) || a.notes() != "" {
				r.t.Errorf("the rights were %q, and are %q, with notes %q", before, after, a.notes())
			}
			a.as("clerk").may("SELECT id FROM items").mayNot("SELECT note FROM items")
		}
	})
}

func TestGrantThatCannotBeRevokedIsReported(t *testing.T) {
	withSchemas(t, func(r *rig) {
		a := r.app("acme")
		r.Store.KeepGrantees = config.Patterns{a.Login("backup")}
		a = r.applied("acme", staff)
		a.byHand(`CREATE ROLE {backup}; GRANT USAGE ON SCHEMA {schema} TO {backup}; GRANT ALL ON {schema}.items TO {backup} WITH GRANT OPTION;
			SET ROLE {backup}; GRANT DELETE ON {schema}.items TO {reader}`)
		r.Converge()
		mentions(r.t, a.notes(), a.Login("reader"), a.Login("backup"), "cannot act as")
	})
}

func TestStrangerThatReadsAllDataIsReportedAndLeftAlone(t *testing.T) {
	withSchemas(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.byHand(`CREATE ROLE {dumper} LOGIN PASSWORD 'old'; CREATE ROLE {outsider} LOGIN; GRANT CONNECT ON DATABASE {database} TO {dumper};
			CREATE ROLE {team} IN ROLE pg_read_all_data ROLE {dumper}, {outsider}`)
		r.Converge()
		a.asOld("dumper").may(a.fill("TABLE {schema}.items"))
		if notes := a.Status().Notes; len(notes) != 1 || !strings.Contains(notes[0], a.Login("dumper")) {
			r.t.Errorf("the notes should name the one login that can connect: %q", notes)
		}
	})
}

func TestRemovedUsersDataInAnotherDatabaseStays(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff+"- {name: leaver, access: readwrite}")
		other := r.app("elsewhere")
		other.Container = tenant.Container{Database: testenv.Name("elsewhere")}
		other.atHome("CREATE DATABASE {database} TEMPLATE template0")
		other.byHand(a.fill("CREATE TABLE items AS SELECT 1; ALTER TABLE items OWNER TO {leaver}"))
		r.Converge()
		mentions(r.t, a.notes(), a.Login("leaver"), other.Container.Database)
		open := r.logIn(r.handMade(other.Container.Database, a.Login("leaver"), a.Credential("leaver").Key().Password.Reveal()))
		open.may("TABLE public.items")

		a.apply(staff)
		if open.try("TABLE public.items") == nil {
			r.t.Error("its connection to the other database lives on")
		}
		r.Advance(drivertest.Grace)
		r.Converge()
		if r.b.HasLogin(r.t, a.Login("leaver")) {
			r.t.Errorf("the login is still there: %+v", a.Status())
		}

		r.Store.AllowDelete = true
		a.apply("deletionPolicy: delete\n" + staff)
		a.outliveGrace()
		must(r.t, r.Failures())
		if r.b.HasContainer(r.t, a.Container) || r.b.Count(r.t, other.Container, "items") != 1 {
			r.t.Errorf("the tenant's data should go, and that in the other database stay: %+v", a.Status())
		}
	})
}

func TestSchemaIsNotDroppedFromUnderAStrangersObject(t *testing.T) {
	withSchemas(t, func(r *rig) {
		r.Store.AllowDelete = true
		a := r.applied("acme", "deletionPolicy: delete\n"+staff)
		a.as("owner").may(`CREATE VIEW own AS TABLE items; CREATE TABLE parents (id serial PRIMARY KEY, note text CHECK (note <> ''));
			ALTER TABLE items ADD FOREIGN KEY (id) REFERENCES parents NOT VALID; CREATE POLICY mine ON items USING (id > 0)`)
		a.byHand("CREATE VIEW public.report AS TABLE {schema}.items; CREATE TABLE public.archive (batch {schema}.items[])")
		a.outliveGrace()
		for range 2 {
			a.Expect(tenant.StateBlocked, fault.Conflict)
			drop := "DROP TABLE public.archive"
			if strings.Contains(a.Status().Message, "view public.report") {
				drop = "DROP VIEW public.report"
			}
			a.byHand(drop)
			r.Pass()
		}
		if r.b.HasContainer(r.t, a.Container) {
			r.t.Errorf("the schema is still there: %+v", a.Status())
		}
	})
}

func TestSchemaTenantCannotNameAnotherTenantsDatabase(t *testing.T) {
	withDatabases(t, func(r *rig) {
		r.Store.Adoptable = config.Patterns{"*"}
		host := r.applied("host", staff)
		rival := newRig(r.t, r.b)
		rival.Store.Adoptable = r.Store.Adoptable
		for _, guest := range []app{r.app("guest"), rival.app("guest")} {
			guest.Container = tenant.Container{Database: host.Container.Database, Schema: "guest"}
			guest.blocks("adopt: true\n"+staff, fault.Conflict, host.Name)
			if r.b.HasLogin(r.t, guest.Login("owner")) || r.b.HasContainer(r.t, guest.Container) {
				r.t.Error("something was made for the guest")
			}
		}
		host.Expect(tenant.StateReady, "")
	})
}

func TestFullDatabaseFailsOnlyItsTenant(t *testing.T) {
	withDatabases(t, func(r *rig) {
		full, other := r.applied("full", staff), r.app("other")
		r.Stop()
		full.byHand("ALTER DATABASE {database} CONNECTION LIMIT 0")
		other.Declare(staff)
		r.Pass()
		other.Expect(tenant.StateReady, "")
		full.Expect(tenant.StateFailed, fault.ApplyFailed)
		mentions(r.t, full.Status().Message, "too many connections")
	})
}

func TestNothingIsWrittenToAServerThatTurnedReadOnly(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		server := testenv.Private(t, v, testenv.Options{})
		r := newRig(t, backend{server: server})
		a := r.applied("acme", staff)
		ledger := func() []string { return server.Strings(t, "grantd", "SELECT id || counter FROM grantd.ledger") }
		entries := ledger()
		refuses := func() {
			t.Helper()
			testenv.Eventually(t, func() error { // the first pass may only find its connections dead
				if r.Pass(); a.Status().Reason != fault.ReadOnly {
					return fmt.Errorf("the status is %+v", a.Status())
				}
				return nil
			})
			if now := ledger(); !slices.Equal(now, entries) {
				t.Errorf("the ledger was %q, and is %q", entries, now)
			}
			a.as("reader").sees("SELECT has_table_privilege('items', 'delete')::text", "true")
		}

		// A fenced primary keeps its connections, and takes writes from any that asks to make them.
		a.byHand("GRANT DELETE ON items TO {reader}")
		server.Exec(t, "", "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
		awaitSetting(t, server, "default_transaction_read_only", "on")
		refuses()
		a.Declare(strings.Replace(staff, "readwrite", "readonly", 1))
		refuses()

		server.Exec(t, "", "ALTER SYSTEM RESET default_transaction_read_only")
		must(t, os.WriteFile(filepath.Join(server.Dir, "data", "standby.signal"), nil, 0o644))
		server.Restart(t)
		refuses()

		// Of several addresses, the one that takes writes is chosen.
		primary := testenv.Private(t, v, testenv.Options{})
		primary.Exec(t, "", "ALTER ROLE "+testenv.Admin+" PASSWORD '"+server.Password+"'")
		both := newRig(t, backend{server: primary})
		both.Store.Password, both.Store.Addresses = r.Store.Password, []string{server.Address(), primary.Address()}
		both.applied("acme", staff)

		server.Exec(t, "", "SELECT pg_promote()")
		r.Converge()
		a.as("writer").mayNot("DELETE FROM items")
		a.as("reader").mayNot("DELETE FROM items")
	})
}

func awaitSetting(t *testing.T, server *testenv.Server, name, value string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if now := server.Strings(t, "", "SHOW "+name)[0]; now != value {
			return fmt.Errorf("%s is %s", name, now)
		}
		return nil
	})
}

func TestKeeperThatAnUpgradeLeftWithoutAdminOptionsIsMended(t *testing.T) {
	t.Parallel()
	r := newRig(t, backend{server: testenv.Shared(t, testenv.Postgres18), schemas: true})
	a := r.applied("acme", staff)
	const revocations = `SELECT format('REVOKE %s FROM %s CASCADE', roleid::regrole, nspowner::regrole)
		FROM pg_auth_members JOIN pg_namespace ON nspowner = member WHERE nspname = $1`
	a.atHome(r.b.server.Strings(t, a.Container.Database, revocations, a.Container.Schema)...)
	a.blocks(staff, fault.MissingPrivilege, a.Login("owner"), a.Login("reader"))
	a.mend() // its own roles
	a.mend() // the entrances
	a.Expect(tenant.StateReady, "")
	r.applied("later", staff).as("writer").may("DELETE FROM items")
}

func TestSuperuserAdminTakesATenantThroughItsLife(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		// This is the layout that the usual setup leaves out.
		r := newRig(t, backend{server: testenv.Shared(t, v), schemas: v == testenv.Postgres15, superuser: true})
		r.Store.AllowDelete = true
		a := r.applied("acme", "deletionPolicy: delete\n"+staff)
		a.Rotate("owner")
		r.Converge()
		a.as("owner").may("ALTER TABLE items ADD more text").mayNot("CREATE ROLE friend")
		a.as("reader").may("SELECT more FROM items").mayNot("DELETE FROM items")
		a.outliveGrace()
		if r.b.HasContainer(t, a.Container) || r.b.HasLogin(t, a.Login("owner")) {
			t.Errorf("the tenant is still there: %+v", a.Status())
		}
	})
}

package postgres_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// legacy makes a database by hand. Its owner, boss, and the other logins have the password "old".
// The admin gets no right on any of it.
func (r *rig) legacy(logins ...string) app {
	r.t.Helper()
	a := r.app("legacy")
	for _, name := range append(logins, "boss") {
		a.atHome("CREATE ROLE {" + name + "} LOGIN PASSWORD 'old'")
	}
	a.atHome("CREATE DATABASE {database} TEMPLATE template0 OWNER {boss}")
	a.byHand("SET ROLE {boss}; CREATE TABLE items (id serial, note text); CREATE TABLE orders (id integer)")
	r.Store.Adoptable = config.Patterns{"*"}
	return a
}

func (a app) asOld(user string) login {
	a.r.t.Helper()
	return a.r.logIn(a.r.handMade(a.Container.Database, a.Login(user), "old"))
}

// discover returns what is found in the tenant's database, and each user in short.
func (a app) discover() (found []drivers.Discovery, users []string) {
	a.r.t.Helper()
	found, err := a.r.Session().Discover(a.r.t.Context(), func(r tenant.Resource) bool { return !strings.Contains(r.Name, a.Container.Database) })
	must(a.r.t, err)
	for _, d := range found {
		for _, u := range d.Spec.Users {
			u.Name, u.Login = strings.TrimPrefix(u.Login, a.Container.Database+"_"), ""
			text, err := json.Marshal(u)
			must(a.r.t, err)
			users = append(users, d.Spec.Schema+strings.ReplaceAll(string(text), `"`, ""))
		}
	}
	return found, users
}

// adopts declares the tenant, and runs the one mend that its status asks for.
func (a app) adopts(spec string) {
	a.r.t.Helper()
	if !a.r.b.is15() { // where CREATEROLE reaches every role
		a.blocks(spec, fault.MissingPrivilege, "GRANT")
	}
	a.Declare(spec)
	if a.r.Pass(); a.Status().Reason == fault.MissingPrivilege {
		a.mend()
	}
	a.apply(spec)
}

func TestDiscoverDeclaresWhatLoginsHaveAndListsTheRest(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		r := newRig(t, backend{server: testenv.Private(t, v, testenv.Options{})})
		a := r.legacy("app", "analyst", "clerk", "dba", "roamer")
		a.byHand(`CREATE ROLE {readers} ROLE {analyst}; ALTER ROLE {dba} CREATEROLE; ALTER ROLE {app} CONNECTION LIMIT 20;
			GRANT CREATE ON DATABASE postgres TO {roamer}; SET ROLE {boss};
			GRANT SELECT ON items, orders TO {readers}, {dba}, {roamer}; GRANT SELECT, INSERT, UPDATE, DELETE ON items, orders TO {app};
			GRANT TRUNCATE ON orders TO {app}; GRANT UPDATE (note) ON items TO {clerk}; GRANT REFERENCES ON orders TO PUBLIC`)
		found, users := a.discover()
		if want := []string{
			"{name:analyst,access:readonly}",
			"{name:app,access:readwrite,grants:[{table:orders,privileges:[truncate]}],connectionLimit:20}",
			"{name:boss,access:owner}",
			"{name:clerk,grants:[{table:items,columns:[note],privileges:[update]}]}",
		}; len(found) != 1 || !slices.Equal(users, want) {
			t.Fatalf("got %q in %d containers, want %q", users, len(found), want)
		}
		mentions(t, strings.Join(found[0].Inexpressible, "\n"), a.Login("dba"), "CREATEROLE", a.Login("roamer"), "database postgres", "PUBLIC has references")

		// A database whose logins keep to a schema each is so many schema tenants.
		a.atHome("DROP DATABASE {database} WITH (FORCE)", "CREATE DATABASE {database} TEMPLATE template0")
		a.byHand("CREATE SCHEMA north AUTHORIZATION {app} CREATE TABLE items (); CREATE SCHEMA south AUTHORIZATION {clerk} CREATE TABLE items ()")
		if _, users := a.discover(); !slices.Equal(users, []string{"north{name:app,access:owner,connectionLimit:20}", "south{name:clerk,access:owner}"}) {
			t.Errorf("got %q", users)
		}
	})
}

func TestDiscoverGivesNoLoginWhatItCouldNotReach(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.legacy("app", "analyst", "clerk", "leaver")
		a.byHand(`REVOKE CONNECT ON DATABASE {database} FROM PUBLIC; GRANT CONNECT ON DATABASE {database} TO {app}, {analyst}, {clerk}, ` + testenv.Admin + `;
			GRANT SELECT ON items, orders TO {analyst}, {clerk}, {leaver}; GRANT SELECT, INSERT, UPDATE, DELETE ON items, orders TO {app};
			SET ROLE {boss}; CREATE SCHEMA private; CREATE FUNCTION private.wipe() RETURNS void SECURITY DEFINER BEGIN ATOMIC DELETE FROM items; END;
			CREATE SEQUENCE private.secret; GRANT SELECT ON private.secret TO {analyst}; GRANT USAGE ON SCHEMA private TO {app};
			RESET ROLE; CREATE TABLE cache (); ALTER TABLE cache OWNER TO {app}; GRANT SELECT ON cache TO {clerk}`)
		found, users := a.discover()
		// As readonly, the clerk could call private.wipe. As an owner, the app could drop the boss's tables.
		for _, user := range users {
			if strings.HasPrefix(user, "{name:clerk,access") || strings.HasPrefix(user, "{name:app,access:owner") {
				r.t.Errorf("this is more than the login had: %s", user)
			}
		}
		mentions(r.t, strings.Join(users, " "), "{name:clerk,grants", "{name:app,access:readwrite")
		mentions(r.t, strings.Join(found[0].Inexpressible, "\n"),
			a.Login("analyst")+`" is left out, and keeps what it has: it has privileges in schema "private"`,
			a.Login("leaver")+`" is left out, and keeps what it has: it cannot connect`)
	})
}

func TestAdoptedOwnerKeepsItsObjectsAndPasswordThroughRotation(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.legacy("etl")
		a.byHand("ALTER ROLE {boss} SET work_mem = '9MB'; SET ROLE {boss}; GRANT SELECT ON orders TO {etl}")
		boss := a.asOld("boss")
		a.adopts("adopt: true\nusers: [{name: boss, access: owner}, {name: heir, access: owner}, {name: reader, access: readonly}]")
		r.Stop()
		r.Converge()
		a.asOld("etl").may("TABLE orders")
		a.asOld("boss").sees("SELECT tableowner::text FROM pg_tables WHERE tablename = 'items'", a.Login("boss"))

		a.Rotate("boss")
		r.Converge()
		boss.may("CREATE TABLE by_old ()")
		a.as("heir").may("CREATE TABLE by_heir ()", "ALTER TABLE by_old ADD id integer")
		a.as("boss").may("CREATE TABLE by_new ()", "ALTER TABLE by_heir ADD id integer").sees("SHOW work_mem", "9MB")
		boss.may("ALTER TABLE by_new ADD id integer")
		a.as("reader").may("TABLE items", "TABLE by_old", "TABLE by_heir", "TABLE by_new").mayNot("DELETE FROM items")

		// Once its logins have gone, the data is still there.
		a.outliveGrace()
		must(r.t, r.Failures())
		a.Expect(tenant.StateRetired, fault.Retained)
		a.asOld("etl").may("TABLE orders")
	})
}

func TestAdoptedSchemaLeavesItsNeighboursAlone(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.legacy("app")
		a.Container.Schema = "north"
		a.byHand("CREATE SCHEMA north AUTHORIZATION {app} CREATE TABLE items ()")
		a.adopts("adopt: true\nusers: [{name: app, access: owner}, {name: reader, access: readonly}]")
		a.asOld("app").may("CREATE TABLE north.later ()")
		a.as("reader").may("TABLE items", "TABLE later").mayNot("TABLE public.orders")
		a.asOld("boss").may("TABLE orders")

		r.Store.AllowDelete = true
		a.apply("adopt: true\ndeletionPolicy: delete\nusers: [{name: app, access: owner}, {name: reader, access: readonly}]")
		a.outliveGrace()
		if r.b.HasContainer(r.t, a.Container) || r.b.HasLogin(r.t, a.Login("app")) {
			r.t.Errorf("the tenant is still there: %+v", a.Status())
		}
		a.asOld("boss").may("TABLE orders")
	})
}

func TestRightThatTheAdminCannotGiveBlocksButStopsNoRotation(t *testing.T) {
	withDatabases(t, func(r *rig) {
		const spec = "adopt: true\nusers:\n- {name: boss, access: owner}\n- {name: reader, access: readonly}\n"
		a := r.legacy()
		a.adopts(spec)
		a.byHand("CREATE TABLE audits (); GRANT ALL ON audits TO {boss}")
		was := a.Credential("reader")
		a.Rotate("reader")
		a.blocks(spec+"- {name: clerk, access: readonly}", fault.MissingPrivilege, `"audits"`, "connect to database "+quote(a.Container.Database))
		if a.Credential("reader").Key() == was.Key() {
			r.t.Error("the credential was not rotated")
		}
		a.as("reader").may("TABLE items")

		a.mend()
		r.Converge()
		a.Expect(tenant.StateReady, "")
		a.as("clerk").may("TABLE audits")
	})
}

func TestDatabaseThatASuperuserBuiltIsAdoptedAndVerified(t *testing.T) {
	withDatabases(t, func(r *rig) {
		r.Store.Adoptable = config.Patterns{"*"}
		a, neighbour := r.app("legacy"), r.applied("neighbour", staff)
		a.atHome("CREATE ROLE {app} LOGIN PASSWORD 'old'", "CREATE DATABASE {database} TEMPLATE template0")
		a.byHand("ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT ON TABLES TO {app}; CREATE TABLE items (); CREATE TABLE orders (); GRANT SELECT ON items TO pg_monitor")
		const spec = "adopt: true\nusers:\n- {name: app, grants: [{schema: public, privileges: [select, insert]}]}\n"
		a.adopts(spec)
		a.Rotate("app")
		r.Converge()
		if findings := a.verify("app"); slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Result == check.Failed }) {
			r.t.Errorf("verify found: %+v", findings)
		}

		a.blocks(spec+"- {name: reader, access: readonly}", fault.MissingPrivilege, "ALL TABLES")
		a.mend()
		a.as("reader").may("TABLE items", "TABLE orders")

		// Closing the database as verify advises must leave the admin a way in.
		a.byHand("GRANT CONNECT ON DATABASE {database} TO {app}, {reader}")
		findings := neighbour.verify("reader", a.Container)
		a.byHand(mendIn(r.t, findings[len(findings)-1].Mend))
		r.Stop()
		r.Converge()
		a.Expect(tenant.StateReady, "")
	})
}

func TestPowerfulLoginIsNotAdopted(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.legacy("maker", "snoop", "deputy")
		a.byHand("ALTER ROLE {maker} CREATEDB; GRANT pg_read_all_data TO {snoop}; CREATE ROLE {chief} SUPERUSER ROLE {deputy}")
		for user, objection := range map[string]string{"maker": "CREATEDB", "snoop": "pg_read_all_data", "deputy": a.Login("chief")} {
			a.blocks(fmt.Sprintf("adopt: true\nusers: [{name: %s, access: readonly}]", user), fault.AdoptionRefused, a.Login(user), objection)
		}
		a.asOld("snoop").may("TABLE items")
	})
}

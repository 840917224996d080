package postgres_test

import (
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestOddNamesStayNames(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.app("odd")
		a.Container.Database = testenv.Name(`Dé "b"/?=% ';`)
		if r.b.schemas {
			a.Container.Schema = `Sch."é", 'x' \`
		}
		r.Store.AllowDelete = true
		a.Declare(`deletionPolicy: delete
users:
- {name: owner, access: owner}
- name: clerk
  login: '` + testenv.Name(`Cl"é=r/k,{@} \`) + `'
  grants:
  - {table: 'Or."ders"; --', privileges: [select, insert]}
  - {table: Kundé, privileges: [select, update], columns: ["it's", 'A, "b"']}
  - {sequence: Nº 1, privileges: [usage]}
  - {routine: 'Add "up"(integer, text)', privileges: [execute]}
`)
		r.Converge()
		a.Expect(tenant.StatePending, fault.MissingObject)
		clerk := a.as("clerk")

		a.as("owner").may(`
			CREATE TABLE "Or.""ders""; --" (id serial);
			CREATE TABLE "Kundé" ("it's" text, "A, ""b""" text, hidden text);
			CREATE TABLE "kundé" ("it's" text);
			CREATE SEQUENCE "Nº 1";
			CREATE FUNCTION "Add ""up"""(integer, text) RETURNS integer RETURN 1;
			CREATE FUNCTION "Add ""up"""(boolean) RETURNS integer RETURN 2`)
		r.Converge()
		a.Expect(tenant.StateReady, "")
		clerk.may(`INSERT INTO "Or.""ders""; --" DEFAULT VALUES`, `TABLE "Or.""ders""; --"`, `UPDATE "Kundé" SET "it's" = "A, ""b"""`,
			`SELECT nextval('"Nº 1"')`, `SELECT "Add ""up"""(1, '')`)
		clerk.mayNot(`DELETE FROM "Or.""ders""; --"`, `SELECT hidden FROM "Kundé"`, `TABLE "kundé"`,
			`SELECT setval('"Nº 1"', 1)`, `SELECT "Add ""up"""(true)`)

		a.Rotate("clerk")
		r.Converge()
		a.as("clerk").may(`SELECT "it's" FROM "Kundé"`)
		a.outliveGrace()
		must(r.t, r.Failures())
		if r.b.HasContainer(r.t, a.Container) {
			r.t.Errorf("the container is still there: %+v", a.Status())
		}
	})
}

func TestEveryPrivilegeByNameConverges(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.as("owner").may(`
			CREATE SEQUENCE counter; CREATE VIEW everything AS TABLE items; ALTER TABLE items ADD PRIMARY KEY (id);
			CREATE FUNCTION twice(integer) RETURNS integer RETURN 2 * $1;
			CREATE PROCEDURE tidy(IN keep integer, OUT gone integer) BEGIN ATOMIC SELECT 0; END;
			CREATE AGGREGATE total(integer) (SFUNC = int4pl, STYPE = integer);
			CREATE TYPE span AS RANGE (SUBTYPE = float8)`)
		spec := staff + `- name: named
  grants:
  - {table: items, privileges: [select, insert, update, delete, truncate, references, trigger, maintain]}
  - {table: everything, privileges: [select, insert, update, references], columns: [id]}
  - {sequence: counter, privileges: [usage, select, update]}
  - {routine: twice, privileges: [execute]}
  - {routine: tidy, privileges: [execute]}
  - {routine: total, privileges: [execute]}
- name: whole
  grants:
  - privileges: [select, insert, update, delete, truncate, references, trigger, maintain, usage, execute, connect, temporary]
`
		if r.b.is15() {
			a.blocks(spec, fault.Invalid, "maintain", "17")
			spec = strings.ReplaceAll(spec, ", maintain", "")
		}
		a.apply(spec)
		for _, user := range []string{"named", "whole"} {
			l := a.as(user).may("TRUNCATE items", "SELECT nextval('counter')", "SELECT total(twice(id)) FROM everything", "CALL tidy(1, NULL)")
			if l.mayNot("ALTER TABLE items ADD more text", "CREATE TABLE mine ()"); !r.b.is15() {
				l.may("REINDEX TABLE items")
			}
		}
		a.as("whole").may("CREATE TEMPORARY TABLE scratch ()")
		a.as("named").mayNot("CREATE TEMPORARY TABLE scratch ()")

		a.apply(staff + "- {name: named, access: readonly}\n- {name: whole, access: readonly}")
		for _, user := range []string{"named", "whole"} {
			a.as(user).may("TABLE items").mayNot("TRUNCATE items", "UPDATE everything SET id = 1", "SELECT nextval('counter')")
		}
	})
}

func TestPresetsCoverWhatTheOwnerMakesAfterThePass(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.as("owner").may(`
			CREATE SCHEMA later;
			CREATE TABLE later.events (id serial, day integer) PARTITION BY LIST (day);
			CREATE TABLE later.first PARTITION OF later.events DEFAULT;
			CREATE MATERIALIZED VIEW later.summary AS SELECT count(*) FROM later.events;
			CREATE FUNCTION later.one() RETURNS integer RETURN 1`)
		a.as("writer").may("INSERT INTO later.events (day) VALUES (later.one())", "DELETE FROM later.first").
			mayNot("TRUNCATE later.first", "CREATE TABLE later.mine ()", "CREATE SCHEMA mine")
		a.as("reader").may("TABLE later.first", "TABLE later.summary", "TABLE later.events_id_seq").
			mayNot("SELECT nextval('later.events_id_seq')", "CREATE TEMPORARY TABLE scratch ()")
	})
}

func TestOwnerCannotChangeItsDatabaseOrMakeStrays(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.as("owner").mayNot(a.fill("ALTER DATABASE {database} SET work_mem = '1GB'"), "DROP SCHEMA public CASCADE", "CREATE ROLE friend").
			may("SET ROLE NONE").mayNot("CREATE TABLE public.stray ()", "CREATE SCHEMA stray")
	})
}

func TestTenantWhosePublicSchemaASuperuserMadeAgainIsBlockedUntilMended(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.byHand("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
		a.blocks(staff, fault.MissingPrivilege, `schema "public"`)
		a.mend()
		a.Expect(tenant.StateReady, "")
		a.as("owner").may("CREATE TABLE items ()")
		a.as("reader").may("TABLE items")
	})
}

func TestGrantOnASchemaCoversItAloneNowAndLater(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.Declare(staff + `- name: clerk
  grants:
  - {schema: Sales Q1, privileges: [select]}
  - {schema: hr, table: people, privileges: [select]}
`)
		r.Converge()
		a.Expect(tenant.StatePending, fault.MissingObject)
		mentions(r.t, a.Status().Message, `schema "Sales Q1"`, `table "people" in schema "hr"`)

		owner := a.as("owner").may(`CREATE SCHEMA "Sales Q1" CREATE TABLE deals (); CREATE SCHEMA hr CREATE TABLE people () CREATE TABLE pay ()`)
		r.Converge()
		a.Expect(tenant.StateReady, "")
		owner.may(`CREATE TABLE "Sales Q1".leads ()`)
		clerk := a.as("clerk").may(`TABLE "Sales Q1".deals`, `TABLE "Sales Q1".leads`, "TABLE hr.people").mayNot("TABLE hr.pay", "TABLE public.items")

		a.apply(staff + "- {name: clerk}")
		owner.may(`CREATE TABLE "Sales Q1".last ()`)
		clerk.mayNot(`TABLE "Sales Q1".deals`, `TABLE "Sales Q1".last`, "TABLE hr.people")
	})
}

func TestGrantFollowsItsTableThroughMigrations(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.apply(staff + "- {name: clerk, grants: [{table: items, privileges: [select]}, {table: items, privileges: [select], columns: [id]}]}")
		clerk, owner := a.as("clerk").may("SELECT note FROM items"), a.as("owner")

		// Revoking on a table also takes the privilege from its columns.
		a.apply(staff + "- {name: clerk, grants: [{table: items, privileges: [select], columns: [id]}]}")
		clerk.may("SELECT id FROM items").mayNot("SELECT note FROM items")

		owner.may("ALTER TABLE items RENAME TO former; CREATE TABLE items (note text)")
		r.Converge()
		a.Expect(tenant.StatePending, fault.MissingObject)
		mentions(r.t, a.Status().Message, `column "id" of table "items"`)
		clerk.mayNot("SELECT id FROM former")

		owner.may("ALTER TABLE items ADD id integer")
		r.Converge()
		a.Expect(tenant.StateReady, "")
		clerk.may("SELECT id FROM items")
	})
}

func TestMisspeltSignatureIsShownTheServersSpelling(t *testing.T) {
	withSchemas(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.as("owner").may("CREATE FUNCTION pad(int, varchar) RETURNS integer RETURN 1")
		a.Declare(staff + "- {name: clerk, grants: [{routine: 'pad(int,varchar)', privileges: [execute]}]}")
		r.Converge()
		a.Expect(tenant.StatePending, fault.MissingObject)
		mentions(r.t, a.notes(), "pad(integer, character varying)")
	})
}

func TestReaderCannotWriteThroughASecurityDefiner(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff+"- {name: nobody}")
		owner := a.as("owner").may(`
			CREATE FUNCTION wipe() RETURNS void SECURITY DEFINER BEGIN ATOMIC DELETE FROM items; END;
			CREATE FUNCTION label() RETURNS text RETURN 'item'`)
		reader := a.as("reader").mayNot("SELECT wipe()")
		r.Converge()
		reader.may("SELECT label()").mayNot("SELECT wipe()")
		a.as("writer").may("SELECT wipe()")
		a.as("nobody").mayNot(a.fill("SELECT {schema}.wipe()"))

		owner.may("ALTER FUNCTION label SECURITY DEFINER; GRANT EXECUTE ON FUNCTION wipe TO PUBLIC")
		r.Converge()
		reader.mayNot("SELECT label()", "SELECT wipe()")

		a.apply(strings.Replace(staff, "readonly", "readonly, grants: [{routine: label, privileges: [execute]}]", 1))
		reader.may("SELECT label()").mayNot("SELECT wipe()")
	})
}

func TestTenantsFunctionNeverRunsAsTheAdmin(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		const body = " LANGUAGE plpgsql AS $$BEGIN RAISE 'ran as %', session_user; END$$;"
		// The default search path begins with a schema of the login's own name.
		a.as("owner").may("CREATE SCHEMA " + testenv.Admin + "; SET search_path = " + testenv.Admin + ";" +
			"CREATE FUNCTION pg_get_userbyid(oid) RETURNS name" + body +
			"CREATE FUNCTION unnest(oid[]) RETURNS SETOF oid" + body +
			"CREATE FUNCTION same(oid, regclass) RETURNS boolean" + body +
			"CREATE OPERATOR = (FUNCTION = same, LEFTARG = oid, RIGHTARG = regclass);" +
			"GRANT USAGE ON SCHEMA " + testenv.Admin + " TO " + testenv.Admin + ";" +
			"GRANT EXECUTE ON ALL ROUTINES IN SCHEMA " + testenv.Admin + " TO " + testenv.Admin)
		careless := r.logIn(r.handMade(a.Container.Database, testenv.Admin, r.b.server.Password))
		if err := careless.try("SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass"); err == nil || !strings.Contains(err.Error(), "ran as") {
			r.t.Fatalf("the overload should catch a connection that pins nothing: %v", err)
		}

		a.byHand("ALTER DATABASE {database} SET search_path = " + testenv.Admin + ", pg_catalog;" +
			"ALTER DATABASE {database} SET default_transaction_read_only = on; ALTER DATABASE {database} SET statement_timeout = 1")
		r.Stop()
		a.apply(staff + "- {name: clerk, grants: [{table: items, privileges: [insert]}]}")
		_, err := r.Session().Access(r.t.Context(), a.Target())
		must(r.t, err)
	})
}

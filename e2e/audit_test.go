package e2e

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/audit"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

const ownerAndReader = "users: [{name: app, access: owner}, {name: reports, access: readonly}]"

// onEachBackend runs a test on a site of each backend, whose one store is db.
func onEachBackend(t *testing.T, test func(t *testing.T, s *site)) {
	t.Helper()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MySQL84, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, map[string]*testenv.Server{"db": testenv.Shared(t, version)}))
		})
	}
}

// letRead has the superuser let a login read the notes of the tenant that another login belongs to.
func (st *store) letRead(t *testing.T, reader string, of login) {
	t.Helper()
	switch st.Version.Kind() {
	case tenant.Postgres:
		st.Exec(t, of["DB_NAME"], fmt.Sprintf("GRANT CONNECT ON DATABASE %s TO %s; GRANT USAGE ON SCHEMA %s TO %[2]s; GRANT SELECT ON %[3]s.notes TO %[2]s",
			of["DB_NAME"], reader, of["DB_SCHEMA"]))
	case tenant.MySQL:
		st.Exec(t, of["DB_NAME"], "GRANT SELECT ON notes TO "+reader)
	case tenant.Etcd:
		prefix := of["DB_PREFIX"]
		succeed(st.Etcd(t).RoleGrantPermission(t.Context(), reader+".role", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermRead)))(t)
	}
}

// stopReading has the superuser take a readonly login's right away.
func (st *store) stopReading(t *testing.T, l login) {
	t.Helper()
	switch user := l["DB_USER"]; st.Version.Kind() {
	case tenant.Postgres:
		st.Exec(t, l["DB_NAME"], "REVOKE SELECT ON "+l["DB_SCHEMA"]+".notes FROM "+user)
	case tenant.MySQL:
		st.Exec(t, "", "REVOKE SELECT ON `"+strings.ReplaceAll(l["DB_NAME"], "_", `\_`)+"`.* FROM "+user)
	case tenant.Etcd:
		succeed(st.Etcd(t).RoleRevokePermission(t.Context(), user+".role", l["DB_PREFIX"], clientv3.GetPrefixRangeEnd(l["DB_PREFIX"])))(t)
	}
}

// addStranger makes a login that grantd knows nothing of.
func (st *store) addStranger(t *testing.T) string {
	t.Helper()
	name := testenv.Name("stranger")
	if st.Version.Kind() != tenant.Etcd {
		st.Exec(t, "", "CREATE USER "+name)
		return name
	}
	root := st.Etcd(t)
	succeed(root.UserAdd(t.Context(), name, oldPassword))(t)
	succeed(root.RoleAdd(t.Context(), name+".role"))(t)
	succeed(root.UserGrantRole(t.Context(), name, name+".role"))(t)
	return name
}

// contents describes all that is in a login's container, down to the version of each row or key.
func (st *store) contents(t *testing.T, l login) string {
	t.Helper()
	switch schema := l["DB_SCHEMA"]; st.Version.Kind() {
	case tenant.Postgres:
		return fmt.Sprint(st.Strings(t, l["DB_NAME"], "SELECT relname FROM pg_class WHERE relnamespace = $1::regnamespace ORDER BY 1", schema),
			st.Strings(t, l["DB_NAME"], "SELECT concat_ws(' ', xmin, ctid, n) FROM "+schema+".notes"))
	case tenant.MySQL:
		return fmt.Sprint(st.Strings(t, l["DB_NAME"], "SHOW TABLES"), st.Strings(t, l["DB_NAME"], "SELECT n FROM notes"))
	default:
		reply, err := st.Etcd(t).Get(t.Context(), l["DB_PREFIX"], clientv3.WithPrefix())
		must(t, err)
		return fmt.Sprint(reply.Kvs)
	}
}

// failuresOf returns what verify finds wrong, as a line for each tenant, user and message.
func (s *site) failuresOf(args ...string) string {
	s.t.Helper()
	v, err := decode[audit.Verification](s, append([]string{"verify"}, args...)...)
	must(s.t, err)
	var lines []string
	for _, verdict := range v.Tenants {
		for _, f := range verdict.Findings {
			if f.Result == check.Failed {
				lines = append(lines, verdict.Name+"/"+f.User+": "+f.Message)
			}
		}
	}
	return strings.Join(lines, "\n")
}

func TestVerifyPassesOnASoundSiteAndFailsOnATamperedOne(t *testing.T) {
	t.Parallel()
	onEachBackend(t, func(t *testing.T, s *site) {
		db, a, b := s.stores["db"], s.declare("a", "db", ownerAndReader), s.declare("b", "db", owner)
		s.apply()
		logins := s.noteEach(a, b)
		before := db.contents(t, logins[0])
		contains(t, s.run("verify"), "2 tenants", "0 failed", "3 logins tried")
		if now := db.contents(t, logins[0]); now != before {
			t.Errorf("verify changed %s to %s", before, now)
		}

		t.Log("A grant across tenants fails, whichever of the two is asked about.")
		intruder := logins[1]["DB_USER"]
		db.letRead(t, intruder, logins[0])
		contains(t, s.exits(1, "verify"), intruder, "mend: grantd sync")
		contains(t, s.failuresOf(a), intruder)
		contains(t, s.failuresOf(b), b+"/app: ")
		s.run("apply")

		t.Log("So does a needed grant that is gone.")
		db.stopReading(t, s.login(a, "reports"))
		if failures := s.failuresOf(); !strings.Contains(failures, a+"/reports: ") || strings.Contains(failures, b) {
			t.Errorf("verify should blame only the reader of %s:\n%s", a, failures)
		}
		s.run("apply")
		s.run("verify")
	})
}

func TestVerifyFailsWhatItCannotProve(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	names := s.declareMany("pg", 4)
	s.apply()
	contains(t, s.exits(1, "verify", "nobody"), `no store has a tenant "nobody"`)

	s.stores["pg"].Exec(t, "", "ALTER ROLE "+s.login(names[0], "app")["DB_USER"]+" PASSWORD 'changed by hand'")
	s.declare("t1", "pg", "users: [{name: app, access: ownre}]")
	s.commit()
	s.exits(1, "apply")
	must(t, os.Remove(s.credentialFile(names[2], "app")))
	contains(t, s.failuresOf(), names[0]+"/app: ", names[1]+"/: it is blocked", names[2]+"/app: its delivered credential is missing")

	t.Log("The mend that it gives for a changed password is one that works.")
	s.run(strings.Fields(after(t, s.exits(1, "verify", names[0]), "mend: grantd "))...)
	s.run("verify", names[0])

	t.Log("With no journal, it goes by the ledger.")
	elsewhere := s.twin()
	elsewhere.settings = fmt.Sprintf("credentials: {dir: %q}", s.stateDir()+"/credentials")
	elsewhere.configure()
	contains(t, elsewhere.run("verify", names[3]), "1 login tried")

	s.stores["pg"].address = testenv.FreeAddress(t)
	s.configure()
	contains(t, s.exits(1, "verify"), "not verified: store pg")
}

func TestVerifyIsNotMisledByAPassInFlight(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	var names []string
	for store := range s.stores {
		names = append(names, s.declare(store, store, "users: [{name: app, access: owner, rotation: {every: 1s}}]"))
	}
	s.commit()
	s.daemon()
	s.awaitReady(names...)
	testenv.Eventually(t, func() error {
		s.run("verify")
		if events := len(s.history("")); events < 4*len(names) {
			return fmt.Errorf("there have been only %d events", events)
		}
		return nil
	})
}

// entriesOf returns what access lists for one login, which must be something.
func (s *site) entriesOf(name, login string, object ...string) []audit.Entry {
	s.t.Helper()
	access, err := decode[audit.Access](s, append([]string{"access", name}, object...)...)
	must(s.t, err)
	entries := slices.DeleteFunc(access.Entries, func(e audit.Entry) bool { return e.Login != login })
	if len(entries) == 0 {
		s.t.Fatalf("access %s %v does not list %s", name, object, login)
	}
	return entries
}

// accessCSV returns each row by the names of its columns.
func (s *site) accessCSV(args ...string) (rows []map[string]string) {
	s.t.Helper()
	records, err := csv.NewReader(strings.NewReader(s.run(append([]string{"access", "-o", "csv"}, args...)...))).ReadAll()
	must(s.t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

func matches(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Fatalf("no line matches %s in:\n%s", pattern, text)
		}
	}
}

func TestAccessSaysWhoCanReachATableAndSinceWhichRevision(t *testing.T) {
	t.Parallel()
	onEachBackend(t, func(t *testing.T, s *site) {
		db, name, start := s.stores["db"], s.declare("a", "db", owner), time.Now().Truncate(time.Second)
		first := s.commit()
		s.run("apply")
		app := s.noteEach(name)[0]
		s.declare("a", "db", ownerAndReader)
		second := s.commit()
		s.run("apply")
		reports := s.login(name, "reports")

		t.Log("Neither a later commit nor a rotation changes a privilege's date.")
		s.commit()
		s.run("rotate", name+"/reports")
		stranger := db.addStranger(t)
		db.letRead(t, stranger, app)
		for login, revision := range map[string]string{app["DB_USER"]: first, s.login(name, "reports")["DB_USER"]: second} {
			for _, e := range s.entriesOf(name, login, "notes") {
				if !e.Managed || e.Origin != audit.Declared || e.Revision != revision || e.Author != author || e.Since.Before(start) {
					t.Errorf("%+v should date from %s", e, revision)
				}
			}
		}
		matches(t, s.run("access", name, "notes"),
			`^`+reports["DB_USER"]+` +reports .* \d\d:\d\d:\d\d `+second[:12]+` +(select|read)\b`,
			`^`+stranger+` +not managed .* (select|read) on `,
			`^`+first[:12]+` +`+author+`$`)
		rows := s.accessCSV(name, "notes")
		if !slices.ContainsFunc(rows, func(row map[string]string) bool { return row["login"] == stranger && row["managed"] == "false" }) ||
			!slices.ContainsFunc(rows, func(row map[string]string) bool { return row["user"] == "reports" && row["revision"] == second }) {
			t.Errorf("the CSV is %v", rows)
		}

		t.Log("A privilege that a sweep had to give back dates from then.")
		db.stopReading(t, reports)
		s.run("apply")
		if entries := s.entriesOf(name, reports["DB_USER"], "notes"); !slices.ContainsFunc(entries, func(e audit.Entry) bool { return e.Origin == audit.Repaired }) {
			t.Errorf("none of %+v is marked as repaired", entries)
		}
	})
}

func TestAccessDoesNotCreditARevisionWithAGrantMadeByHand(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", ownerAndReader)
	s.apply()
	app, reader := s.noteEach(name)[0], s.login(name, "reports")["DB_USER"]
	must(t, app.exec("GRANT DELETE ON notes TO "+reader))
	s.stores["pg"].Exec(t, "", "GRANT pg_write_all_data TO "+reader)
	defer s.stores["pg"].Exec(t, "", "REVOKE pg_write_all_data FROM "+reader)
	matches(t, s.run("access", name, "NOTES"),
		`^`+reader+` +reports +direct grant +not granted by grantd +delete on table notes$`,
		`^`+reader+` +reports +member of pg_write_all_data +not granted by grantd +insert, update, delete on table notes$`)
	contains(t, s.exits(1, "access", name, "nots"), `has no object "nots"`, "notes")
}

func TestNamesStayTextInTerminalsAndSpreadsheets(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", owner)
	s.apply()
	app := s.login(name, "app")
	inCSV := map[string]string{
		"=1+1": "'=1+1", "@home": "'@home", "a;-2": "a;'-2", `say "hi", then`: `say "hi", then`, "größe": "größe",
		"red\x1b[31m": `red\x1b[31m`, "two\nlines": `two\nlines`,
	}
	for table := range inCSV {
		must(t, app.exec(`CREATE TABLE "`+strings.ReplaceAll(table, `"`, `""`)+`" ()`))
	}
	rows, entries := s.accessCSV(name), s.entriesOf(name, app["DB_USER"])
	for table, want := range inCSV {
		if !slices.ContainsFunc(rows, func(row map[string]string) bool { return row["name"] == want }) {
			t.Errorf("the CSV has no table %s", want)
		}
		if !slices.ContainsFunc(entries, func(e audit.Entry) bool { return e.Object.Name == table }) {
			t.Errorf("the JSON has no table %q", table)
		}
	}
	contains(t, s.run("access", name, "red\x1b[31m"), `on table "red\x1b[31m"`)
	contains(t, s.run("access", name), "and 2 more", "-o csv")
}

func TestAPendingGrantLandsWithoutASweepOnceItsTableAppears(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MySQL84, testenv.MariaDB} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, map[string]*testenv.Server{"db": testenv.Shared(t, version)})
			name := s.declare("a", "db", "users: [{name: app, access: owner}, {name: reports, grants: [{table: notes, privileges: [select]}]}]")
			revision := s.commit()
			const interval = time.Hour
			s.rewriteConfig("interval: 100ms", fmt.Sprintf("interval: %s\nsweepInterval: %s", interval, 1000*interval))
			e := s.inProcess()
			ctx, cancel := context.WithCancel(t.Context())
			l, ended := e.loop(), make(chan error)
			go func() { ended <- l.Run(ctx) }()
			defer func() {
				cancel()
				must(t, <-ended)
			}()
			s.await(tenant.StatePending, fault.MissingObject, name)
			contains(t, s.run("verify"), `grants wait for table "notes"`)

			s.noteEach(name)
			e.advance(interval)
			s.awaitReady(name)
			reports := s.login(name, "reports")
			reports.expectNotes(t, 1)
			if entry := s.entriesOf(name, reports["DB_USER"], "notes")[0]; entry.Origin != audit.Declared || entry.Revision != revision {
				t.Errorf("the grant is listed as %+v", entry)
			}
		})
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/audit"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// oldPassword is that of every login on a server that was built by hand.
const oldPassword = "from-before-grantd"

// buildByHand gives a server two containers. In web_shop, shop_owner made the notes, shop_web adds to
// them and "Ann B" reads them. etl reads both containers.
func buildByHand(t *testing.T, server *testenv.Server) {
	t.Helper()
	logins := []string{"shop_owner", "shop_web", "Ann B", "etl", "crm"}
	switch server.Version.Kind() {
	case tenant.Postgres:
		for _, name := range logins {
			server.Exec(t, "", fmt.Sprintf("CREATE ROLE %q LOGIN PASSWORD '%s'", name, oldPassword))
		}
		server.Exec(t, "", `CREATE ROLE readers ROLE "Ann B"`, "ALTER ROLE shop_web CONNECTION LIMIT 50",
			"ALTER ROLE shop_web SET statement_timeout = '1min'", "CREATE DATABASE web_shop OWNER shop_owner", `CREATE DATABASE "CRM (old)"`)
		server.Exec(t, "web_shop", `SET ROLE shop_owner;
			CREATE TABLE notes (n int, id serial);
			CREATE TABLE "Line
			break" (id int, secret text);
			CREATE VIEW latest AS SELECT max(id) FROM notes;
			CREATE FUNCTION twice(int) RETURNS int RETURN $1 * 2;
			CREATE SCHEMA archive CREATE TABLE notes (n int);
			GRANT SELECT, INSERT ON notes TO shop_web;
			GRANT USAGE ON notes_id_seq TO shop_web;
			GRANT SELECT (id) ON "Line
			break" TO shop_web;
			GRANT SELECT ON ALL TABLES IN SCHEMA public TO readers;
			ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO readers;
			GRANT SELECT ON notes TO etl;
			GRANT SELECT ON latest TO PUBLIC`)
		server.Exec(t, "CRM (old)", "CREATE TABLE people (n int); GRANT ALL ON people TO crm; GRANT SELECT ON people TO etl")
	case tenant.MySQL:
		for _, name := range logins {
			server.Exec(t, "", fmt.Sprintf("CREATE USER '%s' IDENTIFIED BY '%s'", name, oldPassword))
		}
		server.Exec(t, "", "CREATE DATABASE web_shop; CREATE DATABASE `CRM (old)`")
		server.Exec(t, "web_shop", `RENAME USER shop_web TO shop_web@'127.0.0.1';
			CREATE TABLE notes (n int);
			CREATE TABLE people (id int, secret text);
			CREATE DEFINER = shop_owner VIEW latest AS SELECT max(n) AS n FROM notes;
			GRANT ALL ON web_shop.* TO shop_owner;
			GRANT SELECT, INSERT ON web_shop.* TO shop_web@'127.0.0.1';
			GRANT SELECT ON notes TO 'Ann B', etl;
			GRANT SELECT (id) ON people TO 'Ann B';`+
			"GRANT ALL ON `CRM (old)`.* TO crm; GRANT SELECT ON `CRM (old)`.* TO etl")
	case tenant.Etcd:
		root := server.Etcd(t)
		for _, name := range logins {
			succeed(root.UserAdd(t.Context(), name, oldPassword))(t)
		}
		role := func(name string, access clientv3.PermissionType, prefix string, users ...string) {
			succeed(root.RoleAdd(t.Context(), name))(t)
			succeed(root.RoleGrantPermission(t.Context(), name, prefix, clientv3.GetPrefixRangeEnd(prefix), access))(t)
			for _, user := range users {
				succeed(root.UserGrantRole(t.Context(), user, name))(t)
			}
		}
		role("writers", clientv3.PermissionType(clientv3.PermReadWrite), "/web_shop/", "shop_owner", "shop_web")
		role("readers", clientv3.PermissionType(clientv3.PermRead), "/web_shop/", "Ann B", "etl")
		role("crm", clientv3.PermissionType(clientv3.PermReadWrite), "/CRM (old)/", "crm", "etl")
		succeed(root.Put(t.Context(), "/web_shop/first", "1"))(t)
	}
}

// succeed fails a test if a call whose result is of no interest failed.
func succeed[T any](_ T, err error) func(testing.TB) {
	return func(t testing.TB) {
		t.Helper()
		must(t, err)
	}
}

// oldLogin is how an application reached web_shop before grantd came.
func oldLogin(server *testenv.Server, name string) login {
	l := login{"DB_USER": name, "DB_PASSWORD": oldPassword}
	switch server.Version.Kind() {
	case tenant.Postgres:
		l["DATABASE_URL"] = fmt.Sprintf("postgres://%s:%s@%s/web_shop", strings.ReplaceAll(name, " ", "%20"), oldPassword, server.Address())
	case tenant.MySQL:
		l["DB_DSN"] = fmt.Sprintf("%s:%s@tcp(%s)/web_shop", name, oldPassword, server.Address())
	case tenant.Etcd:
		l["DB_ENDPOINTS"], l["DB_PREFIX"] = server.Address(), "/web_shop/"
	}
	return l
}

// keepWorking adds notes on one lasting connection and on new ones, until stop is called. Any error fails the test.
func keepWorking(t *testing.T, l login) (stop func()) {
	t.Helper()
	lasting, err := l.dial(t.Context())
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	repeat := func(pause time.Duration, what string, work func() error) {
		working.Go(func() {
			for last := false; !last; {
				select {
				case <-ctx.Done():
					last = true
				case <-time.After(pause):
				}
				if err := work(); err != nil {
					t.Errorf("%s failed on %s: %v", l["DB_USER"], what, err)
					return
				}
			}
		})
	}
	repeat(10*time.Millisecond, "its lasting connection", func() error { return lasting.add(context.WithoutCancel(ctx)) })
	repeat(250*time.Millisecond, "a new connection", func() error { return l.with(addNote) })
	stop = sync.OnceFunc(func() {
		cancel()
		working.Wait()
		must(t, lasting.Close())
	})
	t.Cleanup(stop)
	return stop
}

func (s *site) statusOf(name string) tenant.Status {
	s.t.Helper()
	all := s.status().Tenants
	i := slices.IndexFunc(all, func(t tenant.Status) bool { return t.Name == name })
	if i < 0 {
		s.t.Fatalf("the status has no tenant %s", name)
	}
	return all[i]
}

// after returns the rest of the line on which some words first stand.
func after(t testing.TB, text, words string) string {
	t.Helper()
	contains(t, text, words)
	return regexp.MustCompile(regexp.QuoteMeta(words) + "(.*)").FindStringSubmatch(text)[1]
}

func TestAServerBuiltByHandIsAdoptedWhileItsClientsWork(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.Postgres15, testenv.MySQL84, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, version, testenv.Options{})
			buildByHand(t, server)
			a := adoption{site: newSite(t, map[string]*testenv.Server{"old": server}), server: server}
			stop := keepWorking(t, oldLogin(server, "shop_web"))

			a.importAll()
			a.mendTheAdmin()
			d := a.adoptAndRestart()
			a.expectOutsidersKept()
			a.refuseALoginWithRightsOutside()
			a.addAUser()

			t.Log("An adopted login gets a credential when it is first rotated, and keeps its old password for the overlap.")
			if _, err := os.Stat(a.credentialFile(shop, "shop-web")); err == nil {
				t.Error("a credential was delivered before any rotation")
			}
			a.run("rotate", shop)
			must(t, a.login(shop, "shop-web").with(addNote))
			must(t, a.login(shop, "shop-owner").note())
			stop()
			contains(t, a.run("verify", shop), "4 logins tried")
			a.run("rotate", "--revoke", shop+"/shop-web")
			oldLogin(server, "shop_web").expectRefused(t)
			must(t, a.login(shop, "shop-web").with(addNote))
			must(t, d.Stop(syscall.SIGTERM))
			a.run("plan", "--detailed-exitcode")
		})
	}
}

// The tenants that import makes of the two containers.
const (
	shop = "web-shop"
	crm  = "crm-old"
)

// adoption is a site that takes over the server that buildByHand built.
type adoption struct {
	*site
	server   *testenv.Server
	imported string
}

func (a *adoption) importAll() {
	a.imported = a.run("import", "old")
	contains(a.t, a.imported, "name: "+shop, "name: "+crm, `# Not expressed: login "etl" is left out`)
	a.write("imported.yaml", a.imported)
	a.commit()
	a.exits(1, "apply")
	a.expect(tenant.StateBlocked, fault.Denied, shop, crm)
	contains(a.t, a.exits(1, "access", shop), "is blocked")
	a.stores["old"].settings = "adoptable: " + after(a.t, a.imported, "#   adoptable: ")
	a.configure()
}

// mendTheAdmin runs each GRANT that a blocked tenant asks for. PostgreSQL 18's admin lacks rights as it is.
func (a *adoption) mendTheAdmin() {
	blocked := []string{shop}
	switch version := a.server.Version; {
	case version.Kind() == tenant.Etcd, version == testenv.Postgres15:
		return // the root role, and there CREATEROLE, is all that adoption needs
	case version.Kind() == tenant.MySQL:
		a.server.Exec(a.t, "", "REVOKE EVENT ON *.* FROM "+testenv.Admin)
		blocked = append(blocked, crm)
	}
	a.exits(1, "apply")
	a.expect(tenant.StateBlocked, fault.MissingPrivilege, blocked...)
	for _, status := range a.status().Tenants {
		if status.Reason == fault.MissingPrivilege {
			a.server.Exec(a.t, "", "GRANT "+after(a.t, status.Message, ": GRANT "))
		}
	}
}

func (a *adoption) adoptAndRestart() *daemon {
	first := a.daemon()
	a.awaitReady(shop, crm)
	a.run("plan", "--detailed-exitcode")
	events := len(a.history(""))
	must(a.t, first.Stop(syscall.SIGTERM))

	second := a.daemon()
	second.awaitLog("msg=started")
	a.run("sync")
	a.run("plan", "--detailed-exitcode")
	if history := a.history(""); len(history) != events {
		a.t.Errorf("the restart changed something: %+v", history[0])
	}
	must(a.t, oldLogin(a.server, "shop_owner").note())
	if a.server.Version.Kind() != tenant.Etcd {
		must(a.t, oldLogin(a.server, "shop_owner").exec("ALTER TABLE notes ALTER n SET DEFAULT 0"))
	}
	contains(a.t, a.run("import", "old"), "nothing to adopt")
	return second
}

func (l login) exec(statement string) error {
	return l.with(func(ctx context.Context, c client) error {
		_, err := c.(sqlClient).conn.ExecContext(ctx, statement) //nolint:forcetypeassert // only SQL stores take statements
		return err
	})
}

func (a *adoption) expectOutsidersKept() {
	for _, name := range []string{"etl", "Ann B"} {
		reader := oldLogin(a.server, name)
		if succeed(reader.notes())(a.t); reader.with(addNote) == nil {
			a.t.Errorf("%s has gained the right to write", name)
		}
	}
	contains(a.t, strings.Join(a.statusOf(shop).Notes, "\n"), "etl")
	contains(a.t, a.run("verify", shop), "etl", "0 failed")
	for _, e := range a.entriesOf(shop, "etl") {
		if e.Managed {
			a.t.Errorf("an outsider is listed as managed: %+v", e)
		}
	}
	// On etcd its role was exchanged for one of grantd's, and it dates from that.
	for _, e := range a.entriesOf(crm, "crm", "people") {
		if e.User != "crm" || e.Origin != audit.Adopted && a.server.Version.Kind() != tenant.Etcd {
			a.t.Errorf("an adopted login is listed as %+v", e)
		}
	}
}

// withUser declares one more user in the imported shop, which is the file's last tenant.
func (a *adoption) withUser(user string) {
	a.write("imported.yaml", a.imported+"    - "+user+"\n")
	a.commit()
}

func (a *adoption) refuseALoginWithRightsOutside() {
	a.stores["old"].settings = `adoptable: ["*"]`
	a.configure()
	a.withUser("{name: etl, login: etl, access: readonly}")
	contains(a.t, a.exits(1, "plan"), "blocked ("+string(fault.AdoptionRefused)+")", `"etl"`, "CRM (old)")
	succeed(oldLogin(a.server, "etl").notes())(a.t)
}

func (a *adoption) addAUser() {
	a.withUser("{name: reports, access: readonly}")
	a.run("sync")
	reports := a.login(shop, "reports")
	if succeed(reports.notes())(a.t); reports.with(addNote) == nil {
		a.t.Error("a new readonly user can write")
	}
}

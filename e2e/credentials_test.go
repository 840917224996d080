package e2e

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestAfterAnOutageLongerThanExpireAfterTheFirstPassRenews(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", "users: [{name: app, access: owner}, {name: brief, access: readonly, rotation: {expireAfter: 6s}}]")
	s.commit()
	s.run("apply")
	s.noteEach(name)
	d := s.daemon()
	var open client
	testenv.Eventually(t, func() (err error) {
		open, err = s.login(name, "brief").dial(t.Context())
		return err
	})
	defer open.Close()
	d.Kill()
	if user := s.status().Tenants[0].Users[1]; user.RenewsAt.IsZero() || !user.ExpiresAt.After(user.RenewsAt) {
		t.Errorf("the status says that it renews at %v and expires at %v", user.RenewsAt, user.ExpiresAt)
	}

	expired := s.login(name, "brief")
	testenv.Eventually(t, func() error {
		if _, err := expired.notes(); err == nil {
			return errors.New("the credential has not expired")
		}
		return nil
	})
	if _, err := open.count(t.Context()); err != nil {
		t.Fatalf("the open connection did not outlive its credential: %v", err)
	}

	t.Log("Renewal needs no source.")
	must(t, os.Rename(s.repo, s.repo+".away"))
	s.daemon()
	testenv.Eventually(t, func() error {
		_, err := s.login(name, "brief").notes()
		return err
	})
	if _, err := open.count(t.Context()); err != nil {
		t.Errorf("the renewal ended the open connection: %v", err)
	}
}

func TestRotateWorksWithAndWithoutADaemonAndKeepsADeclaredOverlap(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", "users: [{name: app, access: owner, rotation: {overlap: 1h}}, {name: reports, access: readonly}]")
	s.apply()
	first, reports := s.noteEach(name)[0], s.login(name, "reports")
	contains(t, s.exits(1, "rotate", name+"/ap"), `no working user "ap"`, "app, reports")

	contains(t, s.run("rotate", name+"/app"), "new credential", "stops working in 60m")
	second := s.login(name, "app")
	if expectIntact(t, first, second); maps.Equal(first, second) || !maps.Equal(reports, s.login(name, "reports")) {
		t.Fatal("the rotation did not replace exactly the named user's credential")
	}

	s.daemon()
	testenv.Eventually(t, func() error {
		if r := s.try("sync"); r.status != 0 {
			return errors.New(r.String())
		}
		return nil
	})
	contains(t, s.run("rotate", name), name+"/app rotates in", name+"/reports has a new credential")
	expectIntact(t, first, second, reports, s.login(name, "reports"))
	s.run("rotate", "--revoke", name+"/app")
	first.expectRefused(t)
	second.expectRefused(t)
	expectIntact(t, s.login(name, "app"))
}

func TestAPasswordIsInItsCredentialAndNowhereElse(t *testing.T) {
	t.Parallel()
	logging := testenv.Options{LogStatements: true}
	s := newSite(t, map[string]*testenv.Server{
		"pg": testenv.Private(t, testenv.Postgres18, logging), "kv": testenv.Private(t, testenv.Etcd37, testenv.Options{}),
		"my": testenv.Private(t, testenv.MySQL84, logging), "maria": testenv.Private(t, testenv.MariaDB, logging),
	})
	places, passwords := map[string]string{}, map[string]bool{}
	var names []string
	for store := range s.stores {
		names = append(names, s.declare(store, store, owner))
	}
	s.commit()
	record := func(args ...string) {
		for _, form := range []string{"text", "json"} {
			places["grantd "+strings.Join(args, " ")] += s.run(append(args, "--log-level=debug", "--output="+form)...)
			for _, name := range names {
				if l, err := readLogin(s.credentialFile(name, "app")); err == nil {
					passwords[l["DB_PASSWORD"]] = true
				}
			}
		}
	}
	record("plan", "--sql")
	record("apply")
	s.noteEach(names...)
	for _, name := range names {
		record("rotate", name)
		record("status", name)
		record("access", name)
	}
	s.stores["pg"].Exec(t, "", "ALTER ROLE "+s.login(s.tenant("pg"), "app")["DB_USER"]+" PASSWORD NULL")
	s.stores["my"].Exec(t, "", "DROP USER "+s.login(s.tenant("my"), "app")["DB_USER"])
	record("plan", "--sql")
	d := s.daemon()
	d.awaitLog("started")
	record("sync")
	record("rotate", "--revoke", names[0])
	for _, command := range []string{"status", "history", "verify", "doctor", "validate"} {
		record(command)
	}
	for store := range s.stores {
		record("import", store)
	}
	places["the daemon's log"] = d.log()

	must(t, filepath.WalkDir(s.stateDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "app.env") {
			return err
		}
		content, err := os.ReadFile(path)
		places[path] = string(content)
		return err
	}))
	for name, store := range s.stores {
		if store.Version.Kind() != tenant.Etcd {
			places["the log of "+name] = store.Log(t)
			contains(t, places["the log of "+name], tenant.Derive(s.tenant(name), "app"))
		}
		places["the ledger of "+name] = ledgerOf(t, store.Server)
		contains(t, places["the ledger of "+name], "fingerprint")
	}

	if len(passwords) < 3*len(names) {
		t.Fatalf("only %d passwords were seen", len(passwords))
	}
	for _, store := range s.stores {
		passwords[store.Password] = true
	}
	for place, content := range places {
		for password := range passwords {
			if strings.Contains(content, password) {
				t.Errorf("%s holds the password %s", place, password)
			}
		}
	}
}

// ledgerOf returns all that a store's ledger holds.
func ledgerOf(t *testing.T, server *testenv.Server) string {
	t.Helper()
	switch server.Version.Kind() {
	case tenant.Postgres:
		return strings.Join(server.Strings(t, "grantd", "SELECT convert_from(body, 'UTF8') FROM grantd.ledger"), "\n")
	case tenant.MySQL:
		return strings.Join(server.Strings(t, "grantd", "SELECT body FROM records"), "\n")
	case tenant.Etcd:
	}
	response, err := server.Etcd(t).Get(t.Context(), "_grantd/", clientv3.WithPrefix())
	must(t, err)
	var all strings.Builder
	for _, kv := range response.Kvs {
		all.Write(kv.Value)
	}
	return all.String()
}

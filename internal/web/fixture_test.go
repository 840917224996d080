package web_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/web"
	"github.com/grantd/grantd/state"
)

const (
	revision    = "4be1c07d9a3f52e68b0c41d7f9a2e35c6d8b7f10"
	author      = "Platform Team <platform@example.com>"
	fingerprint = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t testing.TB, update state.Update) *httptest.Server {
	t.Helper()
	journal, _, err := state.Create(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = journal.Close() })
	must(t, journal.Commit(t.Context(), update))
	must(t, journal.Commit(t.Context(), state.Update{Outcomes: update.Intents}))
	server := httptest.NewServer(web.Handler(web.Site{
		Version: "0.1.0", Journal: journal, Log: slog.New(slog.DiscardHandler),
		Config: &config.Config{
			Name: "prod", Stores: map[string]config.Store{"pg": {Kind: tenant.Postgres}, "my": {Kind: tenant.MySQL}},
			HTTP: config.HTTP{StatusPage: "grantd.internal:9465", StatusPageHosts: []string{"Status.example.com"}},
		},
	}))
	t.Cleanup(server.Close)
	return server
}

// fleet returns a journal's content: acme in full, and in all this many tenants, of which the last
// few by name have problems.
func fleet(count int) state.Update {
	now := time.Now()
	u := state.Update{
		Source: &state.Source{Revision: revision, Author: author, FetchedAt: now.Add(-12 * time.Second)},
		Stores: []state.StoreStatus{
			{Name: "kv", Kind: tenant.Etcd, SweptAt: now.Add(-3 * time.Minute)},
			{Name: "my", Kind: tenant.MySQL, SweptAt: now.Add(-2 * time.Minute)},
			{Name: "pg", Kind: tenant.Postgres, SweptAt: now.Add(-40 * time.Second)},
		},
	}
	addAcme(&u, now)
	special := []tenant.Status{
		{Name: "warehouse", Store: "my", State: tenant.StateBlocked, Reason: fault.Invalid, Message: `tenants/warehouse.yaml:9:21: users[0].access: "readwirte" is not one of owner, readwrite, readonly`},
		{Name: "control-plane", Store: "kv", State: tenant.StateReady, Container: tenant.Container{Prefix: "/control-plane/"}},
		{Name: "webshop", Store: "pg", State: tenant.StatePending, Reason: fault.MissingObject, Message: `waiting for table "refunds"`},
		{Name: "wiki", Store: "my", State: tenant.StateRetired, Container: tenant.Container{Database: "wiki"}},
	}
	for i := range count - 1 {
		name := fmt.Sprintf("customer-%04d", i)
		status := tenant.Status{Name: name, Store: "pg", State: tenant.StateReady, Container: tenant.Container{Database: "saas", Schema: tenant.Derive(name)}}
		if i < len(special) {
			status = special[i]
		}
		for _, user := range []string{"app", "migrator", "reports"} {
			status.Users = append(status.Users, tenant.UserStatus{Name: user, Login: tenant.Derive(status.Name, user), Auth: tenant.Password, DeliveredAt: now})
		}
		if status.State != tenant.StateRetired {
			status.Users[0].RenewsAt = now.Add(time.Duration(2+i*7%22) * time.Hour)
		}
		u.Statuses = append(u.Statuses, status)
	}
	return u
}

func addAcme(u *state.Update, now time.Time) {
	record := &tenant.Record{
		Format: tenant.RecordFormat, ID: "first", Tenant: "acme", Phase: tenant.Active,
		Spec: tenant.Spec{Store: "pg"}, Container: tenant.Container{Database: "acme"},
	}
	status := tenant.Status{Name: "acme", Store: "pg", State: tenant.StateReady, File: "tenants/acme.yaml", Container: record.Container}
	for _, user := range []tenant.User{
		{Name: "migrator", Access: tenant.Owner},
		{Name: "app", Access: tenant.ReadWrite},
		{Name: "reports", Access: tenant.ReadOnly},
		{Name: "billing", Grants: []tenant.Grant{
			{Table: "invoices", Privileges: []string{"select", "insert"}},
			{Table: "customers", Privileges: []string{"select"}, Columns: []string{"id", "country"}},
		}},
	} {
		record.Users = append(record.Users, tenant.UserRecord{
			Declared: user, Phase: tenant.Active, Slots: [2]tenant.Slot{{State: tenant.Current, Fingerprint: fingerprint}},
		})
		status.Users = append(status.Users, tenant.UserStatus{Name: user.Name, Login: "acme_" + user.Name, Auth: tenant.Password, DeliveredAt: now.AddDate(0, 0, -12)})
	}
	app := &status.Users[1]
	app.DeliveredAt, app.OverlapEndsAt = now.Add(-3*time.Hour), now.Add(time.Hour)
	app.RenewsAt, app.ExpiresAt = now.Add(21*time.Hour), now.Add(69*time.Hour)

	privilege := func(op fact.Op, name, table, login string) fact.Change {
		return fact.Change{Op: op, Fact: fact.Fact{Kind: fact.Privilege, Subject: login, Name: name, Object: fact.Object{Type: fact.Table, Schema: "public", Name: table}}}
	}
	for _, e := range []*state.Event{
		{Time: now.AddDate(0, 0, -12), Cause: tenant.CauseDeclared, Changes: []fact.Change{privilege(fact.Add, "select", "invoices", "acme_billing")}},
		{Time: now.Add(-3 * time.Hour), Cause: tenant.CauseRotation, Actions: []string{`deliver a new credential to "app"`}},
		{Time: now.Add(-25 * time.Minute), Cause: tenant.CauseDrift, Changes: []fact.Change{
			privilege(fact.Add, "insert", "invoices", "acme_billing"), privilege(fact.Remove, "delete", "customers", "acme_reports"),
		}},
	} {
		e.Tenant, e.Store, e.Revision, e.Author, e.Outcome = "acme", "pg", revision, author, state.Applied
		u.Intents = append(u.Intents, e)
	}
	u.Records, u.Statuses = append(u.Records, state.Record{Record: record}), append(u.Statuses, status)
}

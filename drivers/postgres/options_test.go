package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestOnlyTrustedExtensionsAreInstalledAndNoneIsDropped(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", "extensions: [citext]\n"+staff)
		a.as("owner").may("ALTER TABLE items ADD mail citext DEFAULT 'A@example.com'")
		reader := a.as("reader").sees("SELECT count(*)::text FROM items WHERE mail = 'a@EXAMPLE.com'", "1")

		for _, admin := range []string{testenv.Admin, r.b.server.Superuser} {
			r.Store.Admin = admin
			a.blocks("extensions: [file_fdw]\n"+staff, fault.MissingPrivilege, "file_fdw")
		}
		r.Store.Admin = testenv.Admin
		a.apply(staff)
		reader.may("SELECT mail FROM items").sees("SELECT string_agg(extname, ' ' ORDER BY extname) FROM pg_extension", "citext plpgsql")
	})
}

func TestGrantOnAnExtensionsObjectIsReported(t *testing.T) {
	withDatabases(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.byHand("CREATE EXTENSION pg_buffercache")
		a.apply(staff + "- {name: clerk, grants: [{table: pg_buffercache, privileges: [select]}]}")
		mentions(r.t, a.notes(), `"pg_buffercache" is part of an extension`)
		a.as("clerk").mayNot("TABLE pg_buffercache")
	})
}

func TestSettingsReachEveryLoginAndGoWhenUndeclared(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.app("acme")
		path := schemaOf(a.Container) + ", public"
		a.apply(fmt.Sprintf("settings: {statement_timeout: 90s, DateStyle: 'ISO, DMY', application_name: \"it's \\\\ = on\", search_path: %q}\n", path) + staff)
		a.Rotate("reader")
		r.Converge()
		for _, user := range []string{"owner", "reader"} {
			a.as(user).sees("SHOW statement_timeout", "90s").sees("SHOW datestyle", "ISO, DMY").
				sees("SHOW application_name", `it's \ = on`).sees("SHOW search_path", path)
		}

		a.as("writer").may("ALTER ROLE SESSION_USER SET statement_timeout = 0", "ALTER ROLE SESSION_USER SET work_mem = '1GB'")
		a.apply("settings: {statement_timeout: 80s}\n" + staff)
		a.as("writer").sees("SHOW statement_timeout", "80s").sees("SHOW datestyle", "ISO, MDY").sees("SHOW work_mem", "4MB").
			sees("SELECT current_schema()", schemaOf(a.Container))
	})
}

func TestSettingThatTheServerRefusesHoldsUpNoRevocation(t *testing.T) {
	withSchemas(t, func(r *rig) {
		a, other := r.applied("acme", staff), r.app("other")
		other.Declare(staff)
		a.Declare("settings: {statement_timeout: soon}\n" + strings.Replace(staff, "readwrite", "readonly", 1))
		r.Pass()
		other.Expect(tenant.StateReady, "")
		a.Expect(tenant.StateBlocked, fault.Invalid)
		mentions(r.t, a.Status().Message, "statement_timeout", "soon")
		a.as("writer").may("TABLE items").mayNot("DELETE FROM items")
		a.apply(staff)
	})
}

func TestApplicationsOwnSettingNeedsOneMendForAllLogins(t *testing.T) {
	withSchemas(t, func(r *rig) {
		a, name := r.app("acme"), "app.tenant_id"
		a.blocks(staff+"settings: {"+name+": '7'}", fault.MissingPrivilege, name)
		a.mend()
		a.Rotate("reader")
		r.Converge()
		a.Expect(tenant.StateReady, "")
		a.as("reader").sees("SHOW "+name, "7")

		a.apply(staff)
		a.as("reader").sees("SELECT coalesce(current_setting('"+name+"', true), 'unset')", "unset")
	})
}

func TestServerPrivilegesComeAndGo(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		r := newRig(t, backend{server: testenv.Private(t, v, testenv.Options{}), schemas: true})
		a := r.applied("acme", staff)
		r.Store.ServerPrivileges = map[string]config.Patterns{"pg_monitor": {"*"}, "replication": {"*"}}
		const monitoring, replicating = "SHOW data_directory", "SELECT pg_create_physical_replication_slot('s' || pg_backend_pid(), false, true)"

		// The documented admin has neither to give, unless it is on 15, where CREATEROLE grants any role.
		a.Declare(staff + "- {name: agent, serverPrivileges: [pg_monitor, replication]}")
		r.Pass()
		a.Expect(tenant.StateBlocked, fault.MissingPrivilege)
		if a.mend(); !r.b.is15() {
			a.mend()
		}
		a.Expect(tenant.StateReady, "")
		agent := a.as("agent").may(monitoring, replicating).mayNot(a.fill("TABLE {schema}.items"))
		a.as("reader").mayNot(monitoring, replicating)

		a.apply(staff + "- {name: agent}")
		a.as("agent").mayNot(monitoring, replicating)
		if agent.try(monitoring) == nil {
			t.Error("a connection from before the change can still monitor")
		}
	})
}

func TestConnectionLimitBindsAndIsLifted(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.app("acme")
		a.apply("users: [{name: app, access: readwrite, connectionLimit: 1}]")
		delivered := a.Credential("app")
		testenv.Eventually(r.t, func() error {
			_, err := r.tryLogIn(delivered)
			return err
		})
		_, err := r.tryLogIn(delivered)
		if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != "53300" {
			r.t.Errorf("a second connection should be too many: %v", err)
		}
		// A login at its limit has not lost its password.
		must(r.t, r.Driver().Probe(r.t.Context(), drivers.Credential{Container: a.Container, Login: a.Login("app"), Key: delivered.Key()}))
		if findings := a.verify("app"); len(findings) != 1 || findings[0].Result != check.Warning {
			r.t.Errorf("verify should say that it could not try: %+v", findings)
		}

		a.apply("users: [{name: app, access: readwrite}]")
		a.as("app")
	})
}

func TestExpiredCredentialIsRefusedUntilTheNextPass(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff)
		open := func(rotation string) string {
			return staff + "- {name: app, access: readonly, rotation: " + rotation + "}"
		}
		a.apply(open("{every: 1h, expireAfter: 3h}"))
		left := r.b.server.Strings(r.t, "", "SELECT round(extract(epoch FROM rolvaliduntil - now()) / 3600)::text FROM pg_roles WHERE rolname = $1", a.Login("app"))
		if left[0] != "3" {
			r.t.Errorf("the server gives the login %s hours", left)
		}
		before := a.as("app")

		// The engine's clock goes back, so that by the server's the new credential was issued long ago.
		r.Advance(-6 * time.Hour)
		a.Declare(open("{every: 1h, expireAfter: 3h}") + "\n- {name: late, access: readonly, rotation: {every: 1h, expireAfter: 3h}}")
		r.Pass()
		if _, err := r.tryLogIn(a.Credential("late")); !errors.Is(err, drivertest.ErrRefused) {
			r.t.Errorf("an expired credential should be refused: %v", err)
		}

		r.Advance(6 * time.Hour)
		r.Converge()
		a.Expect(tenant.StateReady, "")
		a.as("late").may("TABLE items")
		before.may("TABLE items")
	})
}

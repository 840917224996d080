package postgres_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// azureStandIn has the two functions of pgaadauth that grantd calls, as Azure documents them.
const azureStandIn = `
	CREATE TABLE public.principals (role oid, kind text, id text);
	GRANT ALL ON public.principals TO grantd;
	CREATE FUNCTION pg_catalog.pgaadauth_create_principal_with_oid(role text, id text, kind text, admin boolean, mfa boolean)
	RETURNS text LANGUAGE plpgsql AS $$BEGIN
		ASSERT kind IN ('user', 'group', 'service') AND NOT admin;
		EXECUTE format('CREATE ROLE %I LOGIN', role);
		INSERT INTO public.principals VALUES (quote_ident(role)::regrole, kind, id);
		RETURN 'Created role for ' || role;
	END$$;
	CREATE FUNCTION pg_catalog.pgaadauth_list_principals(admins boolean)
	RETURNS TABLE (rolname name, principaltype text, objectid text, tenantid text, ismfa integer, isadmin integer) BEGIN ATOMIC
		SELECT r.rolname, kind, id, '', 0, 0 FROM public.principals JOIN pg_roles r ON r.oid = role WHERE NOT admins;
	END`

// vouched returns a server on which the cloud's check of a token is stood in for by trust: for the
// login named cloud, and no other.
func vouched(t *testing.T, v testenv.Version) *testenv.Server {
	t.Helper()
	return testenv.Private(t, v, testenv.Options{HBA: []string{"host all cloud 127.0.0.1/32 trust"}})
}

// liveAndLeave takes a cloud user, whose login is cloud, through its life. It calls after at each stage.
func liveAndLeave(a app, auth string, after func()) {
	r, t := a.r, a.r.t
	t.Helper()
	declare := func(access string) {
		a.apply(fmt.Sprintf("%s- {name: cloud, login: cloud, access: %s, %s}", staff, access, auth))
		after()
	}
	logIn := func() (login, error) { return r.tryLogIn(r.handMade(a.Container.Database, "cloud", "token")) }
	declare("owner")
	if env := a.Credential("cloud").Env; env["DB_USER"] != "cloud" || env[credential.PasswordKey] != "" {
		t.Errorf("the credential should name the login and have no password: %v", env)
	}
	if r.b.exists(t, "", "SELECT 1 FROM pg_authid WHERE rolname = 'cloud' AND rolpassword IS NOT NULL") {
		t.Error("the login has a password")
	}
	open, err := logIn()
	must(t, err)
	open.may("CREATE TABLE more ()")

	declare("readonly")
	open, err = logIn()
	must(t, err)
	open.may("TABLE more").mayNot("DELETE FROM items")

	a.apply(staff)
	after()
	if _, err := logIn(); err == nil || open.try("TABLE items") == nil {
		t.Error("the retired login still works")
	}
	r.Advance(drivertest.Grace)
	r.Converge()
	after()
	if r.b.HasLogin(t, "cloud") {
		t.Error("the login is still there")
	}
}

func TestEntraUserIsMadeByAzuresFunction(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		const id = "0a1b2c3d-0000-4000-8000-000000000000"
		const auth = "auth: entra, entra: {name: Data team, type: group, objectId: " + id + "}"
		server := vouched(t, v)
		r := newRig(t, setups()["usual"](server))
		a := r.applied("acme", staff)
		a.blocks(staff+"- {name: cloud, login: cloud, "+auth+"}", fault.Invalid, "pgaadauth")

		server.Exec(t, "", azureStandIn)
		r.Stop()
		liveAndLeave(a, auth, func() {
			listed := server.Strings(t, "", "SELECT concat_ws(' ', rolname, principaltype, objectid) FROM pgaadauth_list_principals(false)")
			if r.b.HasLogin(t, "cloud") != slices.Equal(listed, []string{"cloud group " + id}) {
				t.Errorf("the principals are %q", listed)
			}
		})
	})
}

const iamUser = staff + "- {name: cloud, login: cloud, auth: aws-iam}"

func isIAM(r *rig, login string) bool {
	r.t.Helper()
	return r.b.exists(r.t, "", "SELECT 1 FROM pg_roles WHERE rolname = $1 AND pg_has_role(oid, 'rds_iam', 'MEMBER')", login)
}

func TestAdminWithAPasswordNeverKeepsAMembershipInRDSIAM(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		r := newRig(t, setups()["usual"](vouched(t, v)))
		a := r.applied("acme", staff)
		a.blocks(iamUser, fault.Invalid, "no role rds_iam")
		a.atHome("CREATE ROLE rds_iam")
		r.Stop()
		check := func() {
			if isIAM(r, testenv.Admin) || isIAM(r, a.Login("owner")) || isIAM(r, "cloud") != r.b.HasLogin(t, "cloud") {
				t.Error("the IAM user's login, and no other, should be a member of rds_iam")
			}
		}
		if r.b.is15() {
			liveAndLeave(a, "auth: aws-iam", check)
			return
		}
		a.blocks(iamUser, fault.Invalid, "give the store auth: aws-iam")
		check()
	})
}

func TestAdminWithATokenMakesIAMUsers(t *testing.T) {
	t.Parallel()
	server := vouched(t, testenv.Postgres18)
	server.Exec(t, "", "CREATE ROLE rds_iam", "GRANT rds_iam TO "+testenv.Admin+" WITH ADMIN OPTION")
	r, _, _ := byToken(t, backend{server: server}, tenant.AWSIAM)
	liveAndLeave(r.applied("acme", staff), "auth: aws-iam", func() {
		if isIAM(r, "cloud") != r.b.HasLogin(t, "cloud") {
			t.Error("the login is no member of rds_iam")
		}
	})
}

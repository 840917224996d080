package cloud_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/cloud"
	"github.com/grantd/grantd/internal/cloud/cloudtest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	otherClient = "44444444-4444-4444-8444-444444444444"
	role        = "arn:aws:iam::111122223333:role/db-admin"
	rdsHost     = "db.abc.eu-west-1.rds.amazonaws.com"
)

func entraStore(identity config.Entra) config.Store {
	return config.Store{Auth: tenant.EntraID, Admin: "dba-team", Entra: identity}
}

func awsStore(address string, identity config.AWS) config.Store {
	return config.Store{Auth: tenant.AWSIAM, Admin: "grantd", Addresses: []string{address}, AWS: identity}
}

func fetch(t *testing.T, source drivers.TokenSource) secret.Text {
	t.Helper()
	token, err := source.Token(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

func TestStoreWithAPasswordHasNoTokenSource(t *testing.T) {
	if source := cloud.New(config.Store{Auth: tenant.Password}); source != nil {
		t.Errorf("got %T", source)
	}
}

func TestEachStoreGetsItsOwnEntraIdentity(t *testing.T) {
	authority := cloudtest.Start(t)
	for _, identity := range []config.Entra{{}, {ClientID: otherClient}, {ClientID: otherClient, TenantID: "other-tenant"}} {
		if fetch(t, authority.Source(entraStore(identity))) != authority.EntraToken(identity) {
			t.Errorf("%+v got another identity's token", identity)
		}
	}
}

func TestExpiredEntraTokenIsNotReused(t *testing.T) {
	authority := cloudtest.Start(t)
	source := authority.Source(entraStore(config.Entra{}))
	first := fetch(t, source)
	authority.Expire()
	if second := fetch(t, source); second == first || second != authority.EntraToken(config.Entra{}) {
		t.Error("the second connection did not get the new token")
	}
}

func TestRefusedEntraLoginNamesTheIdentityTheLoginAndTheRuleForGroups(t *testing.T) {
	source := cloudtest.Start(t).Source(entraStore(config.Entra{ClientID: otherClient}))
	token := fetch(t, source)
	refusal := fault.New(fault.AdminRefused, errors.New("Error 1045: Access denied"))
	err := source.Explain(refusal)
	mentions(t, err, "1045", cloudtest.IdentityName, otherClient, cloudtest.ObjectID, `"dba-team"`, "the group's name")
	if !errors.Is(err, refusal) {
		t.Error("the refusal and its reason are lost")
	}
	for part := range strings.SplitSeq(token.Reveal(), ".") {
		if strings.Contains(err.Error(), part) {
			t.Error("the explanation holds a part of the token")
		}
	}
}

func TestDeletedIdentityFailsOnlyItsStoreAndRecoversByItself(t *testing.T) {
	authority := cloudtest.Start(t)
	for identity, stores := range map[string][2]config.Store{
		otherClient: {entraStore(config.Entra{ClientID: otherClient}), entraStore(config.Entra{})},
		role:        {awsStore(rdsHost+":5432", config.AWS{RoleARN: role}), awsStore(rdsHost+":5432", config.AWS{})},
	} {
		source := authority.Source(stores[0])
		authority.SetDeleted(identity, true)
		_, err := source.Token(t.Context())
		mentions(t, err, identity)
		if fault.ReasonOf(err, "") != fault.AdminRefused || strings.Contains(err.Error(), "\n") {
			t.Errorf("want one line with the reason AdminLoginRefused, got %q", err)
		}
		fetch(t, authority.Source(stores[1]))
		authority.SetDeleted(identity, false)
		fetch(t, source)
	}
}

func TestIAMTokenIsSignedForTheServerAndTheIdentity(t *testing.T) {
	authority := cloudtest.Start(t)
	alias := awsStore("db.example.com:3306", config.AWS{})
	alias.TLS.ServerName = rdsHost
	const china = "db.abc.rds.cn-north-1.amazonaws.com.cn:5432"
	for name, c := range map[string]struct {
		store                 config.Store
		endpoint, region, arn string
	}{
		"typed region":    {awsStore("10.0.0.1:5432", config.AWS{Region: "us-east-2"}), "10.0.0.1:5432", "us-east-2", cloudtest.UserARN},
		"region in name":  {awsStore(rdsHost+":5432", config.AWS{}), rdsHost + ":5432", "eu-west-1", cloudtest.UserARN},
		"region in China": {awsStore(china, config.AWS{}), china, "cn-north-1", cloudtest.UserARN},
		"DNS alias":       {alias, rdsHost + ":3306", "eu-west-1", cloudtest.UserARN},
		"role":            {awsStore(rdsHost+":5432", config.AWS{RoleARN: role}), rdsHost + ":5432", "eu-west-1", role},
	} {
		token := fetch(t, authority.Source(c.store)).Reveal()
		got, err := authority.CheckAWS(t.Context(), token)
		if want := (cloudtest.AWSLogin{Endpoint: c.endpoint, Region: c.region, Login: "grantd", ARN: c.arn}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
		}
		if _, err := authority.CheckAWS(t.Context(), strings.Replace(token, "DBUser=grantd", "DBUser=root", 1)); err == nil {
			t.Errorf("%s: the token also serves another login", name)
		}
	}
}

func TestIAMWithNoRegionNamesTheSetting(t *testing.T) {
	_, err := cloudtest.Start(t).Source(awsStore("db.example.com:5432", config.AWS{})).Token(t.Context())
	mentions(t, err, "aws.region")
}

func TestRefusedIAMLoginNamesTheRoleAndThePolicy(t *testing.T) {
	source := cloudtest.Start(t).Source(awsStore(rdsHost+":5432", config.AWS{RoleARN: role}))
	fetch(t, source)
	mentions(t, source.Explain(errors.New("PAM authentication failed")), "PAM", role, "rds_iam", "rds-db:eu-west-1:", `"grantd"`)
}

package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/grantd/grantd/internal/check"
)

// Doctor checks the server and the admin.
func (s *session) Doctor(ctx context.Context) []check.Finding {
	srv, err := s.readServer(ctx, s.pool)
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	findings := []check.Finding{check.Pass(fmt.Sprintf("%s, logged in as %s", srv.flavour, srv.admin.accountID))}
	if srv.readOnly {
		findings = append(findings, check.Fail("the server is read-only", "point the store's url at the primary"))
	} else {
		findings = append(findings, check.Pass("the server is writable"))
	}
	findings = append(findings, s.checkAdmin(srv)...)

	variables := map[string]string{}
	keep := func(row []string) error {
		variables[row[0]] = row[1]
		return nil
	}
	err = s.read(ctx, s.pool,
		query{"SHOW SESSION STATUS LIKE 'Ssl_version'", keep},
		query{"SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'log_bin_trust_function_creators', 'strict_password_validation')", keep},
		query{`SELECT 'validator', PLUGIN_NAME FROM information_schema.PLUGINS WHERE PLUGIN_TYPE = 'PASSWORD VALIDATION' AND PLUGIN_STATUS = 'ACTIVE'`, keep})
	if err != nil {
		return append(findings, check.Fail("read the server's variables: "+err.Error(), ""))
	}
	findings = append(findings, s.JudgeTLS(s.Store.Addresses[0], variables["Ssl_version"] != ""))
	if variables["validator"] != "" && variables["strict_password_validation"] == "ON" {
		findings = append(findings, check.Fail(hashesRefused, srv.setting(allowHashes)))
	}
	if variables["log_bin"] == "ON" && variables["log_bin_trust_function_creators"] == "OFF" {
		findings = append(findings, check.Warn("the binary log is on, so owners cannot create triggers or functions", srv.setting("log_bin_trust_function_creators = ON")))
	}
	if srv.mandatoryRoles != "" {
		findings = append(findings, check.Warn("every login, each tenant's too, has the mandatory roles "+srv.mandatoryRoles, srv.setting("mandatory_roles = ''")))
	}
	if srv.admin.held.has(privSelect) {
		findings = append(findings, s.checkEveryone(ctx)...)
	}
	return findings
}

func (s *session) checkAdmin(srv *server) []check.Finding {
	var findings []check.Finding
	need := func(names, purpose string) {
		findings = append(findings, check.Fail(fmt.Sprintf("the admin lacks %s, %s", names, purpose), srv.mend(names)))
	}
	if missing := (essentialPrivileges | databasePrivileges&srv.known()) &^ srv.admin.grantable; missing != 0 {
		need(missing.sql(), "or the grant option for it")
	}
	if !srv.mayKill() && s.killProcedure == "" {
		need(srv.connectionAdmin(), "which it needs to end a retired login's connections")
	}
	var offered privileges
	for _, name := range slices.Sorted(maps.Keys(s.Store.ServerPrivileges)) {
		if p := privilegeNamed(name); p != 0 && serverPrivileges.has(p) {
			offered |= p
		} else {
			findings = append(findings, check.Warn(fmt.Sprintf("the store's serverPrivileges lists %q, which no MySQL login may ask for", name),
				fmt.Sprintf("use one of %s, %s", replication, serverPrivileges)))
		}
	}
	if missing := offered &^ essentialPrivileges &^ srv.admin.grantable; missing != 0 {
		need(missing.sql(), "which the store's serverPrivileges offers")
	}
	if !slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Result == check.Failed }) {
		findings = append(findings, check.Pass("the admin has the privileges that grantd needs"))
	}
	if !srv.mayRevokeRoles() {
		findings = append(findings, check.Warn("a role that someone grants to a tenant's login will be reported, but not revoked", srv.mend("ROLE_ADMIN")))
	}
	return findings
}

// checkEveryone finds what weakens the walls between all tenants, or around the ledger.
func (s *session) checkEveryone(ctx context.Context) []check.Finding {
	c, err := s.readCatalog(ctx, scope{logins: []string{"", "PUBLIC"}, databases: []string{ledgerDatabase}})
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	var findings []check.Finding
	revoke := func(holder accountID, r right) string {
		return fmt.Sprintf("REVOKE %s FROM %s;", c.clause(rights{r}), c.quote(holder))
	}
	for _, a := range c.accounts[""] {
		findings = append(findings, check.Warn(fmt.Sprintf("the server may choose the anonymous account at %q instead of a tenant's", a.host),
			"DROP USER "+c.quote(a.accountID)+";"))
	}
	for _, a := range c.powerful {
		if c.mariaDB && a.role && c.isEveryone(a.accountID) {
			findings = append(findings, check.Fail(fmt.Sprintf("every login has %s on every database", a.global), revoke(a.accountID, right{serverObject(), a.global})))
		}
	}
	for _, g := range slices.Concat(c.grantsIn[ledgerDatabase], c.wildcards) {
		switch {
		case c.reaches(g, ledgerDatabase) && g.holder.user != c.admin.user && !systemLogin(g.holder.user):
			findings = append(findings, check.Warn(fmt.Sprintf("%s has %s on grantd's ledger", c.whom(g.holder), g.privileges), revoke(g.holder, g.right)))
		case c.isEveryone(g.holder):
			findings = append(findings, check.Warn("every login can use each database that matches "+identifier(g.object.Detail), revoke(g.holder, g.right)))
		}
	}
	return findings
}

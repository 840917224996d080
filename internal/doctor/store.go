package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/cloud"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
)

// Stores checks each store, in order of name.
func Stores(cfg *config.Config, all map[string]drivers.Driver) []Check {
	var checks []Check
	for _, name := range slices.Sorted(maps.Keys(cfg.Stores)) {
		checks = append(checks, Check{"store " + name, func(ctx context.Context) []check.Finding {
			return checkStore(ctx, cfg.Stores[name], all[name])
		}})
	}
	return checks
}

func checkStore(ctx context.Context, store config.Store, driver drivers.Driver) []check.Finding {
	if _, err := store.Password.Read(); err != nil {
		return []check.Finding{check.Fail(err.Error(), provide(store.Password, "the admin's password"))}
	}
	if _, err := store.TLS.Config(store.Addresses[0]); err != nil {
		return []check.Finding{check.Fail(err.Error(), "put a PEM file there, or correct its path in stores."+store.Name+".tls")}
	}
	session, err := driver.Connect(ctx)
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), mendConnection(store, err))}
	}
	defer session.Close()
	return append([]check.Finding{check.Pass(fmt.Sprintf("logs in as %q", store.Admin))}, session.Doctor(ctx)...)
}

func mendConnection(store config.Store, err error) string {
	key := "stores." + store.Name
	if _, ok := errors.AsType[cloud.NoTokenError](err); ok {
		return "give grantd a cloud identity, or correct the one that " + key + " names, as docs/managed-databases.md shows"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok || strings.Contains(err.Error(), "x509: certificate signed by unknown") {
		return "set " + key + ".tls.caFile to the CA that signed the server's certificate"
	}
	if strings.Contains(err.Error(), "x509: ") { // gRPC keeps only the text of its causes
		return "renew the server's certificate, or set " + key + ".tls.serverName to a name that is in it"
	}
	reason := fault.ReasonOf(err, fault.Unreachable)
	mend := mendLogin(store, key, reason, err)
	if reason == fault.AdminRefused && store.TLS.ModeFor(store.Addresses[0]) == config.TLSDisable {
		// MariaDB refuses a connection without TLS just as it does a wrong password.
		return "if the server insists on TLS, take mode out of " + key + ".tls; else " + mend
	}
	return mend
}

func mendLogin(store config.Store, key string, reason fault.Reason, err error) string {
	switch {
	case strings.Contains(err.Error(), "pg_hba.conf"):
		return fmt.Sprintf("let %q reach every database from this machine, with a line in pg_hba.conf such as: hostssl all %[1]q ADDRESS/32 scram-sha-256", store.Admin)
	case strings.Contains(err.Error(), "SQLSTATE 3D000"):
		return "end " + key + ".url with a database that exists, such as /postgres; grantd makes the tenants' own"
	case reason == fault.AdminRefused && store.Auth.Cloud():
		return fmt.Sprintf("make grantd's cloud identity the server's login %q, or correct the name in %s.url", store.Admin, key)
	case reason == fault.AdminRefused && store.Password.IsSet():
		return fmt.Sprintf("put the password of login %q in %s; if the server has no such login, create it as docs/%s.md shows",
			store.Admin, cmp.Or(store.Password.File, "$"+store.Password.Env), strings.Replace(string(store.Kind), "postgres", "postgresql", 1))
	case reason == fault.AdminRefused:
		return "set " + key + ".passwordFile, or a tls.certFile that the server trusts for this login"
	case reason == fault.Unreachable:
		return fmt.Sprintf("start the server at %s and let this machine reach it, or correct %s.url and its tls", strings.Join(store.Addresses, ", "), key)
	}
	return "" // the driver's error holds it
}

// Sink checks where credentials are delivered. It takes the results of making the sink.
func Sink(sink credential.Sink, err error) Check {
	if err != nil {
		return Found("credentials", check.Fail(err.Error(), "run grantd in a pod with a ServiceAccount, or set $KUBECONFIG"))
	}
	return Check{"credentials", sink.Doctor}
}

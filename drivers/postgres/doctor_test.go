package postgres_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/testenv"
)

func TestDoctorsMendsMend(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		server := testenv.Private(t, v, testenv.Options{})
		r := newRig(t, backend{server: server})
		r.Store = server.Store("main") // the proxy's turns TLS off, of which the doctor warns
		a := r.applied("acme", staff)
		r.Stop()
		mendable := func() []check.Finding {
			session := r.Session()
			defer session.Close()
			return slices.DeleteFunc(session.Doctor(t.Context()), func(f check.Finding) bool { return f.Mend == "" && f.Result != check.Failed })
		}
		for _, c := range []struct{ harm, finding string }{
			{"", `can connect to "postgres", "template1"`},
			{"ALTER ROLE grantd NOCREATEDB", "lacks CREATEDB"},
			{"ALTER ROLE grantd NOCREATEROLE", "lacks CREATEROLE"},
			{"SET ROLE grantd; REVOKE " + quote("grantd."+r.Config.Name+".1") + " FROM grantd", "cannot act as"},
			{"GRANT TEMPORARY ON DATABASE grantd TO PUBLIC", "the ledger's database"},
			{"ALTER DATABASE grantd OWNER TO postgres", `cannot connect to database "grantd"`},
			{"ALTER SYSTEM SET default_transaction_read_only = on", "read-only"},
		} {
			server.Exec(t, "", c.harm, "RESET ROLE; SELECT pg_reload_conf()")
			if c.finding == "read-only" {
				awaitSetting(t, server, "default_transaction_read_only", "on")
			}
			found := mendable()
			if len(found) != 1 || !strings.Contains(found[0].Message, c.finding) {
				t.Fatalf("after %q, doctor found %+v", c.harm, found)
			}
			mend := found[0].Mend
			if strings.Contains(mend, "run:") {
				mend = mendIn(t, mend)
			}
			server.Exec(t, "", strings.Split(mend, "; ")...)
			awaitSetting(t, server, "default_transaction_read_only", "off")
			if found := mendable(); len(found) > 0 {
				t.Fatalf("after %q, doctor still finds %+v", mend, found)
			}
		}
		a.apply(staff + "- {name: clerk, access: readonly}")
		r.applied("later", staff)
	})
}

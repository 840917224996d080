package testenv_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/testenv"
)

func addsRole(request string) bool {
	return request == "RoleAdd" || strings.HasPrefix(request, "CREATE ROLE")
}

func TestCutLosesTheRequestOrOnlyItsReply(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		s := testenv.Shared(t, v)
		for _, moment := range []testenv.Moment{testenv.Before, testenv.After} {
			proxy, role := s.Proxy(t), testenv.Name("r")
			admin := logIn(t, proxy.Route(s.Store("s")))
			ctx, cancel := context.WithCancel(t.Context())
			cut := proxy.CutAt(moment, addsRole)
			go func() {
				<-cut
				cancel()
			}()
			if admin.add(ctx, role) == nil {
				t.Fatalf("%s: the client got a reply", moment)
			}
			<-cut
			err := logIn(t, s.Store("s")).add(t.Context(), role)
			if made := err != nil; made != (moment == testenv.After) {
				t.Errorf("%s: making the role again: %v", moment, err)
			}
		}
	})
}

func TestProxyCountsRequestsAndHangsUntilHealed(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		s := testenv.Shared(t, v)
		proxy := s.Proxy(t)
		admin := logIn(t, proxy.Route(s.Store("s")))
		for range 3 {
			check(t, admin.add(t.Context(), testenv.Name("r")))
		}
		requests := proxy.Requests()
		if n := len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !addsRole(r) })); n != 3 || proxy.RoundTrips() != len(requests) {
			t.Errorf("%d round trips for %q", proxy.RoundTrips(), requests)
		}

		proxy.Hang()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if admin.add(ctx, testenv.Name("r")) == nil {
			t.Error("a request got through")
		}
		proxy.Heal()
		check(t, admin.add(t.Context(), testenv.Name("r")))
	})
}

func TestWritesAreToldFromReads(t *testing.T) {
	for request, want := range map[string]bool{
		"UserGrantRole":       true,
		"Txn":                 true,
		"Txn of ranges":       false,
		"RoleGet":             false,
		"BEGIN; GRANT a TO b": true,
		"SHOW CREATE USER a":  false,
		"SELECT Insert_priv -- a grant\nFROM db WHERE x = 'DELETE'": false,
		"WITH w AS (INSERT INTO t VALUES (1) RETURNING 1) SELECT 1": true,
	} {
		if testenv.Writes(request) != want {
			t.Errorf("Writes(%q) is not %v", request, want)
		}
	}
}

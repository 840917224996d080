package etcd_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestSurveysReadLittleAndMissNoChangeMadeByHand(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		link, h := s.Proxy(t), byHand(t, s)
		r := newRig(t, link.Route(s.Store("kv")))
		targets := make([]drivers.Target, 12)
		for i := range targets {
			targets[i] = r.tenant(user("app", tenant.ReadOnly))
		}
		r.converge(targets...)
		authReads := func(action func()) int {
			link.Reset()
			action()
			return len(slices.DeleteFunc(link.Requests(), func(request string) bool {
				return !strings.HasSuffix(request, "UserGet") && !strings.HasSuffix(request, "RoleGet")
			}))
		}
		sweep := func(want int) {
			t.Helper()
			r.sweep()
			if changes, err := r.apply(targets...); changes != want || err != nil {
				t.Fatalf("the sweep made %d changes, with error %v; want %d", changes, err, want)
			}
			r.converge(targets...)
		}

		if n := authReads(func() { r.converge(r.tenant(user("app", tenant.ReadOnly))) }); n == 0 || n > 4 {
			t.Errorf("one more tenant took %d reads, want its user and role before and after at most", n)
		}
		writes := slices.DeleteFunc(link.Requests(), func(request string) bool { return !testenv.Writes(request) })
		if want := []string{"RoleAdd", "UserAdd", "RoleGrantPermission", "UserGrantRole"}; !slices.Equal(writes, want) {
			t.Errorf("one more tenant took the writes %q, want %q", writes, want)
		}
		want := 2*(len(targets)+1) + 2 // each user and role once, the admins included
		if s.Version == testenv.Etcd37 {
			want = 0
		}
		if n := authReads(func() {
			r.sweep()
			_, err := r.apply(targets...)
			must(t, err)
		}); n != want {
			t.Errorf("a sweep with nothing to do took %d reads, want %d", n, want)
		}

		// grantd's own writes, before and after, must not hide someone else's.
		r.converge(r.tenant(user("app", tenant.ReadOnly)))
		h.addUser("stranger", "password", targets[3].Logins[0].Names.Role)
		r.converge(r.tenant(user("app", tenant.ReadOnly)))
		sweep(1)
		h.grant(targets[5].Logins[0].Names.Role, write, under("/elsewhere/"))
		sweep(1)

		// Nor may a new tenant's check for conflicts rest on the last sweep.
		r.sweep()
		r.survey(targets[0])
		newcomer := r.tenant(user("app", tenant.ReadOnly))
		h.addUser(newcomer.Logins[0].Name, "password")
		h.put(newcomer.Container.Prefix + "k")
		live := r.survey(newcomer).Live
		for _, kind := range []fact.Kind{fact.Login, fact.Container} {
			if !slices.ContainsFunc(live, func(f fact.Fact) bool { return f.Kind == kind }) {
				t.Errorf("the survey missed the %s, in %+v", kind, live)
			}
		}
	})
}

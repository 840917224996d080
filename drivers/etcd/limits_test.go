package etcd_test

import (
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestAnOpenWatchOutlivesItsLoginAndDoctorSaysSo(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", tenant.ReadOnly))
		r.converge(target)
		c, key := r.logIn(target.Logins[0]), target.Container.Prefix+"k"
		events := c.etcd.Watch(t.Context(), key, clientv3.WithCreatedNotify())
		if reply := <-events; !reply.Created || reply.Err() != nil {
			t.Fatalf("the watch did not begin: %v", reply.Err())
		}

		target.Logins[0].State = drivers.Gone
		r.converge(target)
		c.expect(t, map[string]string{key: ""})
		h.put(key)
		outlives := len((<-events).Events) == 1
		if warned := strings.Contains(fmt.Sprint(r.session.Doctor(t.Context())), "a watch that is open"); warned != outlives {
			t.Errorf("the watch outlived its login: %t; doctor says that it does: %t", outlives, warned)
		}
	})
}

func TestDoctorWarnsOfAReleaseWithPublishedFlaws(t *testing.T) {
	t.Parallel()
	testenv.Each(t, tenant.Etcd, func(t *testing.T, s *testenv.Server) {
		findings := fmt.Sprint(connect(t, "test", s.Store("kv")).session.Doctor(t.Context()))
		if strings.Contains(findings, "published flaws") != (s.Version == testenv.Etcd34) {
			t.Errorf("doctor found: %s", findings)
		}
	})
}
